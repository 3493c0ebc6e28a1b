# Terminal-Bench 2.1 (89 tasks, in Docker), or any folder of Harbor tasks as benchmark.data_dir
_target_: evaluators.benchmarks.harbor.benchmark.TerminalBench
