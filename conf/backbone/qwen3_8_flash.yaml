# Qwen3.8-Flash from Alibaba Cloud Model Studio. Needs DASHSCOPE_API_KEY.
_target_: harness_core.backbones.backbone.Preset
model: dashscope/qwen3.8-flash
# Singapore, whose prices the table lists. A key works only in the region that issued it.
base_url: https://dashscope-intl.aliyuncs.com/compatible-mode/v1
api_key_env: DASHSCOPE_API_KEY
coordinates: thousandths
extra_body:
  # Keeps the reasoning of earlier turns, as Alibaba advises for agents.
  preserve_thinking: true
