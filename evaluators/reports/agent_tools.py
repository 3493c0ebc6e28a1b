"""For the terms table: whose tools a cell's agents had, and how many of their calls were denied."""

from typing import Any

import numpy as np

from evaluators.analysis.cells import StoredCell
from evaluators.analysis.results import Results

OURS = "ours"
_WORDS = {"own": "its own", "ours": OURS, "both": "its own and ours"}


def tools_of(cell: StoredCell) -> str:
    """Describes a cell's tools, as in "its own", "ours + MCP wiki" or "executor: its own"."""
    agents = _agents(cell)
    whole = _describe(agents.pop(""))
    roles = [f"{role}: {text}" for role, agent in agents.items() if (text := _describe(agent)) != OURS]
    return "; ".join(roles if roles and whole == OURS else [whole, *roles])


def denied_calls(results: Results) -> int | None:
    """Counts denied tool calls in the scored episodes, or returns `None` if no agent can be denied."""
    counts = results.column("denied_calls")[results.column("scored")]
    has_checks = any("permission_mode" in agent for agent in _agents(results.cell).values())
    total = int(np.nansum(counts))
    return total if has_checks or total else None


def _agents(cell: StoredCell) -> dict[str, dict[str, Any]]:
    """Returns the harness's settings under the key "", and each role's agent's under the role's name."""
    harness = cell.config.get("harness", {})
    roles = {name: value.get("agent") for name, value in harness.items() if isinstance(value, dict)}
    return {"": harness} | {name: agent for name, agent in roles.items() if isinstance(agent, dict)}


def _describe(agent: dict[str, Any]) -> str:
    # Only outside agents have a `cli_version`. Store format 1 has no `tools`, and means their own.
    tools = _WORDS[agent.get("tools", "own")] if "cli_version" in agent else OURS
    servers = agent.get("mcp_servers")
    return f"{tools} + MCP {', '.join(servers)}" if servers else tools
