"""Stand-ins that speak a rig file's own protocols on a pty or a broker, with a plant behind them."""
