"""Turns text and a query into hits."""
