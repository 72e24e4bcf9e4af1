"""The control loop: ticks and trials, the guard, and what stands between them and the links."""
