"""The container in which an agent works, and the copy of it that an auditor gets."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from harness_core.outcomes import Ended
from harness_core.sandboxes.docker.engine import Engine, new_name
from harness_core.sandboxes.docker.network import joining
from harness_core.sandboxes.docker.options import limit_options, mount_option
from harness_core.sandboxes.sandbox import Environment, Inspection, Mount
from harness_core.sandboxes.screen.desktop import view_of
from harness_core.sandboxes.shell import BOOTSTRAP, IDLE, ShellSandbox

# Containers with one network share these files too, and `docker inspect` says where the engine keeps them.
_NETWORK_FILES = {
    "HostsPath": "/etc/hosts",
    "ResolvConfPath": "/etc/resolv.conf",
    "HostnamePath": "/etc/hostname",
}


class Container(ShellSandbox):
    def __init__(
        self, engine: Engine, name: str, network_owner: str, environment: Environment, mounts: Sequence[Mount]
    ) -> None:
        """`network_owner` is the container whose network this one uses, which may be itself."""
        super().__init__(environment)
        self._engine = engine
        self._name = name
        self._network_owner = network_owner
        self._mounts = mounts

    @asynccontextmanager
    async def start_shell(self, connection: socket.socket, user: str | None) -> AsyncIterator[None]:
        options = ["--interactive", "--workdir=/", *([f"--user={user}"] if user else [])]
        command = ["exec", *options, self._name, "bash", "--norc", "-c", BOOTSTRAP]
        async with self._engine.client(command, connection.fileno(), connection.fileno()) as process:
            try:
                yield
            except Ended as ended:
                said = b""
                assert process.stderr
                with suppress(TimeoutError):
                    said = await asyncio.wait_for(process.stderr.read(1000), 0.2)
                raise Ended(
                    ended.outcome, f"{ended.reason} {said.decode(errors='replace')}".strip()
                ) from None

    async def is_running(self) -> bool:
        with suppress(Ended):
            return await self._engine.is_running(self._name)
        return False

    @asynccontextmanager
    async def inspection(self) -> AsyncIterator[Inspection]:
        engine, name = self._engine, new_name()
        original = await engine.inspect("container", self._name)
        image = f"localhost/harnessgrid-copy:{name}"
        # podman 4 refuses a commit from Docker's client. An export is slower, and loses the image's settings.
        snapshot = f"{engine.line('commit', self._name, image)} || "
        snapshot += f"{engine.line('export', self._name)} | {engine.line('import', '-', image)}"
        settings = dict(variable.partition("=")[::2] for variable in original["Config"].get("Env") or ())
        variables = {key: value for key, value in settings.items() if key.isidentifier()}
        environment = replace(self.environment, variables=variables | dict(self.environment.variables))
        mounts = [replace(mount, writable=False) for mount in self._mounts]

        run = ["run", "--detach", *engine.own_options(name), *limit_options(environment)]
        run += joining(self._network_owner)
        run += ["--cap-drop=NET_RAW", f"--user={original['Config'].get('User') or 0}"]
        run += [f"--env=PATH={settings['PATH']}"] if "PATH" in settings else []
        run += [mount_option(str(mount.source), mount.target, writable=False) for mount in mounts]
        run += [
            mount_option(original[key], target, writable=False)
            for key, target in _NETWORK_FILES.items()
            if original.get(key)
        ]
        # The image's entry point is skipped: it ran in the original, and might now undo the model's work.
        start = engine.line(*run, "--entrypoint=bash", image, "-c", IDLE)
        async with engine.guarded(
            f"{snapshot} && {start}", f"{engine.removal(name)}; {engine.line('rmi', image)}"
        ):
            copy = Container(engine, name, self._network_owner, environment, mounts)
            ours = [mount.target for mount in mounts]
            # A snapshot leaves out whatever is mounted.
            mounted = {each["Destination"] for each in original.get("Mounts") or ()}
            mounted |= {*(original["HostConfig"].get("Tmpfs") or ()), "/dev/shm"}
            await self.copy_into(copy, sorted(mounted - {*ours, *_NETWORK_FILES.values()}), ours)
            copy.desktop = view_of(self.desktop)
            yield Inspection(copy, "copy", unwatched=("/proc", "/sys", "/dev", *ours))
