"""Bytes and text to numbers and back, with no I/O."""
