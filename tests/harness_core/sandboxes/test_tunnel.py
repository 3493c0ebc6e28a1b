import asyncio

import pytest

from harness_core.outcomes import Ended
from harness_core.sandboxes.bubblewrap.backend import Bubblewrap
from harness_core.sandboxes.sandbox import Environment
from harness_core.sandboxes.tunnel.ports import tunnel_to_host
from tests.support.machine import require_program
from tests.support.tunnels import check_parallel_transfers


@pytest.fixture
async def sandbox():
    require_program("bwrap")
    environment = Environment(variables={"PATH": "/first:/usr/bin"})
    async with Bubblewrap(name="bubblewrap").open(environment) as opened:
        yield opened


async def break_programs(sandbox, *names):
    await sandbox.run(f"mkdir /first; for name in {' '.join(names)}; do ln -s /bin/false /first/$name; done")


@pytest.mark.parametrize("broken", [(), ("perl",)], ids=["perl", "python"])
async def test_either_relay_carries_parallel_connections_and_leaves_no_process(sandbox, broken):
    await break_programs(sandbox, *broken)
    await check_parallel_transfers(sandbox, 5_000_000)
    wait = "while grep -qs RELAY= /proc/[0-9]*/environ; do :; done"
    assert (await sandbox.run(wait, seconds=60)).exit_code == 0


async def test_a_container_needs_no_network_and_no_mount(docker):
    async with docker.open(Environment()) as container:
        await check_parallel_transfers(container, 1_000_000)


async def test_an_image_with_neither_is_a_clear_sandbox_error(sandbox):
    await break_programs(sandbox, "perl", "python3")
    with pytest.raises(Ended, match=r"sandbox_error: .* needs perl or python3"):
        async with tunnel_to_host(sandbox, 1):
            pass


async def test_a_killed_relay_is_noticed(sandbox):
    async with tunnel_to_host(sandbox, 1) as tunnel:
        assert tunnel.is_open
        await sandbox.run("kill $(grep -lx harnessgrid /proc/[0-9]*/comm | tr -dc '0-9\\n')")
        async with asyncio.timeout(60):
            while tunnel.is_open:
                await asyncio.sleep(0.01)
