"""AA-LCR, and the prompt that the `direct` harness uses for it."""
