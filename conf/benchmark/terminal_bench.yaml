# Terminal-Bench 2.1: 89 tasks in a terminal. Needs Docker.
_target_: evaluators.benchmarks.harbor.benchmark.TerminalBench
