# Runs each terminal task's reference solution and calls no model. A correctly built task scores 1.
_target_: evaluators.benchmarks.harbor.oracle.Oracle
