"""`Sandbox.attach` for a back end that can only run a command to its end, as a virtual machine's API does.

The command reads and writes two named pipes, and short commands carry bytes to and from those.
"""

from __future__ import annotations

import asyncio
import base64
import socket
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from shlex import quote
from typing import TYPE_CHECKING

from harness_core.outcomes import Ended, Outcome

if TYPE_CHECKING:
    from harness_core.sandboxes.sandbox import Sandbox, Streams

_SENT_BYTES = 2**19
# Waits for the first bytes, and then takes what else is there, within the bound on a command's output.
_FETCH = "{ dd bs=64k count=1; dd bs=64k count=9 iflag=nonblock; } <>out 2>/dev/null | base64"


@asynccontextmanager
async def attach_through_pipes(sandbox: Sandbox, command: str) -> AsyncIterator[Streams]:
    folder = f"/tmp/.harnessgrid-{uuid.uuid4().hex}"
    made = await sandbox.run(f"mkdir -m 700 {folder} && mkfifo {folder}/in {folder}/out")
    if made.exit_code != 0:
        raise Ended(Outcome.SANDBOX_ERROR, f"no pipe can be made in the sandbox: {made.output.strip()}")
    outer, inner = [await asyncio.open_connection(sock=end) for end in socket.socketpair()]

    async def run() -> None:
        # The pipes stay open a little longer than the command runs, so that its last output is fetched.
        await sandbox.run(f"exec <>{folder}/in 1<>{folder}/out; bash -c {quote(command)}; sleep 2")

    async def send() -> None:
        while piece := await inner[0].read(_SENT_BYTES):
            await sandbox.run(f"base64 -d <<<{base64.b64encode(piece).decode()} >in", cwd=folder)

    async def fetch() -> None:
        while (done := await sandbox.run(_FETCH, cwd=folder)).exit_code == 0:
            inner[1].write(base64.b64decode(done.output))
            await inner[1].drain()

    tasks = [asyncio.create_task(step()) for step in (run, send, fetch)]
    for task in tasks:
        task.add_done_callback(lambda _: inner[1].close())
    try:
        yield outer
    finally:
        outer[1].close()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        with suppress(Ended):
            await sandbox.run(f"rm -rf {folder}")
