"""Writes a store. Except for decisions, only the driver writes, and only while it holds the lock."""
