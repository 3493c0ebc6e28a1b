"""LongBench v2, and the prompt that the `direct` harness uses for it."""
