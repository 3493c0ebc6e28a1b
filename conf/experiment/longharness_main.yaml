# @package _global_
# LongHarness's main table: two backbones and four harnesses on OfficeQA Pro V1 and V2.
defaults:
  # The default retriever points out later reprints of a table, which the published runs did not have.
  - override /retriever: bm25_plain

hydra:
  sweeper:
    params:
      backbone: glm_5_3_flash,qwen3_8_flash
      harness: direct,codex,claude_code,longharness
      benchmark: officeqa_pro_v1,officeqa_pro_v2

# Scores are in percent.
published:
  - &first
    source: a summary of the LongHarness paper
    benchmark: officeqa_pro_v2
    backbone: glm_5_3_flash
    harness: longharness
    metric: exact_match
    value: 61.1
  - {<<: *first, harness: codex, value: 42.2}
  - {<<: *first, harness: direct, value: 4.4}
  - {<<: *first, backbone: qwen3_8_flash, harness: longharness, value: 51.1}
  - {<<: *first, backbone: qwen3_8_flash, harness: codex, value: 50.0}
  - {<<: *first, metric: median_turns, value: 30}
  - {<<: *first, metric: median_turns, harness: codex, value: 43}
  - {<<: *first, metric: median_turns, harness: claude_code, value: 116}
  - {<<: *first, metric: median_turns, benchmark: officeqa_pro_v1, value: 22}
  - {<<: *first, metric: median_turns, benchmark: officeqa_pro_v1, harness: codex, value: 19}
  - {<<: *first, metric: median_turns, benchmark: officeqa_pro_v1, harness: claude_code, value: 21}
