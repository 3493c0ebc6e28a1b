# Any model that LiteLLM supports. Set backbone.model=PROVIDER/MODEL and the provider's usual key variable.
_target_: harness_core.backbones.backbone.Backbone
model: ???
