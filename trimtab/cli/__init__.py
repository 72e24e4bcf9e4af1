"""Thin commands, and the one place that wires a rig file to objects."""
