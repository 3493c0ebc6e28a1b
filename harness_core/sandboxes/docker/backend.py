"""A container for each episode, from the task's image or Dockerfile, through the `docker` command."""

from __future__ import annotations

import asyncio
import csv
import io
import os
import shutil
import signal
import socket
import subprocess
import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from shlex import join, quote
from subprocess import DEVNULL, PIPE
from typing import Any

import orjson
from filelock import AsyncFileLock

from harness_core.cache import cache_folder
from harness_core.digests import digest
from harness_core.errors import BadInput
from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes.folders import folder_digest
from harness_core.sandboxes.sandbox import (
    DEFAULT_WORKDIR,
    STEP_SECONDS,
    Environment,
    Inspection,
    Mount,
    SandboxBackend,
)
from harness_core.sandboxes.screen.desktop import view_of
from harness_core.sandboxes.screen.xvfb import start_screen
from harness_core.sandboxes.shell import BOOTSTRAP, ShellSandbox, deadline

_DEFAULT_IMAGE = Path(__file__).with_name("default_image")
_DESKTOP_IMAGE = Path(__file__).with_name("desktop_image")
# As process 1, bash collects orphans and outlasts a model's `pkill sleep`.
_IDLE = "while :; do sleep 86400; done"
# A shell outside the worker's session makes a container, and removes it when the worker's pipe closes.
# It is a grandchild, since Ray kills the children of a worker that it stops.
_GUARD = """
trap '' PIPE; exec 3<&0
( ({make}) 2>&1 >/dev/null; echo $?; exec >/dev/null; read _ <&3; {undo}) &
exec >/dev/null; wait
"""
_MOST_PROCESSES = 16_384


class Docker(SandboxBackend):
    incidental = SandboxBackend.incidental | {"program"}

    # Any client with Docker's command line, such as podman.
    program: str = "docker"
    # For tasks that name no image. By default one with Python and ripgrep is built.
    image: str | None = None

    def check_machine(self) -> None:
        if not shutil.which(self.program):
            raise BadInput(
                f"sandbox={self.name} needs the command `{self.program}`. Install Docker Engine or Docker "
                "Desktop, or install podman and set sandbox.program=podman."
            )
        try:
            subprocess.run([self.program, "ps", "-q"], capture_output=True, text=True, timeout=60, check=True)
        except subprocess.SubprocessError as error:
            said = getattr(error, "stderr", None) or error
            raise BadInput(
                f"sandbox={self.name} needs a running Docker engine. Install or start one, until "
                f"`{self.program} ps` works. It said: {str(said).strip()}"
            ) from None

    def shortfall(self, environment: Environment) -> str | None:
        if environment.machine:
            return "its virtual machine"
        return f"{environment.cpus:g} CPUs" if environment.cpus > (os.cpu_count() or 1) else None

    @asynccontextmanager
    async def open(self, environment: Environment, mounts: Sequence[Mount] = ()) -> AsyncIterator[Container]:
        image, config = await self._image_for(environment)
        has_own_image = environment.image or environment.build_context
        workdir = (config.get("WorkingDir") or "/") if has_own_image else DEFAULT_WORKDIR
        sandbox = Container(
            self, replace(environment, workdir=environment.workdir or workdir), mounts, config
        )
        async with self.guarded(*sandbox.life([image, "bash"])):
            await sandbox.housekeep(f"mkdir -p {quote(sandbox.workdir)}")
            if environment.desktop:
                await start_screen(sandbox)
            yield sandbox

    def line(self, *arguments: str) -> str:
        return join([self.program, *arguments])

    @asynccontextmanager
    async def guarded(self, make: str, undo: str) -> AsyncIterator[None]:
        """Runs the shell line `make` now and `undo` afterwards, even if this process is killed in between."""
        # podman would hand the host's proxy variables, passwords and all, to the container.
        variables = {
            name: value
            for name, value in os.environ.items()
            if not name.lower().endswith("_proxy") or name in self.pass_env
        }
        script = _GUARD.format(make=make, undo=undo)
        guard = await asyncio.create_subprocess_exec(
            "sh", "-c", script, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=variables, start_new_session=True
        )
        assert guard.stdin and guard.stdout
        try:
            async with deadline("starting a container"):
                said = (await guard.stdout.read()).decode(errors="replace").strip()
            problem, _, status = said.rpartition("\n")
            if status != "0":
                raise Ended(Outcome.SANDBOX_ERROR, f"the container did not start: {problem[-1000:]}")
            yield
        finally:
            guard.stdin.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(guard.wait(), 60)

    async def _image_for(self, environment: Environment) -> tuple[str, dict[str, Any]]:
        """The image's name and configuration, after a pull or build if the engine lacks it."""
        if image := environment.image or (None if environment.build_context else self.image):
            obtain = ["pull", "--quiet", "--", image]
        else:
            context = environment.build_context or (_DESKTOP_IMAGE if environment.desktop else _DEFAULT_IMAGE)
            image = f"localhost/harnessgrid:{await asyncio.to_thread(folder_digest, context)}"
            obtain = ["build", "--force-rm", "--tag", image, str(context)]
        inspect = ["image", "inspect", "--format", "{{json .Config}}", "--", image]
        with suppress(Ended):
            return image, orjson.loads(await self.call(inspect)) or {}
        cache_folder().mkdir(parents=True, exist_ok=True)
        async with AsyncFileLock(cache_folder() / f"image-{digest(image)}.lock"):
            try:
                await self.call(inspect)  # Another episode may have held the lock for the same image.
            except Ended:
                await self.call(obtain, environment.build_seconds)
        return image, orjson.loads(await self.call(inspect)) or {}

    async def call(self, arguments: list[str], seconds: float = STEP_SECONDS) -> bytes:
        client = self.client(arguments, stdin=DEVNULL, stdout=PIPE)
        async with deadline(f"`{self.program} {arguments[0]}`", seconds), client as process:
            output, problem = await process.communicate()
        if process.returncode:
            said = (output + problem)[-1500:].decode(errors="replace").strip()
            raise Ended(Outcome.SANDBOX_ERROR, f"`{self.program} {join(arguments)}` failed: {said}")
        return output

    @asynccontextmanager
    async def client(
        self, arguments: list[str], stdin: int, stdout: int
    ) -> AsyncIterator[asyncio.subprocess.Process]:
        process = await asyncio.create_subprocess_exec(
            self.program, *arguments, stdin=stdin, stdout=stdout, stderr=PIPE, start_new_session=True
        )
        try:
            yield process
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
            await process.communicate()


