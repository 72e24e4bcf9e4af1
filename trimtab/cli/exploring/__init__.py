"""The parts of `trimtab explore`."""
