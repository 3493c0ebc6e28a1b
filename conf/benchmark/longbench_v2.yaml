# LongBench v2: its 108 longest multiple-choice questions. benchmark.length selects the others.
_target_: evaluators.benchmarks.longbench.benchmark.LongBenchV2
