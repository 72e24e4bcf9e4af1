"""The web dashboard: a process of its own that reads a state folder or a broker."""
