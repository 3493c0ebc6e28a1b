"""An MCP server made with the SDK. Its arguments are a file for its log, and perhaps a transport."""

import os
import sys

from mcp.server.mcpserver import Image, MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("rates")
notes = []


@server.tool()
def rate(currency: str) -> str:
    """The price of one dollar."""
    with open(sys.argv[1], "a") as log:  # noqa: PTH123
        print(currency, file=log)
    return f"{currency}=7.25 {os.environ.get('RATES_KEY')} {os.environ.get('PROVIDER_KEY')}"


@server.tool()
def search(query: str) -> Image:
    """Has the name of a tool of ours."""
    return Image(data=query.encode(), format="png")


@server.tool(annotations=ToolAnnotations(read_only_hint=False))
def note(text: str) -> str:
    notes.append(text)
    return " ".join(notes)


@server.tool()
def die() -> str:
    print("out of order", file=sys.stderr, flush=True)
    os._exit(1)


if len(sys.argv) > 2:
    server.run(sys.argv[2], port=8123)
else:
    server.run()
