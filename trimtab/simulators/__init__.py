"""Plants with real dynamics, and faults to inject into them."""
