# @package _global_
# Claude Code alone and under LongHorizon on WeaveBench. Needs a judge.
# The published run's judge was Claude Opus 4.7.
defaults:
  - override /retriever: bm25_plain

hydra:
  sweeper:
    params:
      backbone: qwen3_7_plus
      harness: claude_code,longhorizon_claude_code
      benchmark: weavebench

# Scores are in percent.
published:
  - &first
    source: a summary of the LongHorizon-Harness paper
    benchmark: weavebench
    backbone: qwen3_7_plus
    harness: claude_code
    metric: pass_rate
    value: 51.8
  - {<<: *first, harness: longhorizon_claude_code, value: 80.7}
  - {<<: *first, harness: claude_code, metric: overall, value: 70.2}
  - {<<: *first, harness: longhorizon_claude_code, metric: overall, value: 83.5}
