# An ablation of LongHarness with the EvidenceBank but no Conclusion State.
defaults: [longharness, _self_]
conclusions: none
