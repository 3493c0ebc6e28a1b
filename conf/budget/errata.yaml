# For errata, whose questions take many searches: the paper's limits, with 300 searches
defaults: [paper, _self_]
searches: 300
tool_calls: 600
