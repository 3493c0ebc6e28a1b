"""The internet for a bubblewrap sandbox, in a network of its own.

Sharing the host's network would open its loopback services, Ray's among them, and episodes would share ports.
"""

import asyncio
import os
import shutil
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from subprocess import DEVNULL, PIPE

from harness_core.outcomes import Ended, Outcome

NAME_SERVER = "10.0.2.3"


def can_connect() -> bool:
    return bool(shutil.which("slirp4netns")) and os.access("/dev/net/tun", os.R_OK | os.W_OK)


@asynccontextmanager
async def connected(pid: int) -> AsyncIterator[None]:
    """Connects this process's network to the outside, until the block ends or the worker dies."""
    ours, theirs = socket.socketpair()
    ours.setblocking(False)
    with ours, theirs, theirs.dup() as lifeline:
        process = await asyncio.create_subprocess_exec(
            *["slirp4netns", "--configure", "--mtu=65520", "--disable-host-loopback"],
            *[f"--ready-fd={theirs.fileno()}", f"--exit-fd={lifeline.fileno()}", str(pid), "tap0"],
            stdin=DEVNULL,
            stdout=DEVNULL,
            stderr=PIPE,
            pass_fds=[theirs.fileno(), lifeline.fileno()],
            env={"PATH": os.environ.get("PATH", os.defpath)},
            start_new_session=True,
        )
        theirs.close()
        lifeline.close()
        try:
            if not await asyncio.get_running_loop().sock_recv(ours, 1):
                problem = (await process.communicate())[1].decode(errors="replace").strip()
                raise Ended(Outcome.SANDBOX_ERROR, f"slirp4netns did not start: {problem}")
            yield
        finally:
            ours.close()
            await process.communicate()
