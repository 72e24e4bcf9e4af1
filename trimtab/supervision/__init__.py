"""How people watch a run and step in."""
