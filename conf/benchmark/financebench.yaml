# FinanceBench: 150 analysts' questions on 84 company filings in PDF. Needs a judge.
_target_: evaluators.benchmarks.financebench.FinanceBench
