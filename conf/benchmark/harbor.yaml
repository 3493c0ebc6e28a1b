# Any tasks in Harbor's format, from benchmark.data_dir or a git benchmark.repository
_target_: evaluators.benchmarks.harbor.benchmark.Harbor
