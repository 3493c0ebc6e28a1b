# mini-swe-agent, with its own prompts and bash as its only tool. It is installed on first use.
defaults:
  - command
  - _self_
install: uv pip install mini-swe-agent==2.4.6
# Its own limits and retries are off, because harnessgrid's gateway applies those. The task goes in a file, as it may
# be too long for an argument. The answer is read from /tmp/answer, or else from the submission in mini's trajectory.
command: |
  set -e; rm -f /tmp/answer; task=$HARNESSGRID_HOME/task.yaml; trajectory=$HARNESSGRID_HOME/trajectory.json
  python -Ic 'import sys, yaml; yaml.dump({"run": {"task": sys.stdin.read()}}, sys.stdout)' >$task
  mini --model openai/$HARNESSGRID_MODEL --agent-class default --cost-limit 0 --output $trajectory \
    --config mini.yaml --config $task --config model.model_kwargs.timeout=2000000 >&2
  cat /tmp/answer || python -Ic 'import json, sys; print(json.load(sys.stdin)["info"]["submission"])' <$trajectory
answer_instruction: Before you finish, write the bare answer to the file /tmp/answer.
mcp: false
variables:
  MSWEA_CONFIGURED: "true"
  MSWEA_SILENT_STARTUP: "1"
  MSWEA_COST_TRACKING: ignore_errors
  MSWEA_MODEL_RETRY_STOP_AFTER_ATTEMPT: "1"
  MSWEA_GLOBAL_CONFIG_DIR: $HARNESSGRID_HOME
  LITELLM_LOCAL_MODEL_COST_MAP: "True"
