# OfficeQA Pro V2: 90 questions on 1,435 federal accounts. The data is gated, so it needs HF_TOKEN.
_target_: evaluators.benchmarks.officeqa.OfficeQAProV2
