"""The one model layer."""
