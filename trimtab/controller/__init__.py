"""Decides what to apply next. No I/O, no wall clock, no threads."""
