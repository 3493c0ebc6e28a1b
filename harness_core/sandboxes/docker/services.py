"""Starts the containers of one episode: the agent's own, and any that the task's Compose file adds."""

import asyncio
import os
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
from harness_core.sandboxes.docker.container import limit_options, mount_option, new_name, own_options
from harness_core.sandboxes.docker.engine import Engine
from harness_core.sandboxes.docker.images import ContainerImage
from harness_core.sandboxes.docker.network import firewall_image, joining, raise_firewall
from harness_core.sandboxes.sandbox import Environment, Mount
from harness_core.sandboxes.shell import IDLE, deadline

_POLL_SECONDS = 0.5
# Harbor's way to keep `main` alive. A model's `pkill sleep` would end the container, so ours takes its place.
_SLEEP = ["sh", "-c", "sleep infinity"]


class Services:
    """All that it makes is removed when `stack` closes. Names start with one that is new for each episode."""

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
        self._prefix = new_name()
        self._bound_files = Path(tempfile.gettempdir(), self._prefix)
        # The containers that have a network of their own, which others may share.
        self._network_owners: list[str] = []
        self._ready: set[str] = set()

    def name_of(self, thing: str) -> str:
        return f"{self._prefix}-{thing}"

    async def start(self) -> None:
        if self._environment.compose_file:
            await self._make_shared_things(self._environment.compose_file.parent.resolve())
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
        if self._has_firewall:
            await self._raise_firewalls()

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
        # After a worker was killed, this runs at the same time as the removal of the containers.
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
        container, restarts = self.name_of(name), name != MAIN and service.restart != "no"
        options = _process_options(service)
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
        options += [f"--restart={service.restart}"] * restarts
        what = [*options, "--", self._images[name].name, *command]

        if other := service.shares_network_of:
            await self._run(container, [*joining(self.name_of(other)), *what])
        elif restarts:
            # A container that restarts gets a new network, without the firewall. So an idle one holds it.
            holder, image = self.name_of(f"{name}-network"), await firewall_image(self._engine)
            await self._run_with_network(
                holder, name, ["--interactive", image.name, "/bin/sh", "-c", "read _"]
            )
            await self._run(container, [*joining(holder), *what])
        else:
            await self._run_with_network(container, name, what)

    async def _run_with_network(self, container: str, name: str, what: list[str]) -> None:
        service = self._file.services[name]
        options = [f"--hostname={service.hostname}"] if service.hostname else []
        options += [f"--add-host={line}" for line in service.extra_hosts]
        options += [f"--dns={server}" for server in service.dns]
        options += [f"--dns-search={domain}" for domain in service.dns_search]
        options += [f"--sysctl={key}={value}" for key, value in service.sysctls.items()]
        if service.network_mode == "none" or not (
            self._environment.network or self._environment.compose_file
        ):
            await self._run(container, ["--network=none", *options, *what])
            return
        links = [link.partition(":") for each in self._file.services.values() for link in each.links]
        names = [name, service.container_name, service.hostname, *(to for of, _, to in links if of == name)]
        connections = []
        for network, attachment in _attachments(service).items() if self._environment.compose_file else ():
            aliases = dict.fromkeys(filter(None, [*names, *attachment.aliases]))
            address = [f"--ip={attachment.ipv4_address}"] if attachment.ipv4_address else []
            connections.append((self.name_of(network), list(aliases), address))
        for network, its_names, address in connections[:1]:
            options += [f"--network={network}", *address, *(f"--network-alias={each}" for each in its_names)]
        further = [
            ["network", "connect", *address, *(f"--alias={each}" for each in its_names), network, container]
            for network, its_names, address in connections[1:]
        ]
        await self._run(container, [*options, *what], further)
        self._network_owners.append(container)

    async def _run(
        self, container: str, arguments: list[str], before_start: Sequence[list[str]] = ()
    ) -> None:
        arguments = [*own_options(self._engine, container), *arguments]
        steps = [["create", *arguments], *before_start, ["start", container]]
        steps = steps if before_start else [["run", "--detach", *arguments]]
        make = " && ".join(self._engine.line(*step) for step in steps)
        await self._stack.enter_async_context(self._engine.guarded(make, self._engine.removal(container)))

    async def _raise_firewalls(self) -> None:
        """Each service gets one, since an agent may be asked to break into it."""
        running, addresses = self._network_owners, []
        if len(running) > 1:
            found = {name: await self._engine.inspect("container", name) for name in running}
            running = [name for name in running if found[name]["State"]["Running"]]
            networks = [
                each for name in running for each in found[name]["NetworkSettings"]["Networks"].values()
            ]
            addresses = [
                each[key] for each in networks for key in ("IPAddress", "GlobalIPv6Address") if each[key]
            ]
        internet = self._environment.network
        allowed = [*addresses, *(self._allow_hosts if internet else ())]
        for container in running:
            rules = await asyncio.to_thread(firewall.rules, allowed, internet=internet)
            await raise_firewall(self._engine, container, rules)

    async def _wait_until_healthy(self, name: str) -> None:
        """Runs the check itself, since podman runs none without systemd. Docker would give up no later."""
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
            said = await self._engine.last_words(self.name_of(name))
            reason = f"the service '{name}' exited with status {state['ExitCode']}: {said}"
            raise Ended(Outcome.SANDBOX_ERROR, reason)
        return not state["ExitCode"]


def _attachments(service: Service) -> dict[str, Attachment]:
    if service.network_mode not in (None, "bridge"):
        return {}
    return service.networks or {"default": Attachment()}


def _process_options(service: Service) -> list[str]:
    limits = service.deploy.resources.limits
    valued = {
        "workdir": service.working_dir,
        "user": service.user,
        "platform": service.platform,
        "shm-size": service.shm_size,
        "cpus": service.cpus or limits.cpus,
        "memory": service.mem_limit or limits.memory,
    }
    switches = {
        "init": service.init,
        "tty": service.tty,
        "interactive": service.stdin_open,
        "read-only": service.read_only,
        "privileged": service.privileged,
    }
    repeated = {
        "tmpfs": service.tmpfs,
        "cap-add": service.cap_add,
        "cap-drop": service.cap_drop,
        "device": service.devices,
        "security-opt": service.security_opt,
        "ulimit": [
            f"{name}={limit}" if isinstance(limit, str) else f"{name}={limit.get('soft')}:{limit.get('hard')}"
            for name, limit in service.ulimits.items()
        ],
        # The client looks up a bare name, which keeps a key of the host's off the command line.
        "env": [
            name
            if os.environ.get(name) == value and not name.lower().endswith("_proxy")
            else f"{name}={value}"
            for name, value in service.environment.items()
        ],
    }
    return [
        *(f"--{option}={value}" for option, value in valued.items() if value),
        *(f"--{option}" for option, is_on in switches.items() if is_on),
        *(f"--{option}={value}" for option, values in repeated.items() for value in values),
    ]


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.rmtree(target, ignore_errors=True)  # Something inside it may have been copied already.
        shutil.copytree(source, target, symlinks=True)
    elif source.exists():
        shutil.copy2(source, target)
    else:
        target.mkdir(exist_ok=True)  # As Compose does.
