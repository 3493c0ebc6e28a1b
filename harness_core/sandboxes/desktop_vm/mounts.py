"""Mounts for a VM, which shares nothing with its host: files are copied and sockets tunnelled."""

import asyncio
import base64
import itertools
import posixpath
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from shlex import join, quote

import orjson

from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes.desktop_vm.sandbox import JOBS, VmSandbox
from harness_core.sandboxes.folders import upload
from harness_core.sandboxes.sandbox import Mount

_TUNNEL = Path(__file__).with_name("guest_tunnel.py").read_text(encoding="utf-8")
_FETCH = "for _ in {1..250}; do cat up/* 2>/dev/null && break; sleep 0.02; done; true"


class VmMounts:
    def __init__(self, sandbox: VmSandbox, mounts: Sequence[Mount]) -> None:
        self._sandbox = sandbox
        self._mounts = mounts
        self._tunnels: dict[Path, asyncio.Task[None]] = {}

    async def copy_in(self) -> None:
        for mount in self._mounts:
            if mount.writable:
                raise Ended(Outcome.SANDBOX_ERROR, f"a VM cannot write to the host's {mount.source}")
            is_folder = mount.source.is_dir()
            await self._sandbox.make_folder(mount.target if is_folder else posixpath.dirname(mount.target))
            if is_folder:
                await upload(self._sandbox, mount.source, mount.target)
            elif mount.source.is_file():
                await self._sandbox.write(mount.target, await asyncio.to_thread(mount.source.read_bytes))
                await self._sandbox.housekeep(
                    f"chmod {mount.source.stat().st_mode & 0o777:o} {quote(mount.target)}"
                )

    async def tunnel_new_sockets(self) -> None:
        """Those that are mounted themselves, or have appeared at the top of a mounted folder."""
        for mount in self._mounts:
            inside = list(mount.source.iterdir()) if mount.source.is_dir() else []
            places = {mount.source: mount.target} | {path: f"{mount.target}/{path.name}" for path in inside}
            for source, target in places.items():
                if source not in self._tunnels and source.is_socket():
                    folder = f"{JOBS}/{uuid.uuid4().hex}"
                    start = join(["setsid", "-w", "/usr/bin/python3", "-I", "-c", _TUNNEL, target, folder])
                    await self._sandbox.housekeep(
                        f"[ -d {folder} ] || {{ rm -f {quote(target)}; {start} &>/dev/null; }}"
                    )
                    self._tunnels[source] = asyncio.create_task(_Tunnel(self._sandbox, source, folder).run())

    async def close(self) -> None:
        for task in self._tunnels.values():
            task.cancel()
        await asyncio.gather(*self._tunnels.values(), return_exceptions=True)


class _Tunnel:
    """The host's end of `guest_tunnel.py`. Frames are numbered, so a repeated request does no harm."""

    def __init__(self, sandbox: VmSandbox, socket: Path, folder: str) -> None:
        self._client = sandbox.client
        self._socket = socket
        self._folder = folder
        self._sent = itertools.count()
        self._writers: dict[int, asyncio.StreamWriter] = {}

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as replies:
                fetched: list[str] = []
                while self._socket.exists():
                    script = f"cd {self._folder} || exit; rm -f {join(fetched)}; {_FETCH}"
                    status, output = await self._client.execute(script)
                    if status > 0:
                        raise Ended(Outcome.SANDBOX_ERROR, "the tunnel's folder was removed")
                    frames = [orjson.loads(line) for line in output.splitlines()] if status == 0 else []
                    fetched = [f"up/{frame:012}" for frame, _, _ in frames]
                    for _, number, content in frames:
                        await self._deliver(number, base64.b64decode(content), replies)
                self._hang_up()
        finally:
            self._hang_up()
            # Its guest end then closes every connection, so that no program waits for ever.
            with suppress(Ended):
                await self._client.execute(f"rm -rf {self._folder}")

    async def _deliver(self, number: int, content: bytes, replies: asyncio.TaskGroup) -> None:
        if number not in self._writers:
            reader, self._writers[number] = await asyncio.open_unix_connection(self._socket)
            replies.create_task(self._pass_down(number, reader))
        writer = self._writers[number]
        if not content:
            writer.close()
        elif not writer.is_closing():
            writer.write(content)

    async def _pass_down(self, number: int, reader: asyncio.StreamReader) -> None:
        while True:
            try:
                content = await reader.read(2**20)
            except OSError:
                content = b""
            frame = next(self._sent)
            line = orjson.dumps([frame, number, base64.b64encode(content).decode()])
            await self._client.upload(f"{self._folder}/down/{frame}", line)
            if not content:
                return

    def _hang_up(self) -> None:
        for writer in self._writers.values():
            writer.close()
