# FinanceBench: 150 analysts' questions on 84 filings in PDF, in three modes; needs a judge
_target_: evaluators.benchmarks.financebench.FinanceBench
