"""Sweep backbone x agent harness x budget x benchmark from Python."""
