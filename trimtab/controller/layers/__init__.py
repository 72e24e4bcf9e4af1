"""What the tuner does once for every method: units, steps, limits, failures and several goals."""
