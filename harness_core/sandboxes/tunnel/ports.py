"""Forwards a port from a sandbox to the host, or from the host to a sandbox.

The bytes travel through `Sandbox.attach`, so this needs no network and no shared folder. It works the same
in a local container, behind Docker Desktop's virtual machine and in a desktop benchmark's.
"""

import asyncio
import struct
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from shlex import join, quote

from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes.sandbox import STEP_SECONDS, Sandbox, Streams

# Each piece of data is preceded by its connection's number and its length. An empty piece closes it.
_HEADER = struct.Struct("!II")
_PIECE_BYTES = 65536
# A sandbox must not be able to use up the worker's file descriptors.
_MOST_CONNECTIONS = 256
_PERL, _PYTHON = (Path(__file__).with_name(name).read_text("utf-8") for name in ("relay.pl", "relay.py"))


@dataclass(frozen=True)
class Tunnel:
    # The port to connect to, on the sandbox's own loopback.
    port: int
    _relaying: asyncio.Task[None]

    @property
    def is_open(self) -> bool:
        """False once a command in the sandbox has killed the relay."""
        return not self._relaying.done()


def python_command(source: str, python: str = "python3") -> str:
    """Passes the source in a variable, so that a model's `pkill -f WORD` does not match a word of it."""
    return f"RELAY={quote(source)} exec {python} -ISc 'import os; exec(os.environ[\"RELAY\"])'"


@asynccontextmanager
async def tunnel_to_host(sandbox: Sandbox, port: int, pythons: Sequence[str] = ()) -> AsyncIterator[Tunnel]:
    """Lets the sandbox reach this port of the host's loopback, and nothing else.

    The relay inside runs on the image's Perl or Python, or else on one of `pythons`.
    """
    # Some images have a Perl without its socket module, so each interpreter is tried first. As in
    # `python_command`, the source is passed in a variable.
    script = f"perl -MIO::Socket::INET -e1 && RELAY={quote(_PERL)} exec perl -e 'eval $ENV{{RELAY}}'\n"
    script += f"""for python in python3 {join(pythons)}; do
        "$python" -ISc 'import socket' || continue
        {python_command(_PYTHON, '"$python"')}
    done"""
    async with sandbox.attach(f"cd /; export LC_ALL=C\n{script}") as streams:
        first_line = b""
        with suppress(OSError, ValueError):
            first_line = await asyncio.wait_for(streams[0].readline(), STEP_SECONDS)
        if not first_line.strip().isdigit():
            raise Ended(
                Outcome.SANDBOX_ERROR, "the sandbox cannot reach the gateway: its image needs perl or python3"
            )
        relaying = asyncio.create_task(_Relay(streams, port).run())
        try:
            yield Tunnel(int(first_line), relaying)
        finally:
            relaying.cancel()
            await asyncio.gather(relaying, return_exceptions=True)


class _Relay:
    """The host's end of relay.pl and relay.py."""

    def __init__(self, streams: Streams, port: int) -> None:
        self._from_sandbox, self._to_sandbox = streams
        self._port = port
        self._servers: dict[int, asyncio.StreamWriter] = {}
        self._highest_number = 0

    async def run(self) -> None:
        async with asyncio.TaskGroup() as replies:
            try:
                while True:
                    number, size = _HEADER.unpack(await self._from_sandbox.readexactly(_HEADER.size))
                    if size > _PIECE_BYTES:
                        return
                    await self._deliver(number, await self._from_sandbox.readexactly(size), replies)
            except (asyncio.IncompleteReadError, OSError):
                return
            finally:
                for server in self._servers.values():
                    server.transport.abort()

    async def _deliver(self, number: int, piece: bytes, replies: asyncio.TaskGroup) -> None:
        # The relay announces each new connection with an empty piece under the next number.
        if number > self._highest_number:
            self._highest_number = number
            if len(self._servers) >= _MOST_CONNECTIONS:
                self._to_sandbox.write(_HEADER.pack(number, 0))
                return
            reader, self._servers[number] = await asyncio.open_connection("127.0.0.1", self._port)
            replies.create_task(self._pass_replies(number, reader))
        elif server := self._servers.get(number):
            if not piece:
                server.close()
                return
            server.write(piece)
            with suppress(OSError):
                await server.drain()

    async def _pass_replies(self, number: int, reader: asyncio.StreamReader) -> None:
        with suppress(OSError):
            while piece := await reader.read(_PIECE_BYTES):
                self._to_sandbox.write(_HEADER.pack(number, len(piece)) + piece)
                await self._to_sandbox.drain()
        self._servers.pop(number).close()
        if not self._to_sandbox.is_closing():
            self._to_sandbox.write(_HEADER.pack(number, 0))


@asynccontextmanager
async def tunnel_to_sandbox(sandbox: Sandbox, host: str, port: int, socket: Path) -> AsyncIterator[None]:
    """Makes a Unix socket on the host that leads to `host:port` as the sandbox sees it."""
    command = f"exec 3<>/dev/tcp/{quote(host)}/{port} || exit; cat <&0 >&3 & exec cat <&3"
    connections: list[asyncio.Task[None]] = []

    async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            async with sandbox.attach(command) as (inner_reader, inner_writer):
                await asyncio.gather(_copy(reader, inner_writer), _copy(inner_reader, writer))
        finally:
            writer.close()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connections.append(asyncio.create_task(carry(reader, writer)))

    server = await asyncio.start_unix_server(accept, socket)
    try:
        yield
    finally:
        server.close()
        for connection in connections:
            connection.cancel()
        await asyncio.gather(*connections, return_exceptions=True)
        socket.unlink(missing_ok=True)


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while piece := await reader.read(_PIECE_BYTES):
            writer.write(piece)
            await writer.drain()
    writer.close()
