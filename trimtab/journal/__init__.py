"""What a run stores, and the ways in and out of that store."""
