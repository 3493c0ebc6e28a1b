"""Bundles: what a run records of where it came from, and the folder from which others run it again."""
