# For errata, whose questions take many searches: the paper's limits, with 600 searches
defaults: [paper, _self_]
searches: 600
tool_calls: 1200
