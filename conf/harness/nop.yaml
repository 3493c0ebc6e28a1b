# Does nothing and calls no model: a sound terminal task scores 0
_target_: evaluators.benchmarks.harbor.oracle.Nop
