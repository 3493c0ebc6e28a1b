"""The setting `harness.mcp_servers`."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from pydantic import Field

from harness_core.episode import Episode
from harness_core.harnesses.harness import Harness
from harness_core.task import World
from harness_core.tools import Tool
from harness_core.tools.mcp.client import connected, mcp_tools
from harness_core.tools.mcp.settings import McpServer


class McpHarness(Harness):
    """A harness that can be given further tools from MCP servers."""

    # MCP servers whose tools the agent also gets, each under a name of your choice.
    mcp_servers: dict[str, McpServer] = Field(default_factory=dict)

    @asynccontextmanager
    async def with_mcp_tools(
        self, episode: Episode, tools: Sequence[Tool[Any]]
    ) -> AsyncIterator[list[Tool[Any]]]:
        """`tools`, followed by those of its own servers and of any that the task brings."""
        async with connected(episode, self.mcp_servers):
            yield [*tools, *await mcp_tools(episode, tools)]

    def can_resume(self, world: World) -> bool:
        return super().can_resume(world) and not any(each.stateful for each in self.mcp_servers.values())

    def check_machine(self) -> None:
        super().check_machine()
        for name, server in self.mcp_servers.items():
            server.check_machine(name)
