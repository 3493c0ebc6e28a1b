# OSWorld 2.0's published limit: 500 turns for each phase of a task.
turns: 500
