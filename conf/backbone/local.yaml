# A small model on this machine's CPU, with no key. Set backbone.gguf=FILE to run your own.
_target_: harness_core.backbones.local.backbone.Local
