# AA-LCR 1.1: 100 questions on sets of long documents. Needs a judge.
_target_: evaluators.benchmarks.aa_lcr.benchmark.AALCR
