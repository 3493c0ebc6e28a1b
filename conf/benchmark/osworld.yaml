# OSWorld 2.0: 108 gated desktop tasks. Needs its VM, Docker, KVM and your checkout in benchmark.data_dir.
_target_: evaluators.benchmarks.osworld.benchmark.OSWorld
