# An ablation of LongHarness with no EvidenceBank and no Conclusion State. It still cites sources.
defaults: [longharness, _self_]
evidence_bank: false
conclusions: none
