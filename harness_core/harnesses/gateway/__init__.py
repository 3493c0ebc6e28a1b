"""Serves the model layer and our tools to a program that speaks a provider's wire format."""
