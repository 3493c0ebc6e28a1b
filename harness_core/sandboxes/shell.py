"""Implements `Sandbox` for any back end that can start bash inside it, connected to a socket.

The host never opens a path of the sandbox, so a symbolic link in it cannot lead to the host's files.
"""

from __future__ import annotations

import asyncio
import posixpath
import socket
import uuid
from abc import abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from shlex import join, quote

from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes.output import Ends
from harness_core.sandboxes.sandbox import (
    DEFAULT_WORKDIR,
    MOST_BYTES,
    OUTPUT_BYTES,
    ROOT,
    STEP_SECONDS,
    Completed,
    Environment,
    Sandbox,
    Streams,
    TooLarge,
)

# What a back end gives to `bash -c`. Scripts arrive on the socket: they may be long, or hold secrets.
BOOTSTRAP = 'printf "%010d" $$; IFS= read -rd "" script && eval "$script"'
# What a container's process 1 runs. It collects orphans, and outlasts a model's `pkill sleep`.
IDLE = "while :; do sleep 86400; done"
_PID_DIGITS = 10
# A random mark and the status signal a script's end, since a background process may keep the output open. The
# second `cat` keeps reading from such a process, which would otherwise die of a broken pipe.
_WRAPPER = '{{ ( {script}\n) 2>&1; printf "{mark}%03d" $?; }} | {{ cat; exec cat >/dev/null; }}'
_STATUS_DIGITS = 3
RUN_INPUT = 'eval "$(command -p cat)" </dev/null'
_END_TREE = Path(__file__).with_name("end_tree.sh").read_text(encoding="utf-8")

_CHUNK_BYTES = 2**18
_KILLED = 137


@dataclass
class Channel:
    """A script that is running in a sandbox."""

    connection: socket.socket
    pid: int
    mark: str

    async def send(self, content: bytes) -> None:
        with suppress(ConnectionError):  # The script has ended, and its status will say why.
            await asyncio.get_running_loop().sock_sendall(self.connection, content)

    async def finish(self, sink: Callable[[bytes], Awaitable[None] | None]) -> int | None:
        """Closes the input and passes on the output. Returns the status, or `None` for a killed shell."""
        with suppress(OSError):
            self.connection.shutdown(socket.SHUT_WR)
        mark, held = self.mark.encode(), b""
        while True:
            chunk = await _receive(self.connection, _CHUNK_BYTES)
            output, found, rest = (held + chunk).partition(mark)
            held = found + rest
            if chunk and not found and (start := output.rfind(mark[:1], -len(mark))) >= 0:
                output, held = output[:start], output[start:]
            if output and (pending := sink(output)) is not None:
                await pending
            if len(rest) >= _STATUS_DIGITS and rest[:_STATUS_DIGITS].isdigit():
                return int(rest[:_STATUS_DIGITS])
            if not chunk or len(rest) >= _STATUS_DIGITS:
                return None


async def _receive(connection: socket.socket, most_bytes: int) -> bytes:
    await asyncio.sleep(0)  # Lets other tasks run, since under a flood of output `sock_recv` never yields.
    try:
        return await asyncio.get_running_loop().sock_recv(connection, most_bytes)
    except ConnectionError:
        return b""


