"""The VM back end against a stand-in for the guest's control server, and a `docker` that only takes notes."""

import asyncio
import os
from dataclasses import replace

import pytest
from aiohttp import web

from harness_core.errors import BadInput
from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes.desktop_vm import backend as desktop_vm
from harness_core.sandboxes.desktop_vm import client as vm_client
from harness_core.sandboxes.desktop_vm import sandbox as vm_sandbox
from harness_core.sandboxes.desktop_vm.backend import DesktopVm
from harness_core.sandboxes.sandbox import Environment, Machine, Mount
from harness_core.sandboxes.screen.check import check_desktop
from harness_core.sandboxes.watch import Watch
from tests.support.desktops import StandInVm, screen_backend
from tests.support.endpoint import Endpoint
from tests.support.sandboxes import run_until_stopped
from tests.support.tunnels import check_parallel_transfers

WORK = Environment(desktop=True, workdir="/work", variables={"FROM_TASK": "a 'b'"})


@pytest.fixture(scope="module")
def vm():
    with StandInVm() as served:
        yield served


@pytest.fixture
async def sandbox(vm, monkeypatch):
    monkeypatch.setattr(vm_client, "RETRY_PAUSES", (0, 0, 0))
    async with DesktopVm(name="vm", url=vm.url).open(WORK) as opened:
        yield opened


async def test_a_command_gives_its_status_and_any_bytes(sandbox):
    done = await sandbox.run(
        r"""echo "$PWD $FROM_TASK $X"; cat; printf '\377é' >&2; exit 3""", variables={"X": "$y"}
    )
    assert (done.exit_code, done.output) == (3, "/work a 'b' $y\n\ufffdé")
    assert (await sandbox.run("pwd", cwd="/etc", user="0")).output == "/etc\n"


async def test_long_input_and_output(sandbox):
    done = await sandbox.run(f"#{'x' * 300_000}\nseq 1000000")
    assert done.output.startswith("1\n2\n") and done.output.endswith("\n1000000\n")
    assert len(done.output) < 1_100_000 and "left out" in done.output


async def test_a_command_outlasts_the_servers_limit(sandbox, vm, monkeypatch):
    monkeypatch.setattr(vm_sandbox, "WAIT_SECONDS", 0.1)
    monkeypatch.setattr(vm, "command_seconds", 4)
    done = await sandbox.run("sleep 4.3; echo late")
    assert (done.exit_code, done.output) == (0, "late\n")


async def test_a_lost_reply_does_not_run_a_command_twice(sandbox, vm):
    vm.replies_to_lose = 2
    assert (await sandbox.run("echo once >>count; cat count")).output == "once\n"
    assert vm.replies_to_lose == 0


async def test_a_limit_or_a_cancellation_ends_the_tree_and_no_other(sandbox):
    await sandbox.run("sleep 1001 &")
    done = await run_until_stopped(sandbox, "setsid sleep 1002 & echo begun; sleep 1003")
    assert (done.exit_code, done.output) == (None, "begun\n")
    running = asyncio.create_task(sandbox.run("touch cancel-me; sleep 1004", user="0"))
    await sandbox.run("until [ -e cancel-me ]; do sleep 0.02; done")
    running.cancel()
    await asyncio.wait([running])
    listing = r"cat /proc/[0-9]*/cmdline 2>&- | tr '\0' ' ' | grep -o 'sleep 100[0-9]'"
    settled = f'until [ "$({listing})" = "sleep 1001" ]; do sleep 0.02; done'
    assert (await sandbox.run(settled, seconds=60)).exit_code == 0


@pytest.mark.parametrize("command", ["kill -9 0", "rm -rf /tmp/.harnessgrid"])
async def test_a_command_that_wrecks_its_own_job_still_returns(sandbox, command):
    assert (await sandbox.run(command)).exit_code == 137
    assert (await sandbox.run("true")).exit_code == 0


async def test_files_travel_whole_under_any_name(sandbox, monkeypatch):
    monkeypatch.setattr(vm_sandbox, "PIECE_BYTES", 900_000)
    content = os.urandom(2**21)
    await sandbox.write("deep/$HOME ~'.bin", content)
    await sandbox.write("empty", b"")
    assert await sandbox.read("/work/deep/$HOME ~'.bin") == content
    assert [await sandbox.read(name) for name in ("empty", "absent", "deep")] == [b"", None, None]


async def test_an_auditors_change_is_found(sandbox):
    async with sandbox.inspection() as inspection:
        watch = await Watch(inspection.sandbox, inspection.folders).start()
        await inspection.sandbox.run("touch planted")
        assert list(map(str, await watch.changes())) == ["added /work/planted"]


