"""Containers for each episode, from the task's image, Dockerfile or Compose file."""

import asyncio
import os
import shutil
import subprocess
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from shlex import quote

from pydantic import PositiveInt

from harness_core.errors import BadInput
from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes.docker.build import firewalled_builder
from harness_core.sandboxes.docker.compose_file import MAIN, ComposeFile, Service, read_compose
from harness_core.sandboxes.docker.container import Container
from harness_core.sandboxes.docker.engine import Engine
from harness_core.sandboxes.docker.images import ContainerImage, built, pulled
from harness_core.sandboxes.docker.services import Services
from harness_core.sandboxes.firewall import EVERYTHING, allowed_networks
from harness_core.sandboxes.sandbox import DEFAULT_WORKDIR, Environment, Mount, SandboxBackend
from harness_core.sandboxes.screen.xvfb import start_screen

_DEFAULT_IMAGE = Path(__file__).with_name("default_image")
_DESKTOP_IMAGE = Path(__file__).with_name("desktop_image")


class Docker(SandboxBackend):
    incidental = SandboxBackend.incidental | {"program", "firewall_builds"}

    # The client to run: `docker`, or another program with the same command line, such as `podman`.
    program: str = "docker"
    # The image for tasks that name none. With `null`, an image with Python and ripgrep is built, which needs
    # the network once.
    image: str | None = None
    # Whether to run images that were built for another CPU architecture. Emulation is slow, so the score is
    # marked unofficial. Without it, such episodes are missing data.
    emulate: bool = False
    # Whether to grant the privileges that a task's Compose file asks for, such as `privileged`, devices or
    # `NET_ADMIN`. The agent can then reach the host and its network.
    privileged: bool = False
    # Whether the commands in a task's Dockerfile run behind the firewall too. Under Docker that needs the
    # classic builder, so a Dockerfile with BuildKit's syntax builds only with `false`. So does one that ADDs
    # a URL.
    firewall_builds: bool = True
    # The most processes and threads in one container, so that a fork bomb cannot fail other episodes. `null`
    # sets no limit, as in Harbor.
    max_processes: PositiveInt | None = 16_384

    @property
    def _engine(self) -> Engine:
        return Engine(self.program, self.max_processes)

    def check_machine(self) -> None:
        allowed_networks(self.allow_hosts)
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

    def capacity(self) -> tuple[float, float] | None:
        machine = self._engine.machine()
        return (machine.cpus, machine.memory_mb) if machine else None

    def departures(self) -> list[str]:
        return ["sandbox.emulate may run tasks slowly, under their usual time limits"] if self.emulate else []

    def obstacle(self, environment: Environment) -> str | None:
        if not environment.compose_file or self.privileged:
            return None
        for name, service in self._compose_file(environment).services.items():
            if service.privileges:
                return (
                    f"its service '{name}' asks for {', '.join(service.privileges)}, which would open this "
                    "machine or its network to the agent. Set sandbox.privileged=true to grant that."
                )
        return None

    def shortfall(self, environment: Environment) -> str | None:
        if environment.machine:
            return "its virtual machine"
        cpus, memory_mb = self.capacity() or (os.cpu_count() or 1, float("inf"))
        if (environment.cpus or 0) > cpus:
            return f"{environment.cpus:g} CPUs (the engine has {cpus:g})"
        if (environment.memory_mb or 0) > memory_mb:
            return f"{environment.memory_mb:,} MB of memory (the engine has {memory_mb:,} MB)"
        return None

    @asynccontextmanager
    async def open(self, environment: Environment, mounts: Sequence[Mount] = ()) -> AsyncIterator[Container]:
        if obstacle := self.obstacle(environment):
            raise Ended(Outcome.SANDBOX_ERROR, obstacle)
        file, remarks = self._compose_file(environment), list[str]()
        machine = await asyncio.to_thread(self._engine.machine)
        images = {}
        for name, service in file.services.items():
            images[name] = image = await self._image(name, service, environment, remarks)
            if machine and image.architecture not in ("", machine.architecture) and not self.emulate:
                raise Ended(
                    Outcome.SANDBOX_ERROR,
                    f"the image {image.name} is for {image.architecture} and the engine runs on "
                    f"{machine.architecture}. Under emulation a task is several times slower, so its time "
                    "limit decides the score. Set sandbox.emulate=true to accept an unofficial score.",
                )
        main = file.services[MAIN]
        has_own_image = environment.image or environment.build_context or main.image or main.build
        workdir = (images[MAIN].config.get("WorkingDir") or "/") if has_own_image else DEFAULT_WORKDIR
        environment = replace(
            environment,
            workdir=environment.workdir or main.working_dir or workdir,
            cpus=min(environment.cpus, machine.cpus) if environment.cpus and machine else environment.cpus,
            variables={**self.proxy_variables(), **environment.variables},
        )
        async with AsyncExitStack() as stack:
            services = Services(self._engine, stack, file, images, environment, mounts, self.allow_hosts)
            await services.start()
            sandbox = Container(
                self._engine, services.name_of(MAIN), services.network_owner(MAIN), environment, mounts
            )
            sandbox.architecture = images[MAIN].architecture or sandbox.architecture
            sandbox.remarks = tuple(remarks)
            sandbox.image_ids = tuple(image.id for image in images.values())
            await sandbox.housekeep(f"mkdir -p {quote(sandbox.workdir)}")
            if environment.desktop:
                await start_screen(sandbox)
            yield sandbox

    def _compose_file(self, environment: Environment) -> ComposeFile:
        if not environment.compose_file:
            return ComposeFile(services={MAIN: Service()})
        return read_compose(environment.compose_file, environment.compose_variables)

    async def _image(
        self, name: str, service: Service, environment: Environment, remarks: list[str]
    ) -> ContainerImage:
        engine, seconds = self._engine, environment.build_seconds
        platform = [f"--platform={service.platform}"] if service.platform else []
        context, options = environment.build_context if name == MAIN else None, list(platform)
        dockerfile = Path("Dockerfile")
        if build := service.build:
            context, dockerfile = build.context, build.dockerfile or dockerfile
            options += [f"--target={build.target}"] if build.target else []
            options += [
                f"--build-arg={key}={value}" for key, value in build.args.items() if value is not None
            ]
        # The file is always named, since podman would prefer a Containerfile to the one that is checked.
        options += [f"--file={context / dockerfile}"] if context else []
        builder = None
        if context and self.firewall_builds and EVERYTHING not in self.allow_hosts:
            builder = firewalled_builder(engine, self.allow_hosts, context / dockerfile)
        if name == MAIN and environment.image:
            try:
                return await pulled(engine, environment.image, seconds, platform)
            except Ended as no_image:
                if not context:
                    raise
                try:
                    image = await built(engine, context, seconds, options, builder)
                except Ended as no_build:
                    raise Ended(Outcome.SANDBOX_ERROR, f"{no_image.reason}\nThen {no_build.reason}") from None
                remarks.append("the image could not be pulled, so the task's Dockerfile was built")
                return image
        if context:
            return await built(engine, context, seconds, options, builder)
        if named := service.image or self.image:
            return await pulled(engine, named, seconds, platform)
        return await built(engine, _DESKTOP_IMAGE if environment.desktop else _DEFAULT_IMAGE, seconds)
