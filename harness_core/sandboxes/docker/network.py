"""Loads the firewall's rules into a container's network, from a short-lived container beside it."""

import asyncio
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import uuid
from pathlib import Path

from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes import firewall
from harness_core.sandboxes.docker.engine import Engine
from harness_core.sandboxes.docker.images import ContainerImage, built, obtained
from harness_core.sandboxes.sandbox import HOST_ARCHITECTURE, STEP_SECONDS, SYSTEM_PATH

_RECIPE = Path(__file__).with_name("firewall_image")
_IMPORTED = "localhost/harnessgrid-firewall:1"
# The name servers are often private, so look-ups are let through. Docker's built-in server, at a loopback
# address, forwards from inside this network to servers that it does not name.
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


async def raise_firewall(engine: Engine, container: str, rules: str) -> None:
    name = f"harnessgrid-firewall-{uuid.uuid4().hex[:16]}"
    run = ["run", "--detach", f"--name={name}", "--label=harnessgrid", "--pull=never", "--cap-add=NET_ADMIN"]
    script = f'nft "$1" || exit{_ALLOW_LOOKUPS}'
    try:
        image = await firewall_image(engine)
        load = engine.line(*run, *joining(container), image.name, "/bin/sh", "-c", script, "sh", rules)
        # Docker's client can wait for ever on an attached container of podman's, so it is detached.
        load += f""" && [ "$({engine.line("wait", name)})" = 0 ] """
        load += f"|| {{ {engine.line('logs', name)} >&2; false; }}"
        async with engine.guarded(load, engine.line("rm", "--force", name)):
            pass
    except Ended as failure:
        raise Ended(
            Outcome.SANDBOX_ERROR,
            "the sandbox could not be kept out of your private network, which takes nftables in the engine's "
            f"kernel. To run without that protection, set 'sandbox.allow_hosts=[all]'. "
            f"Cause: {failure.reason}",
        ) from None


async def firewall_image(engine: Engine) -> ContainerImage:
    """An image with `sh` and `nft`. It is made of the host's own where they fit, which needs no registry."""
    nft = shutil.which("nft", path=SYSTEM_PATH) if sys.platform == "linux" else None
    machine = await asyncio.to_thread(engine.machine)
    if not (nft and machine and machine.architecture == HOST_ARCHITECTURE):
        return await built(engine, _RECIPE, STEP_SECONDS)

    async def import_programs() -> None:
        with tempfile.NamedTemporaryFile(suffix=".tar") as archive:
            await asyncio.to_thread(_pack, {"bin/nft": nft, "bin/sh": "/bin/sh"}, archive.name)
            await engine.call(["import", "--change=ENV PATH=/bin", archive.name, _IMPORTED])

    return await obtained(engine, _IMPORTED, import_programs)


def _pack(programs: dict[str, str], path: str) -> None:
    linked = subprocess.run(["ldd", *programs.values()], capture_output=True, text=True, check=False).stdout
    libraries = {library.lstrip("/"): library for library in re.findall(r"(/\S+) \(0x", linked)}
    with tarfile.open(path, "w", dereference=True) as archive:
        for name, source in (programs | libraries).items():
            archive.add(source, name)
