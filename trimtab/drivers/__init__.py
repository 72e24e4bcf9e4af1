"""Links to devices, one kind a file."""
