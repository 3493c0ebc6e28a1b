# An ablation of LongHarness that is not told to search for the gaps in its evidence.
defaults: [longharness, _self_]
gap_guidance: false