class ShellSandbox(Sandbox):
    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self.workdir = environment.workdir or DEFAULT_WORKDIR

    @abstractmethod
    def start_shell(self, connection: socket.socket, user: str | None) -> AbstractAsyncContextManager[None]:
        """Starts `bash -c BOOTSTRAP` in a new session, with this socket as its input and output."""

    async def run(
        self,
        command: str,
        *,
        seconds: float | None = None,
        cwd: str | None = None,
        variables: Mapping[str, str] | None = None,
        user: str | None = None,
    ) -> Completed:
        name = uuid.uuid4().hex
        exported = {**self.environment.variables, **(variables or {}), "HARNESSGRID_COMMAND": name}
        script = f'{self._preamble(cwd, exported)}\nexec -a bash "$BASH" -c {quote(RUN_INPUT)}'
        output = Ends(OUTPUT_BYTES)
        async with self._channel(script, self.environment.user if user is None else user) as channel:
            status = None
            try:
                async with asyncio.timeout(seconds):
                    await channel.send(command.encode(errors="replace"))
                    status = await channel.finish(output.add)
            except TimeoutError:
                await self._end_tree(channel.pid, name)
                return Completed(None, output.text)
            except asyncio.CancelledError:
                with suppress(Ended):
                    await self._end_tree(channel.pid, name)
                raise
        if status is None:
            await self.housekeep("true")  # Tells a command that killed its own shell from a dead sandbox.
        return Completed(_KILLED if status is None else status, output.text)

    @asynccontextmanager
    async def attach(self, command: str) -> AsyncIterator[Streams]:
        name = uuid.uuid4().hex
        exported = {**self.environment.variables, "HARNESSGRID_ATTACHED": name}
        script = f"exec 2>/dev/null; {self._preamble(None, exported)}\n{command}"
        async with self._channel(script, self.environment.user, wrapper="{script}") as channel:
            reader, writer = await asyncio.open_connection(sock=channel.connection.dup())
            try:
                yield reader, writer
            finally:
                writer.transport.abort()
                with suppress(Ended):
                    await self._end_tree(channel.pid, name)

    async def write(self, path: str, content: bytes) -> None:
        path = self._absolute(path)
        await self.housekeep(f"mkdir -p {quote(posixpath.dirname(path))} && cat >{quote(path)}", content)

    async def read(self, path: str) -> bytes | None:
        file = quote(self._absolute(path))
        found = await self.housekeep(
            f"if [ -f {file} ]; then printf +; head -c {MOST_BYTES + 1} {file} 2>/dev/null; fi; true"
        )
        if len(found) > MOST_BYTES + 1:
            raise TooLarge(f"{path} is larger than {MOST_BYTES // 2**20} MB")
        return found[1:] if found else None

    async def housekeep(self, script: str, content: bytes = b"") -> bytes:
        """The output of a script of ours, which runs as root and must succeed."""
        output = bytearray()

        def keep(chunk: bytes) -> None:
            output.extend(chunk)
            if len(output) > MOST_BYTES + _CHUNK_BYTES:
                raise TooLarge(f"the sandbox sent more than {MOST_BYTES // 2**20} MB")

        async with deadline(), self._channel(script, ROOT) as channel:
            await channel.send(content)
            if await channel.finish(keep) != 0:
                problem = output[-500:].decode(errors="replace").strip()
                raise Ended(Outcome.SANDBOX_ERROR, f"a step in the sandbox failed: {problem}")
        return bytes(output)

    async def copy_into(self, other: ShellSandbox, folders: Sequence[str], without: Sequence[str]) -> None:
        """Streams these absolute paths, with their modes and times, to the same place in another sandbox."""
        excluded = join(f"--exclude=.{path}" for path in without)
        pack = f"tar -C / -cS --ignore-failed-read --format=posix --anchored --no-wildcards {excluded}"
        pack += f" {join(f'.{folder}'.rstrip('/') for folder in folders)} 2>/dev/null"
        # tar's errors are read only after everything is sent, so `tail` keeps them from filling the socket.
        unpack = "set -o pipefail; tar -C / -xp 2>&1 | tail -c 1000"
        problems = Ends(1000)
        async with (
            deadline(),
            self._channel(pack, ROOT) as source,
            other._channel(unpack, ROOT) as sink,
        ):
            # Status 1 means that a file changed while it was read, as a live service's log does.
            if await source.finish(sink.send) not in (0, 1) or await sink.finish(problems.add) != 0:
                raise Ended(Outcome.SANDBOX_ERROR, f"the sandbox could not be copied: {problems.text}")

    async def _end_tree(self, leader: int, name: str) -> None:
        await self.housekeep(f"leader={leader} mark={name}\n{_END_TREE}\ntrue")

    @asynccontextmanager
    async def _channel(
        self, script: str, user: str | None, wrapper: str = _WRAPPER
    ) -> AsyncIterator[Channel]:
        ours, theirs = socket.socketpair()
        ours.setblocking(False)
        with ours, theirs:
            async with self.start_shell(theirs, user):
                theirs.close()
                async with deadline():
                    pid = await _receive(ours, _PID_DIGITS)
                if not pid.isdigit():
                    said = (pid + await _receive(ours, 1000)).decode(errors="replace").strip()
                    raise Ended(
                        Outcome.SANDBOX_ERROR, f"no shell starts in the sandbox: {said or 'it is gone'}"
                    )
                channel = Channel(ours, int(pid), f"\x1e{uuid.uuid4().hex}")
                await channel.send(wrapper.format(script=script, mark=channel.mark).encode() + b"\0")
                yield channel


@asynccontextmanager
async def deadline(step: str = "a step in the sandbox", seconds: float = STEP_SECONDS) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise Ended(Outcome.SANDBOX_ERROR, f"{step} took over {seconds:g} seconds") from None
