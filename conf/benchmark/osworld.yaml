# OSWorld 2.0: 108 gated desktop tasks; set benchmark.data_dir to your checkout; needs its VM, Docker and KVM
_target_: evaluators.benchmarks.osworld.benchmark.OSWorld
