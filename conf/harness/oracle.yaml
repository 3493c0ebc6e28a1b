# Runs each terminal task's own solution and calls no model: a sound task scores 1
_target_: evaluators.benchmarks.harbor.oracle.Oracle
