# An ablation of LongHarness that cannot revise or retract evidence.
defaults: [longharness, _self_]
corrections: false
