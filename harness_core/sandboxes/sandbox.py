"""The interface that every sandbox back end gives."""

from __future__ import annotations

import asyncio
import os
import platform
import posixpath
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from shlex import join, quote
from typing import Literal, Self

from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes.screen.desktop import Screen
from harness_core.sandboxes.tunnel.pipes import attach_through_pipes
from harness_core.secrets import keep_secret
from harness_core.settings import Component, UserPath

# The most that is brought from a sandbox into memory, as one file or one folder.
MOST_BYTES = 256 * 2**20
# The most that is kept of a command's output.
OUTPUT_BYTES = 2**20
# How long a step of our own may take, such as copying a folder.
STEP_SECONDS = 600
DEFAULT_WORKDIR = "/app"
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
# Users for `Sandbox.run`, where `None` is the environment's.
ROOT = "0"
IMAGE_USER = ""
# Succeeds if the sandbox has what our own steps need: a shell and some free space in /tmp.
_PROBE = "printf %65536s >/tmp/.probe && rm /tmp/.probe"

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


def architecture_name(name: str) -> str:
    """Images say amd64 and arm64 where kernels say x86_64 and aarch64."""
    return {"x86_64": "amd64", "aarch64": "arm64"}.get(name.lower(), name.lower())


HOST_ARCHITECTURE = architecture_name(platform.machine())


@dataclass(frozen=True)
class Mount:
    """A host file or folder, made visible in a sandbox."""

    source: Path
    target: str
    writable: bool = False


@dataclass(frozen=True)
class Machine:
    """A benchmark's own virtual machine."""

    # `None` if it was not found on this host.
    disk: Path | None
    how_to_get_disk: str
    # For `sudo` in the guest. The benchmarks publish theirs.
    password: str
    disk_gb: int = 64
    # Runs as root in a machine that was started for the episode, and may fail.
    boot_script: str = ""


@dataclass(frozen=True)
class TaskServer:
    """An MCP server that a task offers its agent. Its address or command holds only inside the sandbox."""

    name: str
    transport: Literal["stdio", "sse", "streamable-http"]
    url: str | None = None
    command: str | None = None
    args: tuple[str, ...] = ()
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Environment:
    """What a task asks of its sandbox. The default is a shell with Python, ripgrep and no network."""

    # The name of a container image.
    image: str | None = None
    # A folder with a Dockerfile.
    build_context: Path | None = None
    # Adds further containers, and the variables that it may refer to.
    compose_file: Path | None = None
    compose_variables: Mapping[str, str] = field(default_factory=dict)
    # The folder in which commands start. `None` is the image's own.
    workdir: str | None = None
    # The user that runs the commands. `None` is the image's own.
    user: str | None = None
    build_seconds: float = 600
    # Environment variables for every command.
    variables: Mapping[str, str] = field(default_factory=dict)
    # Whether the sandbox can reach the public internet.
    network: bool = False
    # The most CPUs that the sandbox may use. `None` sets no limit.
    cpus: float | None = 1
    # The memory limit in MB. `None` sets no limit.
    memory_mb: int | None = 1024
    gpus: int = 0
    # Whether the sandbox has a screen.
    desktop: bool = False
    machine: Machine | None = None

    @property
    def expected_use(self) -> tuple[float, int]:
        """The CPUs and megabytes to set aside for it. Without limits, it counts as a typical task."""
        return self.cpus or 1, self.memory_mb or 2048


@dataclass(frozen=True)
class Completed:
    # `None` if the command was stopped at its time limit.
    exit_code: int | None
    # Standard output and standard error together, with the middle cut out beyond a bound.
    output: str


@dataclass(frozen=True)
class Inspection:
    """Where an auditor works.

    A "copy" has the task's files in a sandbox of its own, and shares the original's network, whose
    services answer in it. Where no copy can be had, the auditor gets the real machine, "watched".
    """

    sandbox: Sandbox
    isolation: Literal["copy", "watched"]
    # Where to look for changes that the auditor made.
    folders: tuple[str, ...] = ("/",)
    unwatched: tuple[str, ...] = ()


class TooLarge(Exception):
    """A file or folder is too large to be read from the sandbox."""


