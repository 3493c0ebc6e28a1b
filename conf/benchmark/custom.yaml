# Your own questions file and folder of documents: set benchmark.questions and benchmark.corpus
_target_: evaluators.benchmarks.custom.benchmark.Custom
