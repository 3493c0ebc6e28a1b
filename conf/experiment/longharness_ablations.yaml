# @package _global_
# LongHarness and its five ablations on OfficeQA Pro V2.
defaults:
  # The default retriever points out later reprints of a table, which the published runs did not have.
  - override /retriever: bm25_plain

hydra:
  sweeper:
    params:
      backbone: glm_5_3_flash
      harness: longharness,longharness_no_state,longharness_no_conclusions,longharness_append_only,longharness_no_gap_guidance,longharness_plain_notes
      benchmark: officeqa_pro_v2

# Scores are in percent.
published:
  - &first
    source: a summary of the LongHarness paper
    benchmark: officeqa_pro_v2
    backbone: glm_5_3_flash
    harness: longharness
    metric: exact_match
    value: 61.1
  - {<<: *first, harness: longharness_no_conclusions, value: 51.7}
  - {<<: *first, harness: longharness_append_only, value: 51.1}
  - {<<: *first, harness: longharness_plain_notes, value: 53.3}