class Sandbox(ABC):
    """A running sandbox. Its own failures raise `Ended(Outcome.SANDBOX_ERROR, ...)`."""

    workdir: str
    # Set by a benchmark that needs it in `prepare` or `collect`, which get the sandbox alone.
    opened_by: SandboxBackend
    # A `Desktop` if the environment asks for one. In an inspection it takes no input.
    desktop: Screen | None = None
    # The CPU architecture of its programs, such as `amd64`.
    architecture: str = HOST_ARCHITECTURE
    # How it differs from what the task asked for, as found at its start. That makes the score unofficial.
    remarks: tuple[str, ...] = ()
    # The id of the image of each of its containers.
    image_ids: tuple[str, ...] = ()
    # Set by a benchmark whose task brings MCP servers.
    mcp_servers: tuple[TaskServer, ...] = ()

    @abstractmethod
    async def run(
        self,
        command: str,
        *,
        seconds: float | None = None,
        cwd: str | None = None,
        variables: Mapping[str, str] | None = None,
        user: str | None = None,
    ) -> Completed:
        """Runs `bash -c command`. What it leaves in the background lives on until the sandbox closes.

        At the time limit, or when the call is cancelled, its whole process tree ends.
        """

    def attach(self, command: str) -> AbstractAsyncContextManager[Streams]:
        """Runs the command while the block lasts, and gives its standard output and input as streams."""
        return attach_through_pipes(self, command)

    @abstractmethod
    async def write(self, path: str, content: bytes) -> None:
        """Makes a file, and the folders above it."""

    @abstractmethod
    async def read(self, path: str) -> bytes | None:
        """A file's content, or `None` if there is no such file. Raises `TooLarge` beyond `MOST_BYTES`."""

    @abstractmethod
    def inspection(self) -> AbstractAsyncContextManager[Inspection]: ...

    async def private_view(self, *folders: str) -> Sandbox | None:
        """The same machine with its own copies of these folders, which no process here can reach.

        `None` if the back end cannot give that.
        """
        return None

    async def is_running(self) -> bool:
        """Whether its back end reports it as running, even if its files are gone. False if unknown."""
        return False

    async def is_wrecked(self) -> bool:
        """Whether it is running but unusable. Only a command that ran inside it can cause that."""
        with suppress(Ended):
            if (await self.run(_PROBE, seconds=STEP_SECONDS, cwd="/", user=ROOT)).exit_code == 0:
                return False
        return await self.is_running()

    def _absolute(self, path: str) -> str:
        return posixpath.join(self.workdir, path)

    def _preamble(self, cwd: str | None, variables: Mapping[str, str]) -> str:
        """The shell lines that enter a command's folder and export its variables."""
        # A model that has removed its working directory still gets a shell.
        enter = f"cd {quote(self._absolute(cwd))} || exit" if cwd else f"cd {quote(self.workdir)}"
        return f"{enter}\nexport {join(f'{name}={value}' for name, value in variables.items())}"


async def attributed(ended: Ended, sandbox: Sandbox | None) -> Ended:
    """Scores a sandbox that the model wrecked as no answer, since missing data would earn it another try."""
    if ended.outcome == Outcome.SANDBOX_ERROR and sandbox and await sandbox.is_wrecked():
        return Ended(Outcome.NO_ANSWER, f"its commands wrecked the sandbox: {ended.reason}")
    return ended


class SandboxBackend(Component):
    """An option of the config group `sandbox`."""

    incidental = frozenset({"name", "hidden"})

    # The host's environment variables that a task may ask for, as in `[JUDGE_KEY]`. No others enter a
    # sandbox. Values of 12 characters or more are redacted from traces and from what `shell` returns.
    pass_env: tuple[str, ...] = ()
    # The private addresses, ranges or host names that a sandbox with a network may reach, besides the public
    # internet. `[all]` turns the firewall off.
    allow_hosts: tuple[str, ...] = ()
    # Further host folders to hide under bubblewrap, which shows system folders such as /usr/share. The store,
    # the cache, the tasks and your home folder are always hidden.
    hidden: tuple[UserPath, ...] = ()

    @property
    def most_in_use(self) -> int | None:
        """The most episodes that it can serve at a time, if it has such a limit."""
        return None

    @abstractmethod
    def check_machine(self) -> None:
        """Raises `BadInput`, saying what to install, if this back end cannot run here."""

    def hiding(self, *folders: Path) -> Self:
        return self.model_copy(update={"hidden": (*self.hidden, *folders)})

    def capacity(self) -> tuple[float, float] | None:
        """The CPUs and megabytes that its sandboxes share, if they may be fewer than the host's."""
        return None

    def departures(self) -> list[str]:
        """Its settings that make any score unofficial."""
        return []

    def shortfall(self, environment: Environment) -> str | None:
        """What the task needs that this back end lacks, such as its image. It can still run unofficially."""
        return None

    def obstacle(self, environment: Environment) -> str | None:
        """A sentence on why the task cannot run here at all."""
        return "it needs Docker Compose's services. Use sandbox=docker." if environment.compose_file else None

    def proxy_variables(self) -> dict[str, str]:
        """The proxy variables that `pass_env` names. No others are passed, as they may hold passwords."""
        passed = {name: os.environ.get(name, "") for name in self.pass_env if name.lower().endswith("_proxy")}
        for value in passed.values():
            keep_secret(value)
        return {name: value for name, value in passed.items() if value}

    @abstractmethod
    def open(
        self, environment: Environment, mounts: Sequence[Mount] = ()
    ) -> AbstractAsyncContextManager[Sandbox]: ...
