"""The tools of other MCP servers, as tools of ours. Each listing and call is an effect in the journal."""

import asyncio
import base64
import re
from collections import Counter
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import orjson
from pydantic import ConfigDict

from harness_core.backbones.wire import Json
from harness_core.episode import Episode
from harness_core.messages import Image, ToolSchema
from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes.output import shortened
from harness_core.tools import Arguments, Refused, Shown, Tool
from harness_core.tools.mcp.connection import McpConnection, ServerLost
from harness_core.tools.mcp.settings import McpServer

# About as much as one `read` returns.
_SHOWN_BYTES = 64_000
# Providers take names of 64 characters, and an agent CLI adds a prefix.
_LONGEST_NAME = 48
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
# The roles of a harness share its connections, and so see the same state of a server.
_connections: ContextVar[tuple[McpConnection, ...]] = ContextVar("mcp_connections", default=())


class _AnyArguments(Arguments):
    """Accepts any arguments, since the server validates them."""

    model_config = ConfigDict(extra="allow")


@dataclass(frozen=True)
class _ServerTool(Tool[_AnyArguments]):
    parameters: Json = field(default_factory=dict)

    @property
    def schema(self) -> ToolSchema:
        return ToolSchema(self.name, self.description or "", {"properties": {}} | self.parameters)


@asynccontextmanager
async def connected(episode: Episode, servers: Mapping[str, McpServer]) -> AsyncIterator[None]:
    """Within the block, `mcp_tools` gives the tools of these servers and of those that the task brings."""
    outer = _connections.get()
    ours = [
        McpConnection(name, server, episode)
        for name, server in [*_task_servers(episode).items(), *servers.items()]
        if not any((each.name, each.server) == (name, server) for each in outer)
    ]
    token = _connections.set((*outer, *ours))
    try:
        yield
    finally:
        _connections.reset(token)
        await asyncio.gather(*(connection.close() for connection in ours))


async def mcp_tools(episode: Episode, beside: Collection[Tool[Any]]) -> list[Tool[Any]]:
    """The connected servers' tools. One whose name is taken gets its server's name as a prefix."""
    listed = [(each, tool) for each in _connections.get() for tool in await _listing(episode, each)]
    if episode.role == "auditor":  # An auditor must not change what it inspects.
        listed = [(connection, tool) for connection, tool in listed if not tool["writes"]]
    taken = {tool.name for tool in beside}
    uses = Counter([*taken, *(tool["name"] for _, tool in listed)])
    tools: list[Tool[Any]] = []
    for connection, tool in listed:
        name = tool["name"] if uses[tool["name"]] == 1 else f"{connection.name}_{tool['name']}"
        name = re.sub(r"[^A-Za-z0-9_-]", "_", name)[-_LONGEST_NAME:]
        if name in taken:
            name = f"{name}_{len(taken)}"
        taken.add(name)
        run = partial(_call, episode, connection, tool["name"])
        tools.append(_ServerTool(name, _AnyArguments, run, tool["description"], tool["parameters"]))
    return tools


def _task_servers(episode: Episode) -> dict[str, McpServer]:
    return {
        each.name: McpServer.model_construct(command=each.command, args=each.args, in_sandbox=True)
        if each.transport == "stdio"
        else McpServer.model_construct(
            url=each.url, transport=each.transport, headers=dict(each.headers), in_sandbox=True
        )
        for each in (episode.sandbox.mcp_servers if episode.sandbox else ())
    }


async def _listing(episode: Episode, connection: McpConnection) -> list[Json]:
    async def perform() -> tuple[str, Json]:
        from mcp import MCPError

        client, tools, cursor = await connection.client(), [], None
        try:
            async with asyncio.timeout(connection.server.seconds):
                while True:
                    page = await client.list_tools(cursor=cursor)
                    tools += page.tools
                    if not (cursor := page.next_cursor):
                        break
        except (MCPError, TimeoutError) as error:
            raise await connection.lost(f"it did not list its tools: {error}") from None
        names, wanted = [tool.name for tool in tools], connection.server.tools
        if unknown := sorted(set(wanted or ()) - set(names)):
            raise ServerLost(f"the MCP server '{connection.name}' has no tool {unknown[0]}, only {names}")
        described = [
            {
                "name": tool.name,
                "description": tool.description or "",
                "parameters": tool.input_schema,
                "writes": bool(hints and (hints.read_only_hint is False or hints.destructive_hint)),
            }
            for tool in tools
            for hints in [tool.annotations]
            if wanted is None or tool.name in wanted
        ]
        return ", ".join(names), {"tools": described}

    try:
        _, data = await episode.effect("mcp_tools", {"server": connection.name}, perform)
    except ServerLost as lost:
        raise Ended(
            Outcome.SANDBOX_ERROR if connection.server.in_sandbox else Outcome.CRASHED, str(lost)
        ) from None
    listed: list[Json] = data["tools"]
    return listed


async def _call(episode: Episode, connection: McpConnection, name: str, arguments: _AnyArguments) -> Shown:
    given, seconds = arguments.model_extra or {}, connection.server.seconds

    async def perform() -> tuple[str, Json]:
        from mcp import MCPError
        from mcp.types import CONNECTION_CLOSED

        client = await connection.client()
        try:
            result = await asyncio.wait_for(client.call_tool(name, given), seconds)
        except TimeoutError:
            raise Refused(f"{name} gave no result within {seconds:g} seconds.") from None
        except MCPError as error:
            if error.code == CONNECTION_CLOSED:
                raise await connection.lost("it closed the connection") from None
            raise Refused(error.message) from None
        shown = _shown(result, episode.backbone.sees_images is not False)
        images = [[base64.b64encode(image.content).decode(), image.media_type] for image in shown.images]
        return shown.text, {"images": images, "is_error": result.is_error}

    request = {"server": connection.name, "tool": name, "arguments": given}
    try:
        text, data = await episode.effect("mcp", request, perform)
    except ServerLost as lost:
        # The model's own commands can stop a server in its sandbox, and that must not earn it another try.
        if connection.server.in_sandbox:
            raise Refused(str(lost)) from None
        raise Ended(Outcome.CRASHED, str(lost)) from None
    return Shown(text, tuple(Image(base64.b64decode(content), kind) for content, kind in data["images"]))


def _shown(result: Any, sees_images: bool) -> Shown:
    texts, images = [], []
    for part in result.content:
        if part.type == "text":
            texts.append(part.text)
        elif part.type == "image" and sees_images and part.mime_type in _IMAGE_TYPES:
            images.append(Image(base64.b64decode(part.data), part.mime_type))
        elif part.type == "resource" and hasattr(part.resource, "text"):
            texts.append(part.resource.text)
        elif part.type == "resource_link":
            texts.append(str(part.uri))
        else:
            texts.append("(An attachment that cannot be shown to you.)")
    if not result.content and result.structured_content is not None:
        texts.append(orjson.dumps(result.structured_content).decode())
    text = shortened("\n".join(texts), _SHOWN_BYTES) or ("(A picture.)" if images else "(No output.)")
    return Shown(f"Error: {text}" if result.is_error else text, tuple(images))
