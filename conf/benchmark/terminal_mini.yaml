# Four small terminal tasks that ship with harnessgrid. They need no image and no network.
_target_: evaluators.benchmarks.harbor.benchmark.TerminalMini
