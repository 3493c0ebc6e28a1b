# LongHarness that checks quotes and calculations, propagates corrections and bounds its context.
_target_: harness_core.harnesses.longharness.verified.harness.VerifiedLongHarness
