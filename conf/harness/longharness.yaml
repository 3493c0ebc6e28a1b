# LongHarness as published: one agent that keeps an EvidenceBank and a Conclusion State.
_target_: harness_core.harnesses.longharness.harness.LongHarness