class Container(ShellSandbox):
    def __init__(
        self, backend: Docker, environment: Environment, mounts: Sequence[Mount], image_config: dict[str, Any]
    ) -> None:
        super().__init__(environment)
        self._backend = backend
        self._mounts = mounts
        self._image_config = image_config
        self._name = f"harnessgrid-{uuid.uuid4().hex[:16]}"

    def life(self, image_and_bash: Sequence[str]) -> tuple[str, str]:
        """The shell lines that start it and remove it."""
        environment, line = self.environment, self._backend.line
        run = ["run", "--detach", "--name", self._name, "--label", "harnessgrid", "--pull=never"]
        run += ["--cpus", str(min(environment.cpus, os.cpu_count() or 1))]
        run += ["--memory", f"{environment.memory_mb}m", "--pids-limit", str(_MOST_PROCESSES)]
        run += [] if environment.network else ["--network", "none"]
        run += ["--gpus", str(environment.gpus)] if environment.gpus else []
        run += [f"--mount={mount_option(mount)}" for mount in self._mounts]
        remove = f"{line('kill', self._name)}; {line('rm', '--force', '--volumes', self._name)}"
        return line(*run, *image_and_bash, "-c", _IDLE), remove

    @asynccontextmanager
    async def start_shell(self, connection: socket.socket, user: str | None) -> AsyncIterator[None]:
        options = ["--interactive", "--workdir=/", *([f"--user={user}"] if user else [])]
        command = ["exec", *options, self._name, "bash", "--norc", "-c", BOOTSTRAP]
        async with self._backend.client(command, connection.fileno(), connection.fileno()) as process:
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
            status = await self._backend.call(["inspect", "--format", "{{.State.Status}}", self._name])
            return status.strip() == b"running"
        return False

    @asynccontextmanager
    async def inspection(self) -> AsyncIterator[Inspection]:
        config, line = self._image_config, self._backend.line
        mounts = [replace(mount, writable=False) for mount in self._mounts]
        copy = Container(self._backend, self.environment, mounts, config)
        image = f"localhost/harnessgrid-copy:{copy._name}"
        # podman 4 refuses a commit from Docker's client. An export is slower, and loses the image's settings.
        snapshot = f"{line('commit', '--pause=false', self._name, image)} || "
        snapshot += f"{line('export', self._name)} | {line('import', '-', image)}"
        settings = [f"--env={variable}" for variable in config.get("Env") or ()]
        settings += [f"--user={config.get('User') or 0}"]
        # The image's entry point has done its work already, and might undo the model's.
        start, remove = copy.life([*settings, "--entrypoint=bash", image])
        async with self._backend.guarded(f"{snapshot} && {start}", f"{remove}; {line('rmi', image)}"):
            if volumes := list(config.get("Volumes") or ()):  # A snapshot leaves them out.
                await self.copy_into(copy, volumes, [mount.target for mount in mounts])
            copy.desktop = view_of(self.desktop)
            yield Inspection(copy, "copy", note=await self.note_for_copy())


def mount_option(mount: Mount) -> str:
    fields = ["type=bind", f"source={mount.source}", f"target={mount.target}"]
    row = io.StringIO()
    csv.writer(row, lineterminator="").writerow(fields if mount.writable else [*fields, "readonly"])
    return row.getvalue()
