"""Starts the containers of one episode: the agent's own, and any that the task's Compose file adds."""

import asyncio
import shutil
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from shlex import quote

from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes import firewall
from harness_core.sandboxes.docker.compose_file import MAIN, Attachment, ComposeFile, Service, ServiceNetwork
from harness_core.sandboxes.docker.engine import Engine, new_name
from harness_core.sandboxes.docker.images import ContainerImage
from harness_core.sandboxes.docker.network import Firewall, joining
from harness_core.sandboxes.docker.options import (
    limit_options,
    mount_option,
    network_options,
    service_options,
)
from harness_core.sandboxes.sandbox import Environment, Mount
from harness_core.sandboxes.shell import IDLE, deadline

_POLL_SECONDS = 0.5
# Harbor keeps `main` alive with this command. We use `IDLE` instead, which survives a model's `pkill sleep`.
_SLEEP = ["sh", "-c", "sleep infinity"]


class Services:
    """Everything that it creates is removed when `stack` closes. All names start with a random prefix."""

    def __init__(
        self,
        engine: Engine,
        stack: AsyncExitStack,
        file: ComposeFile,
        images: Mapping[str, ContainerImage],
        environment: Environment,
        mounts: Sequence[Mount],
        allow_hosts: Sequence[str],
    ) -> None:
        self._engine = engine
        self._stack = stack
        self._file = file
        self._images = images
        self._environment = environment
        self._mounts = mounts
        self._allow_hosts = allow_hosts
        self._is_podman = (machine := engine.machine()) is not None and machine.kind != "docker"
        self._prefix = new_name()
        self._bound_files = Path(tempfile.gettempdir(), self._prefix)
        # For each service behind a firewall, the firewall's container, which owns the service's network.
        self._firewalls: dict[str, Firewall] = {}
        self._ready: set[str] = set()

    def name_of(self, thing: str) -> str:
        return f"{self._prefix}-{thing}"

    def network_owner(self, name: str) -> str:
        """The container that owns this service's network."""
        if other := self._file.services[name].shares_network_of:
            return self.network_owner(other)
        return self._firewalls[name].container if name in self._firewalls else self.name_of(name)

    async def start(self) -> None:
        if self._environment.compose_file:
            await self._make_shared_things(self._environment.compose_file.parent.resolve())
        if self._has_firewall:
            await self._raise_firewalls()
        for name in self._file.starting_order:
            service = self._file.services[name]
            for other, dependency in service.depends_on.items():
                if dependency.condition == "service_healthy":
                    await self._wait_until_healthy(other)
                elif dependency.condition == "service_completed_successfully":
                    await self._wait_until_done(other)
            await self._start(name, service)
        for name in self._file.services:
            await self._wait_until_healthy(name)

    @property
    def _has_firewall(self) -> bool:
        if self._environment.network:
            return firewall.EVERYTHING not in self._allow_hosts
        return self._environment.compose_file is not None  # Even an internal network leads to the host.

    async def _make_shared_things(self, folder: Path) -> None:
        """The networks, the volumes, and a copy of each bound file, so that no episode changes the task."""
        line, services = self._engine.line, self._file.services.values()
        make, undo = ["true"], [f"rm -rf {quote(str(self._bound_files))}"]
        for name in sorted({name for service in services for name in _attachments(service)}):
            network = self._file.networks.get(name, ServiceNetwork())
            options = ["--internal"] * (network.internal or not self._environment.network)
            options += [f"--subnet={each.subnet}" for each in network.ipam.config]
            make.append(line("network", "create", "--label=harnessgrid", *options, self.name_of(name)))
            undo.append(line("network", "rm", self.name_of(name)))
        volumes = [volume for service in services for volume in service.volumes if volume.source]
        for name in sorted({volume.source for volume in volumes if volume.type == "volume"}):
            make.append(line("volume", "create", "--label=harnessgrid", self.name_of(name)))
            undo.append(line("volume", "rm", self.name_of(name)))
        # If the worker is killed, all clean-ups start at once, so this one waits for the containers to go.
        running = line("ps", "--all", "--quiet", f"--filter=name={self._prefix}")
        wait = f'for _ in $(seq 60); do [ "$({running})" ] || break; sleep 1; done'
        await self._stack.enter_async_context(
            self._engine.guarded(" && ".join(make), "; ".join([wait, *undo]))
        )
        for volume in volumes:
            if volume.type == "bind":
                await asyncio.to_thread(
                    _copy, (folder / volume.source).resolve(), self._copy_of(volume.source)
                )

    def _copy_of(self, source: str) -> Path:
        assert self._environment.compose_file
        folder = self._environment.compose_file.parent.resolve()
        return self._bound_files / (folder / source).resolve().relative_to(folder)

    async def _start(self, name: str, service: Service) -> None:
        options = service_options(service)
        for volume in service.volumes:
            named = volume.source and self.name_of(volume.source)
            source = str(self._copy_of(volume.source)) if volume.type == "bind" else named
            options.append(
                mount_option(source, volume.target, writable=not volume.read_only, kind=volume.type)
            )
        if self._has_firewall and "NET_RAW" not in service.privileges:
            options.append("--cap-drop=NET_RAW")
        command = service.command or []
        if name == MAIN:
            options += limit_options(self._environment)
            options += [mount_option(str(m.source), m.target, writable=m.writable) for m in self._mounts]
            command = ["bash", "-c", IDLE] if command in ([], _SLEEP) else command
        if service.entrypoint is not None:
            options.append(f"--entrypoint={''.join(service.entrypoint[:1])}")
            command = [*service.entrypoint[1:], *command]
        if name != MAIN and service.restart != "no":
            options.append(f"--restart={service.restart}")
        container, owner = self.name_of(name), self.network_owner(name)
        if owner == container:
            network, connections = self._network_of(name, container)
        else:
            network, connections = joining(owner), []
            # Docker gives a container the host name of the network's owner. podman has to be told.
            if self._is_podman and name in self._firewalls:
                network += self._hostname_option(name)
        arguments = [*network, *options, "--", self._images[name].name, *command]
        await self._stack.enter_async_context(self._engine.container(container, arguments, connections))

    def _hostname_option(self, name: str) -> list[str]:
        # podman would give a service a random name of its own that resolves to loopback, not to its address.
        hostname = self._file.services[name].hostname or (
            self._is_podman and name in self._firewalls and name
        )
        return [f"--hostname={hostname}"] if hostname else []

    def _network_of(self, name: str, owner: str) -> tuple[list[str], list[list[str]]]:
        """The options that give `owner` this service's network, and the commands that connect any others."""
        service = self._file.services[name]
        options = [*self._hostname_option(name), *network_options(service)]
        if service.network_mode == "none" or not (
            self._environment.network or self._environment.compose_file
        ):
            return ["--network=none", *options], []
        links = [link.partition(":") for each in self._file.services.values() for link in each.links]
        names = [name, service.container_name, service.hostname, *(to for of, _, to in links if of == name)]
        connections = []
        for network, attachment in _attachments(service).items() if self._environment.compose_file else ():
            aliases = dict.fromkeys(filter(None, [*names, *attachment.aliases]))
            address = [f"--ip={attachment.ipv4_address}"] if attachment.ipv4_address else []
            connections.append((self.name_of(network), list(aliases), address))
        for network, its_names, address in connections[:1]:
            options += [f"--network={network}", *address, *(f"--network-alias={each}" for each in its_names)]
        return options, [
            ["network", "connect", *address, *(f"--alias={each}" for each in its_names), network, owner]
            for network, its_names, address in connections[1:]
        ]

    async def _raise_firewalls(self) -> None:
        """Creates every service's network and loads its rules, before any of the task's code runs.

        Each service gets a firewall, as an agent may be asked to break into it. The firewall's container
        owns the network, so the rules also outlast a service that restarts.
        """
        for name in (name for name, service in self._file.services.items() if _attachments(service)):
            wall = self._firewalls[name] = Firewall(self._engine, self.name_of(f"{name}.network"))
            await self._stack.enter_async_context(wall.running(*self._network_of(name, wall.container)))
        walls, internet = self._firewalls.values(), self._environment.network
        allowed = [address for wall in walls if len(walls) > 1 for address in await wall.addresses()]
        allowed += self._allow_hosts if internet else ()
        rules = await asyncio.to_thread(firewall.rules, allowed, internet=internet)
        for wall in walls:
            await wall.load(rules)

    async def _wait_until_healthy(self, name: str) -> None:
        """Runs the health check itself, for as long as Docker would, since podman needs systemd for that."""
        service, container = self._file.services[name], self.name_of(name)
        if name in self._ready or not self._environment.compose_file:
            return
        probe = service.healthcheck
        kind, *words = probe.test or (self._images[name].config["Healthcheck"] or {}).get("Test") or ["NONE"]
        give_up = time.monotonic() + probe.start_period + probe.retries * (probe.interval + probe.timeout)
        while True:
            if await self._is_done(name) or kind == "NONE" or probe.disable:
                break
            try:
                shell = ["/bin/sh", "-c"] if kind == "CMD-SHELL" else []
                await self._engine.call(["exec", container, *shell, *words], probe.timeout + 10)
                break
            except Ended as failure:
                if time.monotonic() > give_up:
                    reason = f"the service '{name}' did not become healthy: {failure.reason}"
                    raise Ended(Outcome.SANDBOX_ERROR, reason) from None
            await asyncio.sleep(_POLL_SECONDS)
        self._ready.add(name)

    async def _wait_until_done(self, name: str) -> None:
        async with deadline(f"the service '{name}'", self._environment.build_seconds):
            while not await self._is_done(name):
                await asyncio.sleep(_POLL_SECONDS)

    async def _is_done(self, name: str) -> bool:
        """Whether it has exited with success. Raises `Ended` if it has failed and will not be restarted."""
        state = (await self._engine.inspect("container", self.name_of(name)))["State"]
        if state["Status"] != "exited":
            return False
        if state["ExitCode"] and self._file.services[name].restart == "no":
            said = await self._engine.log_tail(self.name_of(name))
            reason = f"the service '{name}' exited with status {state['ExitCode']}: {said}"
            raise Ended(Outcome.SANDBOX_ERROR, reason)
        return not state["ExitCode"]


def _attachments(service: Service) -> dict[str, Attachment]:
    if service.network_mode not in (None, "bridge"):
        return {}
    return service.networks or {"default": Attachment()}


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.rmtree(target, ignore_errors=True)  # Something inside it may have been copied already.
        shutil.copytree(source, target, symlinks=True)
    elif source.exists():
        shutil.copy2(source, target)
    else:
        target.mkdir(exist_ok=True)  # As Compose does.
