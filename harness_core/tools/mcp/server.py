"""Serves our tools over MCP's stateless HTTP transport, which gives one JSON reply to each request."""

from __future__ import annotations

import asyncio
import base64
import importlib
from collections.abc import Awaitable, Callable, MutableMapping, Sequence
from typing import TYPE_CHECKING, Any

import orjson

from harness_core.messages import ToolCall, ToolSchema
from harness_core.tools import Shown

if TYPE_CHECKING:
    from aiohttp import web
    from mcp.server.lowlevel import Server

# The name under which an outside agent is told to register our tools.
SERVER = "harness"
# The SDK insists on these, which a plain `curl -d` does not send.
_USUAL_HEADERS = {b"content-type": b"application/json", b"accept": b"application/json, text/event-stream"}

CarryOut = Callable[[ToolCall], Awaitable[Shown]]


async def load_sdk() -> None:
    """Importing the SDK takes a second, during which the worker's other episodes must go on."""
    await asyncio.to_thread(importlib.import_module, "mcp")


async def answer_mcp(request: web.Request, tools: Sequence[ToolSchema], carry_out: CarryOut) -> web.Response:
    await load_sdk()
    from aiohttp import web
    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

    # The SDK is an ASGI application, so the request and the response are passed as ASGI's messages.
    given = {name.lower(): value for name, value in request.raw_headers}
    headers = list((given | _USUAL_HEADERS if request.method == "POST" else given).items())
    scope = {"type": "http", "method": request.method, "path": "/", "query_string": b"", "headers": headers}
    incoming: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
    incoming.put_nowait({"type": "http.request", "body": await request.read()})
    outgoing: list[MutableMapping[str, Any]] = []

    async def send(message: MutableMapping[str, Any]) -> None:
        outgoing.append(message)

    sessions = StreamableHTTPSessionManager(_server(tools, carry_out), json_response=True, stateless=True)
    async with sessions.run():
        await sessions.handle_request(scope, incoming.get, send)
    start, *parts = outgoing
    return web.Response(
        status=start["status"],
        headers={name.decode(): value.decode() for name, value in start["headers"]},
        body=b"".join(part.get("body", b"") for part in parts),
    )


def _server(tools: Sequence[ToolSchema], carry_out: CarryOut) -> Server[Any]:
    from mcp import types
    from mcp.server.lowlevel import Server

    async def list_tools(_context: object, _page: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(name=tool.name, description=tool.description, input_schema=tool.parameters)
                for tool in tools
            ]
        )

    async def call_tool(_context: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        shown = await carry_out(ToolCall("mcp", call.name, orjson.dumps(call.arguments or {}).decode()))
        images = [
            types.ImageContent(mime_type=image.media_type, data=base64.b64encode(image.content).decode())
            for image in shown.images
        ]
        return types.CallToolResult(content=[types.TextContent(text=shown.text), *images])

    return Server(SERVER, version="1", on_list_tools=list_tools, on_call_tool=call_tool)
