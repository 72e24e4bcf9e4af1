"""`trimtab report`: what a journal shows, on one self-contained page."""
