# WeaveBench's published limit: 200 turns.
turns: 200
