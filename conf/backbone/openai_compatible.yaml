# Any server with OpenAI's chat API, such as vLLM or llama.cpp. Set backbone.model and backbone.base_url.
_target_: harness_core.backbones.backbone.OpenAICompatible
model: ???
base_url: ???
