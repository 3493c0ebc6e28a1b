# @package _global_
# LongHarness against Codex on OfficeQA Pro V2, three times each.
defaults:
  # The default retriever points out later reprints of a table, which the published runs did not have.
  - override /retriever: bm25_plain

repeats: 3

hydra:
  sweeper:
    params:
      backbone: glm_5_3_flash
      harness: codex,longharness
      benchmark: officeqa_pro_v2

# Scores are in percent.
published:
  - &first
    source: a summary of the LongHarness paper
    benchmark: officeqa_pro_v2
    backbone: glm_5_3_flash
    harness: longharness
    metric: exact_match
    value: 59.63
    sd: 1.28
  - {<<: *first, harness: codex, value: 41.11, sd: 4.00}
