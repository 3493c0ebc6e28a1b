# Rounds of a manager, an executor and an auditor. Only the auditor's evidence changes the task's state.
_target_: harness_core.harnesses.longhorizon.harness.LongHorizon
