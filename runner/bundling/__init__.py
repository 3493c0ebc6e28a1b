"""Records where a run's code came from, and writes the folder from which others can repeat it."""
