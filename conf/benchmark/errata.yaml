# Hard generated questions in several steps, on figures that later notices correct. Needs no download.
_target_: evaluators.benchmarks.errata.benchmark.Errata
