"""Anthropic's Claude Code."""

from typing import Literal

import orjson

from harness_core.backbones.wire import Json
from harness_core.harnesses.agent_clis.agent_cli import NO_TIMEOUT_SECONDS, AgentCli
from harness_core.harnesses.agent_clis.outside_agent import Session
from harness_core.harnesses.agent_clis.process import HOME, Launch
from harness_core.harnesses.agent_clis.program import Program
from harness_core.outcomes import Ended, Outcome
from harness_core.tools.mcp.server import SERVER

_TOOLS = ("Bash", "Read", "Edit", "Write", "Grep", "Glob")
_SWITCHED_ON = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY",
    "DISABLE_ERROR_REPORTING", "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS", "CLAUDE_CODE_DISABLE_AUTO_MEMORY",
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK",
    # Claude Code does not exit while a background task runs, and a server runs for ever. The model can still
    # use `nohup`.
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS",
)  # fmt: skip
_SWITCHED_OFF = (
    "CLAUDE_CODE_MAX_RETRIES", "CLAUDE_CODE_ATTRIBUTION_HEADER", "CLAUDE_ENABLE_STREAM_WATCHDOG",
    "CLAUDE_ENABLE_BYTE_WATCHDOG", "API_FORCE_IDLE_TIMEOUT", "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT",
)  # fmt: skip
_TIMEOUTS = ("API_TIMEOUT_MS", "MCP_TIMEOUT", "MCP_TOOL_TIMEOUT")
_TOO_LONG = ("prompt_too_long", "blocking_limit", "rapid_refill_breaker")


class ClaudeCode(AgentCli):
    program = Program("claude", "@anthropic-ai/claude-code", "2.1.358", "claude")

    # Claude Code's permission mode. `bypassPermissions` allows everything, as LongHorizon's authors ran it;
    # `dontAsk` denies whatever it would ask a person about, such as writes to `.git/`.
    permission_mode: Literal["bypassPermissions", "dontAsk"] = "bypassPermissions"

    def launch(self, session: Session) -> Launch:
        tools = _TOOLS if session.own_tools else ()
        server = {"type": "http", "url": f"{session.url}/mcp", "headers": {"x-api-key": session.token}}
        variables = {
            "CLAUDE_CONFIG_DIR": HOME,
            "CLAUDE_CODE_TMPDIR": HOME,
            # Without this, it refuses `bypassPermissions` when it runs as root.
            "IS_SANDBOX": "1",
            "ANTHROPIC_BASE_URL": session.url,
            "ANTHROPIC_API_KEY": session.token,
            **dict.fromkeys(_SWITCHED_ON, "1"),
            **dict.fromkeys(_SWITCHED_OFF, "0"),
            **dict.fromkeys(_TIMEOUTS, str(NO_TIMEOUT_SECONDS * 1000)),
        }
        if window := session.backbone.window:
            variables["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] = str(window)
            # Claude Code compacts its history early enough to leave this much room for a reply.
            variables["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = str(session.reply_tokens)
        return Launch(
            [
                *("--print", "--output-format", "stream-json", "--verbose", "--model", session.model),
                *("--tools", ",".join(tools), "--allowedTools", ",".join([*tools, f"mcp__{SERVER}"])),
                *("--permission-mode", self.permission_mode, "--setting-sources", "user"),
                *("--mcp-config", f"{HOME}/mcp.json", "--strict-mcp-config"),
                *("--append-system-prompt-file", f"{HOME}/instructions"),
                *(("--continue",) if session.continued else ()),
            ],
            variables,
            {
                "mcp.json": orjson.dumps({"mcpServers": {SERVER: server}}).decode(),
                "instructions": session.instructions,
            },
        )

    def denied_calls(self, last_event: Json) -> int:
        return len(last_event.get("permission_denials") or ())

    def failure(self, last_event: Json) -> Ended | None:
        # `subtype` says "success" after an error from the API too.
        reason = last_event.get("terminal_reason")
        if reason == "completed" and not last_event.get("is_error"):
            return None
        outcome = Outcome.CONTEXT_OVERFLOW if reason in _TOO_LONG else Outcome.CRASHED
        return Ended(outcome, str(last_event.get("result", "")))
