"""The parts of `trimtab compare`."""
