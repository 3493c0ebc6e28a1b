"""Puts containers behind the firewall, by way of an idle container that holds the rules."""

import asyncio
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes import firewall
from harness_core.sandboxes.docker.engine import Engine
from harness_core.sandboxes.docker.images import ContainerImage, built, obtained
from harness_core.sandboxes.sandbox import HOST_ARCHITECTURE, STEP_SECONDS, SYSTEM_PATH

_RECIPE = Path(__file__).with_name("firewall_image")
_PROGRAMS = ("sh", "nft", "ip")
_IMPORTED = "localhost/harnessgrid-firewall:2"
# Name servers often have private addresses, so look-ups are let through to them. Docker's built-in server, at
# a loopback address, forwards from inside this network to servers that we cannot know, so it opens port 53.
_ALLOW_LOOKUPS = f"""
while read -r key server _; do
    [ "$key" = nameserver ] || continue
    case $server in 127.*) to= ;; *:*) to="ip6 daddr ${{server%%%*}}" ;; *) to="ip daddr $server" ;; esac
    nft "insert rule {firewall.CHAIN} $to udp dport 53 accept
        insert rule {firewall.CHAIN} $to tcp dport 53 accept" || exit
done </etc/resolv.conf
"""


def joining(container: str) -> list[str]:
    """The options with which a new container shares this one's network."""
    return [f"--network=container:{container}", f"--label=harnessgrid.joins={container}"]


@dataclass(frozen=True)
class Firewall:
    """An idle container that may change its network's rules. Those that share its network may not."""

    engine: Engine
    container: str

    @asynccontextmanager
    async def running(
        self, options: Sequence[str] = (), before_start: Sequence[Sequence[str]] = ()
    ) -> AsyncIterator[None]:
        with _explained():
            image = await _firewall_image(self.engine)
        idle = ["--cap-add=NET_ADMIN", "--interactive", image.name, "/bin/sh", "-c", "read _"]
        async with self.engine.container(self.container, [*options, *idle], before_start):
            yield

    async def load(self, rules: str) -> None:
        script = f'nft "$1" || exit{_ALLOW_LOOKUPS}'
        with _explained():
            await self.engine.call(["exec", self.container, "/bin/sh", "-c", script, "sh", rules])

    async def addresses(self) -> list[str]:
        networks = (await self.engine.inspect("container", self.container))["NetworkSettings"]["Networks"]
        keys = "IPAddress", "GlobalIPv6Address"
        return [each[key] for each in networks.values() for key in keys if each[key]]


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except Ended as failure:
        raise Ended(
            Outcome.SANDBOX_ERROR,
            "the sandbox could not be kept out of your private network, which needs nftables in the engine's "
            f"kernel. To run without that protection, set 'sandbox.allow_hosts=[all]'. "
            f"Cause: {failure.reason}",
        ) from None


async def _firewall_image(engine: Engine) -> ContainerImage:
    """An image with `sh`, `nft` and `ip`, made from the host's programs if possible, to need no registry."""
    programs = {f"bin/{name}": path for name in _PROGRAMS if (path := shutil.which(name, path=SYSTEM_PATH))}
    has_programs = sys.platform == "linux" and len(programs) == len(_PROGRAMS)
    machine = await asyncio.to_thread(engine.machine)
    if not (has_programs and machine and machine.architecture == HOST_ARCHITECTURE):
        return await built(engine, _RECIPE, STEP_SECONDS)

    async def import_programs() -> None:
        with tempfile.NamedTemporaryFile(suffix=".tar") as archive:
            await asyncio.to_thread(_pack, programs, archive.name)
            await engine.call(["import", "--change=ENV PATH=/bin", archive.name, _IMPORTED])

    return await obtained(engine, _IMPORTED, import_programs)


def _pack(programs: dict[str, str], path: str) -> None:
    linked = subprocess.run(["ldd", *programs.values()], capture_output=True, text=True, check=False).stdout
    libraries = {library.lstrip("/"): library for library in re.findall(r"(/\S+) \(0x", linked)}
    with tarfile.open(path, "w", dereference=True) as archive:
        for name, source in (programs | libraries).items():
            archive.add(source, name)
