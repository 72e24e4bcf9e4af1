"""Gradient methods as four small parts: an Iterator calls an Orienter and a Stepper, and tells a Monitor."""
