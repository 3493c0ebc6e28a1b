"""The back end with a container for each episode."""
