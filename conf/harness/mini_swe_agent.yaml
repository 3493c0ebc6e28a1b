# mini-swe-agent, with its own prompts and its one tool, bash
defaults:
  - command
  - _self_
install: uv pip install mini-swe-agent==2.4.6
# Its own limits and retries are off, since the gateway holds those. Only the answer file reaches standard output.
command: >-
  mini --model openai/$HARNESSGRID_MODEL --agent-class default --cost-limit 0 --output $HARNESSGRID_HOME/trajectory
  --config mini.yaml --config model.model_kwargs.timeout=2000000 --task "$(cat)" >&2
  && { cat /tmp/answer 2>/dev/null || true; }
answer_instruction: Before you finish, write the bare answer to the file /tmp/answer.
mcp: false
variables:
  MSWEA_CONFIGURED: "true"
  MSWEA_SILENT_STARTUP: "1"
  MSWEA_COST_TRACKING: ignore_errors
  MSWEA_MODEL_RETRY_STOP_AFTER_ATTEMPT: "1"
  MSWEA_GLOBAL_CONFIG_DIR: $HARNESSGRID_HOME
  LITELLM_LOCAL_MODEL_COST_MAP: "True"
