"""Turns files into text."""
