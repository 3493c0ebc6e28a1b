"""Decides, for all workers at once, which job starts and which request may be sent."""
