# LongBench v2: the 108 Long multiple-choice questions; benchmark.length picks others
_target_: evaluators.benchmarks.longbench.benchmark.LongBenchV2
