# Any tasks in Harbor's format. Set benchmark.data_dir to a folder or benchmark.repository to a git URL.
_target_: evaluators.benchmarks.harbor.benchmark.Harbor
