# Anthropic's Claude Code as installed on this machine, driven by the cell's backbone.
_target_: harness_core.harnesses.agent_clis.claude_code.ClaudeCode
