# No limit except each task's own time limit, as on Terminal-Bench.
turns: null
