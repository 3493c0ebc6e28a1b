"""Calls to a container engine through its command, `docker` or `podman`."""

import asyncio
import os
import signal
import subprocess
import uuid
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from shlex import join
from subprocess import DEVNULL, PIPE
from typing import Any, Literal

import orjson

from harness_core.cache import cached
from harness_core.digests import digest
from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes.sandbox import STEP_SECONDS, architecture_name
from harness_core.sandboxes.shell import deadline

# A shell outside the worker's session creates a container, and removes it when the worker's pipe closes, so
# that a killed worker leaves nothing behind. It is a grandchild, since Ray kills a stopped worker's children.
_GUARD = """
trap '' PIPE; exec 3<&0
( ({make}) 2>&1 >/dev/null; echo $?; exec >/dev/null; read _ <&3; {undo}) &
exec >/dev/null; wait
"""
# What Docker's client needs of its configuration folder in order to find the engine.
_CONNECTION_FILES = ("contexts", "ca.pem", "cert.pem", "key.pem")

# "podman's socket" is Docker's client talking to podman's engine.
EngineKind = Literal["docker", "podman", "podman's socket"]


@dataclass(frozen=True)
class EngineMachine:
    """The machine on which the containers run. Under Docker Desktop that is a VM, smaller than the host."""

    cpus: int
    memory_mb: int
    architecture: str
    kind: EngineKind


@dataclass(frozen=True)
class Engine:
    program: str = "docker"
    max_processes: int | None = None

    def line(self, *arguments: str) -> str:
        return join([self.program, *arguments])

    def machine(self) -> EngineMachine | None:
        """`None` if the engine does not answer, since `plan` must work without one."""
        return _machine(self.program, tuple(sorted(os.environ.items())))

    def container(
        self, name: str, arguments: Sequence[str], before_start: Sequence[Sequence[str]] = ()
    ) -> AbstractAsyncContextManager[None]:
        """Runs a container while the block lasts. `before_start` are commands to run once it is created."""
        arguments = [*self.own_options(name), *arguments]
        steps = [["create", *arguments], *before_start, ["start", name]]
        steps = steps if before_start else [["run", "--detach", *arguments]]
        return self.guarded(" && ".join(self.line(*step) for step in steps), self.removal(name))

    def own_options(self, name: str) -> list[str]:
        """The options of all our containers. podman limits processes by default unless it is given -1."""
        processes = self.max_processes or -1
        return [f"--name={name}", "--label=harnessgrid", "--pull=never", f"--pids-limit={processes}"]

    def removal(self, container: str) -> str:
        """The shell line that removes a container.

        podman refuses while other containers share its network, in which case those are removed first.
        """
        remove = self.line("rm", "--force", "--volumes")
        sharing = self.line("ps", "--all", "--quiet", f"--filter=label=harnessgrid.joins={container}")
        at_once = f"{self.line('kill')} $others; {remove} $others; {remove} {container}"
        return (
            f"{self.line('kill', container)}; {remove} {container} || {{ others=$({sharing}); {at_once}; }}"
        )

    @asynccontextmanager
    async def guarded(self, make: str, undo: str) -> AsyncIterator[None]:
        """Runs the shell line `make` now and `undo` afterwards, even if this process is killed in between."""
        guard = await asyncio.create_subprocess_exec(
            *["sh", "-c", _GUARD.format(make=make, undo=undo)],
            stdin=PIPE,
            stdout=PIPE,
            stderr=DEVNULL,
            env=_variables_without_proxies(),
            start_new_session=True,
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

    async def call(
        self, arguments: Sequence[str], seconds: float = STEP_SECONDS, variables: Mapping[str, str] = {}
    ) -> bytes:
        """The output of one command of the client, which must succeed."""
        client = self.client(arguments, stdin=DEVNULL, stdout=PIPE, variables=variables)
        async with deadline(f"`{self.program} {arguments[0]}`", seconds), client as process:
            output, problem = await process.communicate()
        if process.returncode:
            said = (output + problem)[-1500:].decode(errors="replace").strip()
            raise Ended(Outcome.SANDBOX_ERROR, f"`{self.line(*arguments)[:200]}` failed: {said}")
        return output

    async def inspect(self, kind: str, name: str) -> dict[str, Any]:
        """What the engine knows of a `container` or an `image`."""
        found: dict[str, Any] = orjson.loads(await self.call([kind, "inspect", "--", name]))[0]
        return found

    async def is_running(self, container: str) -> bool:
        return bool((await self.inspect("container", container))["State"]["Running"])

    async def log_tail(self, container: str) -> str:
        logs = self.client(["logs", "--tail=10", container], stdin=DEVNULL, stdout=PIPE)
        async with deadline(), logs as process:
            return b"".join(await process.communicate())[-1000:].decode(errors="replace").strip()

    @asynccontextmanager
    async def client(
        self, arguments: Sequence[str], stdin: int, stdout: int, variables: Mapping[str, str] = {}
    ) -> AsyncIterator[asyncio.subprocess.Process]:
        process = await asyncio.create_subprocess_exec(
            *[self.program, *arguments],
            stdin=stdin,
            stdout=stdout,
            stderr=PIPE,
            env={**os.environ, **variables},
            start_new_session=True,
        )
        try:
            yield process
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
            await process.communicate()


def new_name() -> str:
    return f"harnessgrid-{uuid.uuid4().hex[:16]}"


@cache
def _machine(program: str, _variables: object) -> EngineMachine | None:
    """The environment's variables are part of the cache's key, because they choose the engine."""

    def ask(command: str) -> bytes:
        words = [program, command, "--format", "{{json .}}"]
        return subprocess.run(words, capture_output=True, timeout=60, check=True).stdout

    with suppress(OSError, subprocess.SubprocessError, ValueError, KeyError, TypeError):
        info = orjson.loads(ask("info"))
        kind: EngineKind
        if "host" in info:
            kind = "podman"
            cpus, memory, architecture = (info["host"][key] for key in ("cpus", "memTotal", "arch"))
        else:
            kind = "podman's socket" if b"Podman" in ask("version") else "docker"
            cpus, memory, architecture = (info[key] for key in ("NCPU", "MemTotal", "Architecture"))
        if cpus and memory:
            return EngineMachine(cpus, memory // 2**20, architecture_name(architecture), kind)
    return None


def _variables_without_proxies() -> dict[str, str]:
    """An environment in which the client cannot pass the user's proxies and their passwords to a container.

    podman reads them from the environment. Docker reads them from config.json, so it gets a cleaned copy.
    """
    variables = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    folder = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker").absolute()
    try:
        config = dict(orjson.loads((folder / "config.json").read_bytes().removeprefix(b"\xef\xbb\xbf")))
    except (OSError, ValueError, TypeError):
        return variables
    # The client ignores the case of keys.
    if "proxies" not in map(str.lower, config):
        return variables
    kept = {key: value for key, value in config.items() if key.lower() in ("currentcontext", "httpheaders")}

    def fill(copy: Path) -> None:
        copy.chmod(0o700)
        (copy / "config.json").write_bytes(orjson.dumps(kept))
        for name in _CONNECTION_FILES:
            (copy / name).symlink_to(folder / name)

    return variables | {"DOCKER_CONFIG": str(cached(f"docker-config/{digest([str(folder), kept])}", fill))}
