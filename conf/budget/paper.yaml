# The limits of the LongHarness paper: 200 turns, 60 searches and a million tokens read.
turns: 200
searches: 60
read_tokens: 1000000
tokens_per_read: 16384
tool_calls: 200
