# WeaveBench: 114 tasks that need a desktop and a shell; needs its 28 GB VM, Docker, KVM and a judge with vision
_target_: evaluators.benchmarks.weavebench.benchmark.WeaveBench
