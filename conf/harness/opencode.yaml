# OpenCode, with its own prompt and tools. It is installed on first use.
defaults:
  - command
  - _self_
install: npm install --global opencode-ai@1.19.5
needs: [ripgrep]
# With a title given, it spends no model call on making one.
command: opencode run --auto --title task
resume: opencode run --auto --continue
answer: last_reply
tools: own
variables:
  XDG_CONFIG_HOME: $HARNESSGRID_HOME/config
  XDG_DATA_HOME: $HARNESSGRID_HOME/data
  XDG_STATE_HOME: $HARNESSGRID_HOME/state
  XDG_CACHE_HOME: $HARNESSGRID_HOME/cache
  OPENCODE_PURE: "1"
  OPENCODE_DISABLE_MODELS_FETCH: "1"
  OPENCODE_DISABLE_DEFAULT_PLUGINS: "1"
  OPENCODE_DISABLE_LSP_DOWNLOAD: "1"
  OPENCODE_DISABLE_PROJECT_CONFIG: "1"
  OPENCODE_DISABLE_CLAUDE_CODE: "1"
  OPENCODE_CONFIG_CONTENT: >-
    {"model": "gateway/backbone", "enabled_providers": ["gateway"],
    "autoupdate": false, "share": "disabled", "snapshot": false,
    "permission": {"webfetch": "deny", "websearch": "deny"},
    "provider": {"gateway": {"npm": "@ai-sdk/openai-compatible",
    "options": {"baseURL": "$OPENAI_BASE_URL", "apiKey": "$OPENAI_API_KEY",
    "timeout": false, "headerTimeout": false, "chunkTimeout": false},
    "models": {"backbone": {"modalities": {"input": ["text", "image"], "output": ["text"]},
    "limit": {"context": $HARNESSGRID_CONTEXT_WINDOW, "output": $HARNESSGRID_MAX_OUTPUT_TOKENS}}}}},
    "mcp": {"harness": {"type": "remote", "url": "$HARNESSGRID_MCP_URL", "oauth": false, "timeout": 2000000000}}}
