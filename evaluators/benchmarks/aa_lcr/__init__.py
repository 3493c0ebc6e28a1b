"""AA-LCR, with its prompt for one call."""
