# Runs all episodes in this process, without Ray.
kind: local
