# @package _global_
# Claude Code alone and under LongHorizon on Terminal-Bench 2.1, three times each.
# These are the settings of the reference's run script. Its time limit is not the benchmark's own,
# so the scores are marked unofficial.
defaults:
  - override /retriever: bm25_plain

repeats: 3

hydra:
  sweeper:
    params:
      backbone: qwen3_7_plus
      harness: claude_code,longhorizon_claude_code
      benchmark: terminal_bench
      backbone.temperature: 1.0
      backbone.top_p: 0.95
      backbone.extra_body.top_k: 20
      backbone.max_output_tokens: 65536
      budget.turns: 200
      budget.task_seconds: 18000
      harness.manager.budget.seconds: 600
      harness.auditor.budget.seconds: 600

# Scores are in percent.
published:
  - &first
    source: a summary of the LongHorizon-Harness paper
    benchmark: terminal_bench
    backbone: qwen3_7_plus
    harness: claude_code
    metric: success
    value: 69.7
  - {<<: *first, harness: longhorizon_claude_code, value: 77.2}
