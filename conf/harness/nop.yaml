# Does nothing and calls no model. A correctly built terminal task scores 0.
_target_: evaluators.benchmarks.harbor.oracle.Nop
