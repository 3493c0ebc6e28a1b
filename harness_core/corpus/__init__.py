"""A benchmark's documents, as harnesses search and read them."""
