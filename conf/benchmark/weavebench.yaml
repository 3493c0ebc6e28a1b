# WeaveBench: 114 tasks for a desktop and a shell. Needs its VM, Docker, KVM and a judge with vision.
_target_: evaluators.benchmarks.weavebench.benchmark.WeaveBench
