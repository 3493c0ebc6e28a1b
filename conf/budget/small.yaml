# For trial runs and small models: 10 turns, 5 searches and 8,000 tokens read.
turns: 10
searches: 5
read_tokens: 8000
tokens_per_read: 1500
tool_calls: 20
