"""Our tools over the Model Context Protocol: its stateless HTTP form, one JSON reply to each request."""

import base64
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import orjson

from harness_core.messages import ToolCall, ToolSchema
from harness_core.tools import Shown

SERVER = "harness"
# What the programs put before the name of a server's tool.
TOOL_PREFIX = f"mcp__{SERVER}__"
_PROTOCOL = "2025-06-18"
_METHOD_NOT_FOUND = -32601

Json = dict[str, Any]
CarryOut = Callable[[ToolCall], Awaitable[Shown]]


async def answer_mcp(request: Json, tools: Sequence[ToolSchema], carry_out: CarryOut) -> Json:
    reply = {"jsonrpc": "2.0", "id": request["id"]}
    result: Json
    match request["method"]:
        case "initialize":
            server = {"name": SERVER, "version": "1"}
            result = {"protocolVersion": _PROTOCOL, "capabilities": {"tools": {}}, "serverInfo": server}
        case "ping":
            result = {}
        case "tools/list":
            result = {"tools": [_listing(tool) for tool in tools]}
        case "tools/call":
            name, arguments = request["params"]["name"], request["params"].get("arguments") or {}
            result = _result(await carry_out(ToolCall("mcp", name, orjson.dumps(arguments).decode())))
        case _:
            return reply | {"error": {"code": _METHOD_NOT_FOUND, "message": "Method not found"}}
    return reply | {"result": result}


def _listing(tool: ToolSchema) -> Json:
    return {"name": tool.name, "description": tool.description, "inputSchema": tool.parameters}


def _result(shown: Shown) -> Json:
    images = [
        {"type": "image", "mimeType": image.media_type, "data": base64.b64encode(image.content).decode()}
        for image in shown.images
    ]
    return {"content": [{"type": "text", "text": shown.text}, *images]}
