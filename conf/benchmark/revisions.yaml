# Generated questions on reports whose later issues revise earlier figures. Needs no download.
_target_: evaluators.benchmarks.revisions.benchmark.Revisions
