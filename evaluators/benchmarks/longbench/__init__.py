"""LongBench v2, with its prompt for one call."""
