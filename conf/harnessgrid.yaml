# The defaults of a run, which are the quickstart
defaults:
  - backbone: local
  - harness: null  # direct, react and longharness
  - benchmark: revisions
  - budget: null  # the benchmark's own
  - retriever: bm25
  - sandbox: null  # the benchmark's own
  - executor: auto
  - _self_

# RunSettings, in runner/config/settings.py, explains each of these keys.
output_dir: outputs/store
repeats: 1
max_cost_usd: null
limit: null
tasks: null
exclude_tasks: []
concurrency: 256
race: false
race_within: benchmark
race_error_rate: 0.05
race_rounds: 30
race_metric: null
