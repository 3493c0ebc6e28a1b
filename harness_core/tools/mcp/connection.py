"""A connection to one MCP server, made when it is first needed, so that a replay needs no server."""

from __future__ import annotations

import asyncio
import secrets
import shlex
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any, TextIO
from urllib.parse import urlsplit

from harness_core.episode import Episode
from harness_core.sandboxes.sandbox import MOST_BYTES, Sandbox
from harness_core.sandboxes.tunnel.ports import tunnel_to_sandbox
from harness_core.tools.mcp.server import load_sdk
from harness_core.tools.mcp.settings import McpServer

if TYPE_CHECKING:
    from mcp import Client

_SHOWN_CHARACTERS = 600


class ServerLost(Exception):
    """The server cannot be reached. The message says why, with the end of its own error output."""


class McpConnection:
    def __init__(self, name: str, server: McpServer, episode: Episode) -> None:
        self.name = name
        self.server = server
        self._sandbox = episode.sandbox
        self._scratch = episode.attempt.scratch
        self._holder: asyncio.Task[None] | None = None
        self._closing = asyncio.Event()
        self._connecting = asyncio.Lock()
        self._client: Client | None = None
        self._problem = ""

    async def client(self) -> Client:
        async with self._connecting:
            if self._client is None:
                await self.close()
                await load_sdk()
                ready = asyncio.Event()
                self._closing = asyncio.Event()
                self._holder = asyncio.create_task(self._hold(ready))
                with suppress(TimeoutError):
                    await asyncio.wait_for(ready.wait(), self.server.seconds)
            if self._client is None:
                raise await self.lost(f"it did not answer within {self.server.seconds:g} seconds")
            return self._client

    async def lost(self, otherwise: str) -> ServerLost:
        """Closes the connection and returns the error to raise. The next call connects again."""
        await self.close()
        cause, _, output = self._problem.partition("\n")
        return ServerLost(f"the MCP server '{self.name}' failed: {cause or otherwise}. {output}".strip())

    async def close(self) -> None:
        if self._holder:
            self._closing.set()
            if self._client is None:
                self._holder.cancel()
            await asyncio.wait([self._holder])

    async def _hold(self, ready: asyncio.Event) -> None:
        """The SDK must be entered and left in one task, and cancels that task when its transport fails."""
        from mcp import Client

        cause = ""
        with tempfile.TemporaryFile("w+", errors="replace") as errors:
            try:
                async with AsyncExitStack() as stack:
                    transport = await self._transport(stack, errors)
                    self._client = await stack.enter_async_context(Client(transport, cache=None))
                    ready.set()
                    await self._closing.wait()
            except Exception as error:
                cause = _first_cause(error)
            finally:
                errors.seek(0)
                self._problem = f"{cause}\n{' '.join(errors.read().split())[-_SHOWN_CHARACTERS:]}"
                self._client = None
                ready.set()

    async def _transport(self, stack: AsyncExitStack, errors: TextIO) -> Any:
        import httpx2
        from mcp.client.sse import sse_client
        from mcp.client.stdio import StdioServerParameters, stdio_client
        from mcp.client.streamable_http import streamable_http_client

        server, sandbox = self.server, self._sandbox if self.server.in_sandbox else None
        if server.in_sandbox and sandbox is None:
            raise ServerLost("it is set to be in the sandbox, but this episode has none")
        if server.url is None:
            (program, *arguments), variables = server.command_line, server.expanded(server.env)
            if sandbox:
                line = ["env", *(f"{name}={value}" for name, value in variables.items()), program, *arguments]
                return _stdio_in(sandbox, shlex.join(line), errors)
            started = StdioServerParameters(command=program, args=arguments, env=variables, cwd=server.cwd)
            return stdio_client(started, errors)
        route = None
        if sandbox:
            address, socket = urlsplit(server.url), self._scratch / secrets.token_hex(4)
            port = address.port or (443 if address.scheme == "https" else 80)
            await stack.enter_async_context(tunnel_to_sandbox(sandbox, address.hostname or "", port, socket))
            route = httpx2.AsyncHTTPTransport(uds=str(socket))
        http = httpx2.AsyncClient(headers=server.expanded(server.headers), timeout=None, transport=route)
        url = server.expanded({"url": server.url})["url"]
        if server.uses_sse:
            return sse_client(url, httpx_client_factory=lambda *_, **__: http)
        return streamable_http_client(url, http_client=await stack.enter_async_context(http))


@asynccontextmanager
async def _stdio_in(sandbox: Sandbox, command: str, errors: TextIO) -> AsyncIterator[Any]:
    """MCP's stdio transport, a JSON message a line, to a command in a sandbox."""
    import anyio
    from mcp.shared.message import SessionMessage
    from mcp.types import jsonrpc_message_adapter

    to_client, received = anyio.create_memory_object_stream[SessionMessage | Exception]()
    sent, from_client = anyio.create_memory_object_stream[SessionMessage]()
    log = f"/tmp/.mcp-{secrets.token_hex(4)}"

    async def receive(reader: asyncio.StreamReader) -> None:
        with to_client:
            pending = bytearray()
            while len(pending) < MOST_BYTES and (piece := await reader.read(2**16)):
                *line_ends, rest = piece.split(b"\n")
                for end in line_ends:
                    with suppress(ValueError):  # Many servers also print a banner.
                        await to_client.send(
                            SessionMessage(jsonrpc_message_adapter.validate_json(pending + end))
                        )
                    pending.clear()
                pending += rest

    async def send(writer: asyncio.StreamWriter) -> None:
        with from_client:
            async for each in from_client:
                writer.write(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

    async with sandbox.attach(f"exec {command} 2>{log}") as (reader, writer):
        tasks = [asyncio.create_task(receive(reader)), asyncio.create_task(send(writer))]
        try:
            yield received, sent
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            errors.write((await sandbox.run(f"tail -c 2000 {log}; rm -f {log}", cwd="/")).output)


def _first_cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return " ".join(str(error).split()) or type(error).__name__
