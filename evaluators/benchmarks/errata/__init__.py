"""A generated benchmark of corrections that must be hunted down, in questions that chain."""
