"""What the classical methods share: batches, repeat measurements, and a smoothed estimate."""
