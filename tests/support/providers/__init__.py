"""Loopback endpoints that refuse what the real providers refuse, by their own documentation."""
