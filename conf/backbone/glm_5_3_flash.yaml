# GLM-5.3-Flash from Z.ai. Needs ZAI_API_KEY.
_target_: harness_core.backbones.backbone.Preset
model: zai/glm-5.3-flash
base_url: https://api.z.ai/api/paas/v4
api_key_env: ZAI_API_KEY
extra_body:
  # Keeps the reasoning of earlier turns, as Z.ai advises for agents.
  thinking: {type: enabled, clear_thinking: false}
  # Otherwise the stream is silent while a long call is written.
  tool_stream: true