async def test_mounts_are_copied_and_the_tunnel_works(vm, tmp_path):
    (program := tmp_path / "program").write_text("#!/bin/sh\necho mounted\n")
    program.chmod(0o755)
    async with DesktopVm(name="vm", url=vm.url).open(WORK, [Mount(program, "/opt/x/program")]) as sandbox:
        assert (await sandbox.run("/opt/x/program")).output == "mounted\n"
        await check_parallel_transfers(sandbox, 1_000_000)


@pytest.mark.parametrize(
    "reply",
    [web.Response(text="<html>"), web.Response(status=307, headers={"Location": "/v1/elsewhere"})],
    ids=["not its JSON", "a redirection"],
)
async def test_a_strange_server_is_a_sandbox_error(reply):
    with Endpoint([reply]) as server:
        async with vm_client.VmClient(server.url) as client:
            with pytest.raises(Ended) as ended:
                await client.execute("true")
    assert (ended.value.outcome, len(server.requests)) == (Outcome.SANDBOX_ERROR, 1)


@pytest.fixture
def with_disk(tmp_path):
    (disk := tmp_path / "Ubuntu.qcow2").touch()
    machine = Machine(disk, "Get it.", "password", boot_script="touch /booted")
    return Environment(desktop=True, cpus=4, memory_mb=4096, machine=machine)


async def test_each_episode_gets_a_fresh_vm_on_loopback_only(vm, fake_docker, with_disk):
    calls = fake_docker(f"port) echo 127.0.0.1:{vm.port};; image) echo '[{{}}]';;")
    async with DesktopVm(name="vm", url=vm.url).open(with_disk) as attached:
        assert await attached.read("/booted") is None
    for _ in range(2):
        async with DesktopVm(name="vm").open(with_disk) as sandbox:
            assert await sandbox.read("/booted") == b""
    first, firewall, second, _ = (call for call in calls() if call[:1] == ["run"])
    names = [call[2].removeprefix("--name=") for call in (first, second)]
    assert set(names) < {call[-1] for call in calls() if call[:1] == ["rm"]} and first != second
    assert f"--network=container:{names[0]}" in firewall
    assert [word for word in first if word.startswith(("-p", "-P", "--publish", "--network"))] == [
        f"--publish=127.0.0.1::{port}" for port in (5000, 9222, 8006, 8080)
    ]
    assert {
        f"--mount=type=bind,source={with_disk.machine.disk},target=/System.qcow2,readonly",
        *("--device=/dev/kvm", "--cap-add=NET_ADMIN", "happysixd/osworld-docker"),
        *("--env=DISK_SIZE=64G", "--env=RAM_SIZE=4G", "--env=CPU_CORES=4"),
    } <= set(first)


async def test_a_vm_that_dies_while_starting_says_why(fake_docker, with_disk, endpoint):
    port = endpoint.url.removesuffix("/v1").rpartition(":")[2]
    stopped = """container) echo '[{"State": {"Running": false}}]';;"""
    calls = fake_docker(f"port) echo 127.0.0.1:{port};; {stopped} logs) echo no room for RAM;;")
    with pytest.raises(Ended, match="no room for RAM"):
        async with DesktopVm(name="vm").open(with_disk):
            pass
    assert calls()[-1][0] == "rm"


def test_all_that_the_host_lacks_is_named_at_once(fake_docker, tmp_path, monkeypatch, with_disk):
    fake_docker(f"info) echo {tmp_path};; image) exit 1;;")
    monkeypatch.setattr(desktop_vm, "KVM", tmp_path / "kvm")
    monkeypatch.setattr(desktop_vm, "FREE_GB", 10**9)
    backend = DesktopVm(name="vm")
    with pytest.raises(BadInput, match=r"(?s)^KVM.*docker pull happysixd/osworld-docker.*Disk space"):
        backend.check_machine()
    with pytest.raises(BadInput, match=r"VM disk.*Get it"):
        check_desktop(backend, replace(with_disk, machine=replace(with_disk.machine, disk=None)))
    with pytest.raises(BadInput, match="no Tk"):
        check_desktop(screen_backend(), WORK, "echo no Tk; false")


@pytest.mark.parametrize(
    "url", ["localhost:5000", "http://localhost", "http://a:b@localhost:1", "http://a:1/b"]
)
def test_an_attached_vms_address_is_a_host_and_a_port(url):
    with pytest.raises(ValueError, match=r"must look like|no user name or password"):
        DesktopVm(name="vm", url=url)


def test_an_attached_vm_is_shared_and_unofficial(vm, with_disk):
    attached, fresh = DesktopVm(name="vm", url=vm.url), DesktopVm(name="vm")
    attached.check_machine()
    assert (attached.most_in_use, fresh.most_in_use) == (1, None)
    assert "fresh" in attached.shortfall(with_disk) and fresh.shortfall(with_disk) is None
    assert "virtual machine" in screen_backend().shortfall(with_disk)
    assert (
        attached.identity() == DesktopVm(name="vm", url="http://localhost:1").identity() != fresh.identity()
    )
