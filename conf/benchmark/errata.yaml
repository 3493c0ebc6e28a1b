# Generated: corrections in prose, years late, in questions that chain, for long episodes
_target_: evaluators.benchmarks.errata.benchmark.Errata
