"""Keeps the build of a task's image behind the firewall."""

import asyncio
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes import firewall
from harness_core.sandboxes.docker.engine import Engine, new_name
from harness_core.sandboxes.docker.images import Builder
from harness_core.sandboxes.docker.network import Firewall

_WAY_OUT = "If you trust the task's Dockerfile, set sandbox.firewall_builds=false."
# Captures the sources, which lie between the options and the destination.
_ADD = re.compile(r"\s*(?:ONBUILD\s+)?ADD\s+(?:--[\w=:.-]+\s+)*(.*)[\s,]\S", re.IGNORECASE)
# Every URL has a colon, which a variable or an escape in a JSON list could also supply.
_MAY_BE_URL = re.compile(r"[:$]|\\u")
# The two containers share their processes, and process 1 is the firewall's. The addresses are reserved ones.
_LINK_OWNER = """
ip link add eth0 up type veth peer name build netns 1
ip address add 192.0.0.2/30 dev eth0
ip route add default via 192.0.0.1
"""
_LINK_WALL = f"""
ip address add 192.0.0.1/30 dev build
ip link set build up
nft 'insert rule {firewall.CHAIN} oifname "build" accept
    add table ip harnessgrid
    add chain ip harnessgrid sources {{ type nat hook postrouting priority 100; }}
    add rule ip harnessgrid sources iifname "build" masquerade'
"""


@asynccontextmanager
async def firewalled_builder(
    engine: Engine, allow_hosts: Sequence[str], dockerfile: Path
) -> AsyncIterator[Builder]:
    machine = await asyncio.to_thread(engine.machine)
    if not machine or machine.kind == "podman's socket":
        # podman ignores the network that Docker's client asks for, and builds in the host's own.
        raise Ended(
            Outcome.SANDBOX_ERROR,
            "this engine cannot build behind the firewall. With podman, set sandbox.program=podman. "
            + _WAY_OUT,
        )
    if dockerfile.is_file() and (line := remote_add(dockerfile.read_text("utf-8-sig", errors="replace"))):
        # Even a public URL is refused, since it could redirect to a private one.
        raise Ended(
            Outcome.SANDBOX_ERROR,
            f"the Dockerfile's `{line[:200]}` may name a URL, which the engine would fetch from outside the "
            f"firewall. Download it in a RUN line, or use COPY for a local file. {_WAY_OUT}",
        )
    wall = Firewall(engine, new_name())
    async with wall.running(["--sysctl=net.ipv4.ip_forward=1"]), AsyncExitStack() as stack:
        await wall.load(await asyncio.to_thread(firewall.rules, allow_hosts))
        if machine.kind == "podman":
            namespace = (await engine.inspect("container", wall.container))["NetworkSettings"]["SandboxKey"]
            builder, limits = Builder([f"--network=ns:{namespace}", "--cap-drop=NET_RAW"]), ""
        else:
            owner = await stack.enter_async_context(routed_through(wall))
            # BuildKit cannot join a container's network, so this takes Docker's classic builder.
            builder = Builder([f"--network=container:{owner}"], {"DOCKER_BUILDKIT": "0"})
            limits = ", and cannot use BuildKit's syntax, such as here-documents or RUN --mount"
        try:
            yield builder
        except Ended as failure:
            raise Ended(
                failure.outcome,
                f"{failure.reason}\nThe build ran behind the firewall, where it reaches no private address "
                f"outside sandbox.allow_hosts{limits}. {_WAY_OUT}",
            ) from None


def remote_add(dockerfile: str) -> str | None:
    """An ADD instruction whose source may be a URL, if there is one.

    Builders differ on where an instruction ends, so this reads one from every line, with either of the two
    characters that can continue a line.
    """
    lines = [line.rstrip() for line in dockerfile.split("\n") if line.strip()[:1] not in ("", "#")]
    for escape in "\\`":
        instruction = ""
        for line in reversed(lines):
            instruction = line[:-1] + instruction if line.endswith(escape) else line
            if (add := _ADD.match(instruction)) and _MAY_BE_URL.search(add[1]):
                return instruction.strip()
    return None


@asynccontextmanager
async def routed_through(wall: Firewall) -> AsyncIterator[str]:
    """Yields a container whose only link leads to `wall`, which forwards what its rules allow.

    Docker cannot deny a build raw sockets, whose packets would skip any rules in the build's own network.
    """
    owner = Firewall(wall.engine, new_name())
    beside = [f"--pid=container:{wall.container}", f"--label=harnessgrid.joins={wall.container}"]
    async with owner.running(["--network=none", *beside]):
        for container, script in ((owner.container, _LINK_OWNER), (wall.container, _LINK_WALL)):
            await wall.engine.call(["exec", container, "/bin/sh", "-ec", script])
        yield owner.container
