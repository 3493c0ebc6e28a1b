"""The benchmarks' own virtual machine: a fresh one under Docker for each episode, or one that is running."""

import asyncio
import math
import os
import shutil
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic import PositiveFloat, PositiveInt, field_validator

from harness_core.errors import BadInput
from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes import firewall
from harness_core.sandboxes.desktop_vm.client import VmClient
from harness_core.sandboxes.desktop_vm.mounts import copy_in
from harness_core.sandboxes.desktop_vm.sandbox import VmDesktop, VmSandbox
from harness_core.sandboxes.docker.engine import Engine, new_name
from harness_core.sandboxes.docker.network import Firewall, joining
from harness_core.sandboxes.docker.options import mount_option
from harness_core.sandboxes.sandbox import ROOT, STEP_SECONDS, Environment, Machine, Mount, SandboxBackend
from harness_core.sandboxes.shell import deadline
from harness_core.urls import split_http_url

KVM = Path("/dev/kvm")
_GUEST_PORTS = {"control": 5000, "chromium": 9222, "vnc": 8006, "vlc": 8080}
# A guest's writes go to a layer in Docker's storage, and warm-ups install whole applications.
FREE_GB = 20


class DesktopVm(SandboxBackend):
    incidental = SandboxBackend.incidental | {"url", "chromium_port", "vlc_port", "password", "boot_seconds"}

    # The container image in which QEMU runs.
    image: str = "happysixd/osworld-docker"
    # Whether the VM uses KVM. With `false` the CPU is emulated, which is so slow that time limits decide the
    # score, so the score is marked unofficial.
    kvm: bool = True
    # How many seconds a VM may take to show its screen.
    boot_seconds: PositiveFloat = 1800

    # The control server of a running VM to attach to, as in `http://127.0.0.1:5000`. Episodes then take turns
    # on that machine, and the score is marked unofficial. With `null`, each episode gets a fresh VM.
    url: str | None = None
    # The port of Chromium's remote debugging on an attached VM.
    chromium_port: PositiveInt = _GUEST_PORTS["chromium"]
    # The port of VLC's web interface on an attached VM.
    vlc_port: PositiveInt = _GUEST_PORTS["vlc"]
    # The `sudo` password in the VM. With `null`, it is the one that the benchmark publishes.
    password: str | None = None

    @field_validator("url")
    @classmethod
    def _plain_url(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = split_http_url(url, example := "http://127.0.0.1:5000")
        if url.rstrip("/") != f"http://{parts.hostname}:{parts.port}":
            raise ValueError(f"must look like {example}")
        return url.rstrip("/")

    def identity(self) -> dict[str, Any]:
        return super().identity() | ({"attached": True} if self.url else {})

    @property
    def most_in_use(self) -> int | None:
        return 1 if self.url else None

    def capacity(self) -> tuple[float, float] | None:
        machine = None if self.url else self._docker.machine()
        return (machine.cpus, machine.memory_mb) if machine else None

    def shortfall(self, environment: Environment) -> str | None:
        if self.url:
            return "a fresh virtual machine for each episode"
        if environment.machine is None:
            return "a machine, since it has no disk to boot"
        return None if self.kvm else "a virtual machine at full speed"

    def check_machine(self) -> None:
        firewall.allowed_networks(self.allow_hosts)
        if problems := asyncio.run(self._attached_problems(self.url) if self.url else self._host_problems()):
            raise BadInput("\n".join(problems))

    def check_disk(self, machine: Machine | None) -> None:
        if self.url:
            return
        if machine is None:
            raise BadInput("These tasks have no VM disk. Use sandbox=bubblewrap, or attach with sandbox.url.")
        if not (machine.disk and machine.disk.is_file()):
            lacking = f"there is no {machine.disk}" if machine.disk else "it is not on this machine"
            raise BadInput(f"VM disk: {lacking}. {machine.how_to_get_disk}")

    @asynccontextmanager
    async def open(self, environment: Environment, mounts: Sequence[Mount] = ()) -> AsyncIterator[VmSandbox]:
        async with self._running(environment) as (client, ports):
            password = self.password or (environment.machine.password if environment.machine else "password")
            sandbox = VmSandbox(client, environment, password, ports)
            sandbox.desktop = VmDesktop(sandbox, *await client.screen_size())
            await sandbox.desktop.check()
            if not self.url and environment.machine and environment.machine.boot_script:
                await sandbox.run(environment.machine.boot_script, seconds=STEP_SECONDS, user=ROOT)
            await sandbox.make_folder(sandbox.workdir)
            await copy_in(sandbox, mounts)
            yield sandbox

    @asynccontextmanager
    async def _running(self, environment: Environment) -> AsyncIterator[tuple[VmClient, dict[str, int]]]:
        if self.url:
            async with VmClient(self.url) as client:
                yield client, _GUEST_PORTS | {"chromium": self.chromium_port, "vlc": self.vlc_port}
            return
        docker, name = self._docker, new_name()
        async with docker.container(name, [*self._options(environment), "--", self.image]):
            ports = {
                use: int((await docker.call(["port", name, f"{port}/tcp"])).rpartition(b":")[2])
                for use, port in _GUEST_PORTS.items()
            }
            async with VmClient(f"http://127.0.0.1:{ports['control']}") as client:
                await self._wait_for_screen(client, name)
                # By now the image has set up its network, and no code of the task or the agent has run.
                if firewall.EVERYTHING not in self.allow_hosts:
                    rules = await asyncio.to_thread(firewall.rules, self.allow_hosts, has_guest=True)
                    wall = Firewall(docker, f"{name}.network")
                    async with wall.running(joining(name)):
                        await wall.load(rules)
                yield client, ports

    @property
    def _docker(self) -> Engine:
        return Engine()

    def _options(self, environment: Environment) -> list[str]:
        try:
            self.check_disk(machine := environment.machine)
        except BadInput as error:  # The disk was checked before the run, but a cluster's node may lack it.
            raise Ended(Outcome.SANDBOX_ERROR, str(error)) from None
        assert machine and machine.disk
        cpus, memory_mb = environment.expected_use
        variables = {
            "DISK_SIZE": f"{machine.disk_gb}G",
            "RAM_SIZE": f"{math.ceil(memory_mb / 1024)}G",
            "CPU_CORES": math.ceil(cpus),
        }
        return [
            "--cap-add=NET_ADMIN",
            f"--device={KVM}" if self.kvm else "--env=KVM=N",
            mount_option(str(machine.disk.resolve()), "/System.qcow2", writable=False),
            *(f"--env={key}={value}" for key, value in variables.items()),
            # None of the guest's servers asks for a password, so they are published on loopback only.
            *(f"--publish=127.0.0.1::{port}" for port in _GUEST_PORTS.values()),
        ]

    async def _wait_for_screen(self, client: VmClient, name: str) -> None:
        async with deadline("starting the VM", self.boot_seconds):
            while not await client.is_ready():
                if not await self._docker.is_running(name):
                    said = await self._docker.log_tail(name)
                    raise Ended(Outcome.SANDBOX_ERROR, f"the VM stopped while starting: {said}")
                await asyncio.sleep(1)

    async def _attached_problems(self, url: str) -> list[str]:
        async with VmClient(url) as client:
            if await client.is_ready():
                return []
        return [f"VM: {url}/screenshot does not answer. Start the VM, or correct sandbox.url."]

    async def _host_problems(self) -> list[str]:
        problems = []
        # Docker's daemon opens the device, so this user needs no access to it.
        if self.kvm and not KVM.exists():
            problems.append(
                f"KVM: there is no {KVM}. Use a Linux host with virtualisation turned on, or accept a slow, "
                "unofficial run with sandbox.kvm=false."
            )
        pull = f"Container image: run `docker pull {self.image}`."
        try:
            storage = os.fsdecode(
                await self._docker.call(["info", "--format", "{{.DockerRootDir}}"], 60)
            ).strip()
        except (Ended, OSError):
            storage = ""
        if not storage:
            engine = "Docker: no engine answers. Install or start one, until `docker ps` works for you."
            return [*problems, engine, pull, f"Disk space: each VM needs {FREE_GB} GB in Docker's storage."]
        try:
            await self._docker.inspect("image", self.image)
        except Ended:
            problems.append(pull)
        with suppress(OSError):  # The storage may lie in the engine's own VM.
            if (free := shutil.disk_usage(storage).free / 1e9) < FREE_GB:
                problems.append(
                    f"Disk space: {storage} has {free:.0f} GB free, and each VM needs {FREE_GB} GB."
                )
        return problems
