"""Connections into and out of a sandbox, carried by the input and output of a command in it."""
