# Generated reports whose later issues revise earlier figures; needs no download
_target_: evaluators.benchmarks.revisions.benchmark.Revisions
