# Generated: corrections in prose, years late, in questions that chain; hard enough to tell harnesses apart
_target_: evaluators.benchmarks.errata.benchmark.Errata
