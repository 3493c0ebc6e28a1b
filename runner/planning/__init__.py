"""Overrides become a grid of cells, and the grid a plan of episodes."""
