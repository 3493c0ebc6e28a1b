# Two small tasks of our own in WeaveBench's format, on an Xvfb screen; needs a judge with vision, but no download
_target_: evaluators.benchmarks.weavebench.benchmark.WeaveBenchSample
