"""OpenAI's Codex CLI."""

import orjson

from harness_core.backbones.wire import Json
from harness_core.harnesses.agent_clis.agent_cli import NO_TIMEOUT_SECONDS, AgentCli
from harness_core.harnesses.agent_clis.outside_agent import Session
from harness_core.harnesses.agent_clis.process import HOME, Launch
from harness_core.harnesses.agent_clis.program import Program
from harness_core.outcomes import Ended, Outcome
from harness_core.tools.mcp.server import SERVER

_FEATURES_OFF = (
    "apps", "daemon_auto_start", "goals", "hooks", "image_generation", "plugins", "shell_snapshot",
    "unbounded_connection_retries",
)  # fmt: skip


class Codex(AgentCli):
    program = Program("codex", "@openai/codex", "0.177.4", "vendor/*/bin/codex")

    def launch(self, session: Session) -> Launch:
        settings = {
            "model": session.model,
            "model_provider": "gateway",
            "model_context_window": session.backbone.window,
            "model_providers.gateway.name": "gateway",
            "model_providers.gateway.base_url": session.base_url,
            "model_providers.gateway.env_key": "GATEWAY_TOKEN",
            "model_providers.gateway.wire_api": "responses",
            "model_providers.gateway.request_max_retries": 0,
            "model_providers.gateway.stream_max_retries": 0,
            "model_providers.gateway.stream_idle_timeout_ms": NO_TIMEOUT_SECONDS * 1000,
            f"mcp_servers.{SERVER}.url": f"{session.url}/mcp",
            f"mcp_servers.{SERVER}.bearer_token_env_var": "GATEWAY_TOKEN",
            f"mcp_servers.{SERVER}.required": True,
            f"mcp_servers.{SERVER}.default_tools_approval_mode": "approve",
            f"mcp_servers.{SERVER}.startup_timeout_sec": NO_TIMEOUT_SECONDS,
            f"mcp_servers.{SERVER}.tool_timeout_sec": NO_TIMEOUT_SECONDS,
            "developer_instructions": session.instructions,
            "project_doc_max_bytes": 0,
            "web_search": "disabled",
            "check_for_update_on_startup": False,
            "analytics.enabled": False,
            "feedback.enabled": False,
            "agents.enabled": False,
            "features.shell_tool": session.own_tools,
            "features.view_image": session.own_tools,
            **{f"features.{name}": False for name in _FEATURES_OFF},
        }
        # A JSON string, number or boolean is valid TOML, once any DEL character has been escaped.
        lines = [
            f"{key} = {orjson.dumps(value).decode()}" for key, value in settings.items() if value is not None
        ]
        return Launch(
            [
                *("exec", "--json", "--strict-config", "--skip-git-repo-check"),
                # Codex needs no sandbox of its own, since it runs in ours.
                "--dangerously-bypass-approvals-and-sandbox",
                *(("resume", "--last") if session.continued else ()),
                "-",
            ],
            {"CODEX_HOME": HOME, "GATEWAY_TOKEN": session.token},
            {"config.toml": "\n".join(lines).replace("\x7f", "\\u007f")},
        )

    def failure(self, last_event: Json) -> Ended | None:
        if last_event.get("type") == "turn.completed":
            return None
        return Ended(Outcome.CRASHED, str(last_event.get("error", "")))
