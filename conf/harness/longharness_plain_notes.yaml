# An ablation of LongHarness with free-text notes in place of the Conclusion State.
defaults: [longharness, _self_]
conclusions: notes
