# The limits of `paper`, raised to 600 searches and 1,200 tool calls for errata's long questions.
defaults: [paper, _self_]
searches: 600
tool_calls: 1200
