"""Makes the socket files of a sandbox's services answer in its copy.

The two share a network but no files, so the bytes cross through abstract sockets, which a network shares.
"""

import asyncio
import re
import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import orjson

from harness_core.sandboxes.sandbox import STEP_SECONDS, Sandbox
from harness_core.sandboxes.tunnel.ports import python_command

_RELAY = Path(__file__).with_name("socket_relay.py").read_text("utf-8")
# These take commands for the machine itself, so through them the copy could change the original.
_CONTROLS = re.compile(
    r"tmux|screen|zellij|X11|wayland|docker|podman|containerd|dbus|systemd|supervisor|ssh|emacs|vim|ctl",
    re.IGNORECASE,
)
_MOST_SOCKETS = 20
# The address to listen on, the address to connect to, and the mode to give the first if it is a file.
Route = tuple[str, str, int | None]


@asynccontextmanager
async def relayed_sockets(original: Sandbox, copy: Sandbox, paths: Sequence[str]) -> AsyncIterator[list[str]]:
    """Yields the paths that can now be connected to in the copy. It needs python3 in the sandbox."""
    # On a desktop, a program hands its arguments to its running instance, which would change the screen.
    paths = [path for path in paths if not (original.desktop or _CONTROLS.search(path))][:_MOST_SOCKETS]
    between = {path: f"\0{uuid.uuid4().hex}" for path in paths}
    async with AsyncExitStack() as stack:
        modes = await _relay(stack, original, [(between[path], path, None) for path in paths])
        routes = [(path, between[path], modes[between[path]]) for path in paths if between[path] in modes]
        yield list(await _relay(stack, copy, routes))


async def _relay(stack: AsyncExitStack, sandbox: Sandbox, routes: Sequence[Route]) -> dict[str, int]:
    """Starts a relay, and returns the addresses that it listens on, each with the service's socket's mode."""
    if not routes:
        return {}
    reader, writer = await stack.enter_async_context(sandbox.attach(f"cd /; {python_command(_RELAY)}"))
    writer.write(orjson.dumps(routes) + b"\n")
    with suppress(OSError, ValueError):
        modes = orjson.loads(await asyncio.wait_for(reader.readline(), STEP_SECONDS))
        return {route[0]: mode for route, mode in zip(routes, modes, strict=True) if mode is not None}
    return {}
