# Four small terminal tasks that ship with harnessgrid; no image, no network
_target_: evaluators.benchmarks.harbor.benchmark.TerminalMini
