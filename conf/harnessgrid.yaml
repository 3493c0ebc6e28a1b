defaults:
  - backbone: local
  - harness: null  # direct, react and longharness
  - benchmark: revisions
  - budget: null  # the benchmark's own
  - retriever: bm25
  - sandbox: null  # the benchmark's own
  - executor: auto
  - _self_

output_dir: outputs/store
repeats: 1
# A cap on all that the store has spent, judges and earlier runs included.
max_cost_usd: null
# The first N tasks of a fixed shuffled order.
limit: null
# A list of the benchmark's own task ids.
tasks: null
# Task ids to leave out, with * and ? as wildcards, as in 'exclude_tasks=["qemu-*"]'.
exclude_tasks: []
# An upper bound on calls in flight to one server. Below it, concurrency adapts.
concurrency: 256
# Stop each cell once it is unlikely to have the best score of the full sweep.
race: false
# Which cells race one another: all of a `benchmark`, or there only those of one `backbone`.
race_within: benchmark
# The highest chance of stopping the winner, reached only when its rivals all but tie with it.
race_error_rate: 0.2
# A round starts when the one before has ended. Fewer rounds wait less and spend more.
race_rounds: 30
# By default, the grader's first.
race_metric: null
