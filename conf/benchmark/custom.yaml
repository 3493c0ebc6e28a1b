# Your own questions and documents. Set benchmark.questions, and benchmark.corpus if there are documents.
_target_: evaluators.benchmarks.custom.benchmark.Custom
