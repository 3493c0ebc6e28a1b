# OfficeQA Pro: 133 questions on 697 Treasury Bulletins. The data is gated, so it needs HF_TOKEN.
_target_: evaluators.benchmarks.officeqa.OfficeQAProV1
