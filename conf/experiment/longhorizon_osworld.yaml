# @package _global_
# Claude Code alone and under LongHorizon on OSWorld 2.0.
# The reference's run script plays only the first phase of a task that has several; this plays all.
defaults:
  - override /retriever: bm25_plain

hydra:
  sweeper:
    params:
      backbone: qwen3_7_plus
      harness: claude_code,longhorizon_claude_code
      benchmark: osworld
      judge: qwen3_7_plus

# Scores are in percent.
published:
  - &first
    source: a summary of the LongHorizon-Harness paper
    benchmark: osworld
    backbone: qwen3_7_plus
    harness: claude_code
    metric: binary
    value: 2.8
  - {<<: *first, harness: longhorizon_claude_code, value: 8.3}
  - {<<: *first, harness: claude_code, metric: partial, value: 21.5}
  - {<<: *first, harness: longhorizon_claude_code, metric: partial, value: 35.2}
