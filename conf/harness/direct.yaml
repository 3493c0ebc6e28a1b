# One model call, with the whole documents if they fit the window and otherwise the best passages.
_target_: harness_core.harnesses.direct.Direct
