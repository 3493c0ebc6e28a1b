"""A generated benchmark of revised figures."""
