# Two small desktop tasks in WeaveBench's format that ship with harnessgrid. Needs a judge with vision.
_target_: evaluators.benchmarks.weavebench.benchmark.WeaveBenchSample
