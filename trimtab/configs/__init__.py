"""The rig file: its schema, its loader and the presets."""
