"""Runs a stored episode's harness again in this process, with the trace in place of the model."""
