"""What the kinds of link share, and the real clock and worker thread of the loop."""
