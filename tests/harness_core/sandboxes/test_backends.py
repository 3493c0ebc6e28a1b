"""What every back end promises, on real sandboxes."""

import asyncio
import hashlib
import json
import signal
import subprocess
import sys
import time
import uuid

import psutil
import pytest

from harness_core.sandboxes.activity import activity
from harness_core.sandboxes.bubblewrap.backend import Bubblewrap
from harness_core.sandboxes.folders import download, upload
from harness_core.sandboxes.sandbox import Completed, Environment, Mount, TooLarge
from tests.support.machine import require_program
from tests.support.sandboxes import WRECK, run_until_stopped

HOLDER = """
import asyncio, json, sys
from harness_core.sandboxes.sandbox import Environment, SandboxBackend

async def main():
    async with SandboxBackend.model_validate(json.loads(sys.argv[1])).open(Environment()) as sandbox:
        await sandbox.run(f"setsid sleep {sys.argv[2]} &")
        async with sandbox.inspection() as inspection:
            await inspection.sandbox.run(f"sleep {sys.argv[2]} &")
            print("ready", flush=True)
            await sandbox.run(f"sleep {sys.argv[2]}")

asyncio.run(main())
"""


@pytest.fixture(scope="module", params=["bubblewrap", "docker"])
def backend(request):
    if request.param == "docker":
        return request.getfixturevalue("docker")
    require_program("bwrap")
    return Bubblewrap(name="bubblewrap")


@pytest.fixture(scope="module")
async def sandbox(backend):
    backend.check_machine()
    async with backend.open(Environment(variables={"FROM_TASK": "it's $here"})) as opened:
        yield opened


def duration():
    """A length of sleep by which a test knows its own processes."""
    return f"600.{uuid.uuid4().int % 10**9}"


def sleepers(seconds):
    return [each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == ["sleep", seconds]]


async def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        await asyncio.sleep(0.05)


async def test_a_command_has_its_status_output_folder_and_variables(sandbox):
    done = await sandbox.run(
        'pwd; echo "$FROM_TASK $MINE" >&2; cat; printf "\\xff"; exit 3', variables={"MINE": "a\nb"}
    )
    assert done == Completed(3, "/app\nit's $here a\nb\n\ufffd")
    assert await sandbox.run(f"pwd # {'long ' * 100_000}", cwd="/tmp") == Completed(0, "/tmp\n")


async def test_files_pass_unchanged(sandbox):
    content = bytes(range(256)) * 8000
    await sandbox.write("new folder/it's.bin", content)
    assert await sandbox.read("/app/new folder/it's.bin") == content
    assert hashlib.sha256(content).hexdigest() in (await sandbox.run("sha256sum new*/*; : >empty")).output
    assert [await sandbox.read(name) for name in ("empty", "missing", "/dev/zero")] == [b"", None, None]


async def test_a_background_process_lives_on_and_can_keep_printing(sandbox):
    await sandbox.run("(until [ -e go ]; do echo; sleep 0.02; done; seq 100000 && touch printed) &")
    done = await sandbox.run("touch go; until [ -e printed ]; do sleep 0.02; done", seconds=60)
    assert done == Completed(0, "")


async def test_a_time_limit_ends_the_command_alone(sandbox):
    service, doomed = duration(), duration()
    await sandbox.run(f"sleep {service} &")
    done = await run_until_stopped(sandbox, f"echo started; sleep {doomed}")
    assert done == Completed(None, "started\n")
    await until(lambda: not sleepers(doomed) and sleepers(service))


async def test_cancelling_ends_the_whole_tree(sandbox):
    seconds = duration()
    command = f"(setsid sleep {seconds} &); (env -i sleep {seconds} &); env -i setsid sleep {seconds} & wait"
    running = asyncio.create_task(sandbox.run(command))
    await until(lambda: len(sleepers(seconds)) == 3)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    await until(lambda: not sleepers(seconds))


async def test_a_flood_of_output_keeps_its_ends(sandbox):
    done = await sandbox.run("echo first; yes | head -c 20000000; echo last")
    assert done.output.startswith("first\n") and done.output.endswith("last\n")
    assert "left out" in done.output and len(done.output) < 1_100_000


async def test_the_sandbox_outlasts_a_careless_command_and_knows_a_fatal_one(backend):
    async with backend.open(Environment()) as sandbox:
        assert (await sandbox.run("rm -rf /app; kill -9 -1; kill -9 1 $$")).exit_code == 137
        assert (await sandbox.run("echo alive")).output.endswith("alive\n")
        assert not await sandbox.is_wrecked()
        await sandbox.run(WRECK)
        assert await sandbox.is_wrecked()
    assert not await sandbox.is_running()


async def test_nothing_of_the_host_is_seen(backend, monkeypatch, tmp_path):
    for name in ("PROVIDER_API_KEY", "https_proxy"):
        monkeypatch.setenv(name, "made-up-value")
    (tmp_path / "answers").write_text("42")
    async with backend.open(Environment()) as sandbox:
        done = await sandbox.run(
            f"env; cat /proc/*/environ; ls {tmp_path}/answers {__file__} {sys.executable}"
        )
        assert "made-up-value" not in done.output
        assert done.output.count("No such file") == 3
        done = await sandbox.run("python3 -c 'import socket; print(socket.if_nameindex())'; ls -A ~")
        assert done.output == "[(1, 'lo')]\n"


async def test_an_inspection_is_a_copy_and_mounts_keep_their_modes(backend, open_folder):
    (open_folder / "a.txt").write_text("text")
    mounts = [Mount(open_folder, "/docs"), Mount(open_folder, "/out", writable=True)]
    async with backend.open(Environment(variables={"A": "b"}), mounts) as sandbox:
        seconds = duration()
        done = await sandbox.run(f"touch /docs/no /out/yes; echo old >f; chmod 0 f; sleep {seconds} &")
        assert done.output.count("Read-only") == 1
        async with sandbox.inspection() as inspection:
            done = await inspection.sandbox.run("cat f /docs/a.txt; echo $A; echo new >f; touch g /out/no")
            assert done.output.startswith("old\ntextb\n") and "Read-only" in done.output
            assert inspection.isolation == "copy"
            await inspection.sandbox.run("echo 192.0.2.9 planted >>/etc/hosts")
        assert b"planted" not in await sandbox.read("/etc/hosts")
        assert (await sandbox.run("cat f; ls . /out")).output.split() == [
            "old",
            ".:",
            "f",
            "/out:",
            "a.txt",
            "yes",
        ]
    await until(lambda: not sleepers(seconds))


async def test_a_copy_reaches_a_daemon_that_changed_its_title_and_environment(sandbox):
    daemon = "env -i setsid bash -c 'exec -a \"daemon: worker\" /usr/bin/python3 -m http.server 8123' &"
    await sandbox.run(f"{daemon} until : </dev/tcp/127.0.0.1/8123; do sleep 0.05; done", seconds=60)
    running = await activity(sandbox)
    assert running.processes["daemon: worker -m http.server 8123"] == 1 and running.tcp_ports == {8123}
    assert not any("read -r" in title or "86400" in title for title in running.processes)
    async with sandbox.inspection() as inspection:
        assert (await inspection.sandbox.run(": </dev/tcp/127.0.0.1/8123")).exit_code == 0
        await inspection.sandbox.run("kill -9 -1")
    assert (await activity(sandbox)).tcp_ports == {8123}


async def test_folders_go_in_and_only_plain_files_come_out(sandbox, tmp_path):
    (tmp_path / "in/deep").mkdir(parents=True)
    (tmp_path / "in/deep/é.txt").write_text("text")
    (tmp_path / "private").write_text("private")
    await upload(sandbox, tmp_path / "in", "/data/set")
    await sandbox.run(
        f"ln -s {tmp_path}/private link; ln deep/* twin; mkfifo pipe; seq 9999 >z", cwd="/data/set"
    )
    names = await download(sandbox, "/data/set", tmp_path / "out", exclude=("z",))
    assert sorted(names) == ["deep/é.txt", "twin"]
    assert [(tmp_path / "out" / name).read_text() for name in names] == ["text", "text"]
    assert len(list((tmp_path / "out").rglob("*"))) == 3
    with pytest.raises(TooLarge):
        await download(sandbox, "/data/set/z", tmp_path / "out", most_bytes=20_000)


@pytest.mark.parametrize(
    ("backend", "with_children"),
    [("bubblewrap", False), ("bubblewrap", True), ("docker", True)],
    indirect=["backend"],
)
async def test_everything_ends_with_a_killed_worker(backend, with_children):
    """Ray kills a worker's children with it. That is the harder case for a container's guard."""

    def engine_holds():
        if backend.name != "docker":
            return set()
        # Podman fails to list images while it is removing one, so a failed listing is tried again.
        listing = "docker ps -aq && for try in 1 2 3 4 5; do docker images -q && exit; sleep 1; done; exit 1"
        return set(subprocess.check_output(listing, shell=True).split())

    seconds, before = duration(), engine_holds()
    record = json.dumps(backend.record())
    with subprocess.Popen([sys.executable, "-c", HOLDER, record, seconds], stdout=subprocess.PIPE) as worker:
        try:
            assert worker.stdout.readline() == b"ready\n"
            await until(lambda: len(sleepers(seconds)) == 3)
        finally:
            worker.send_signal(signal.SIGSTOP)
            for child in psutil.Process(worker.pid).children() * with_children:
                child.kill()
            worker.kill()
    await until(lambda: not sleepers(seconds) and engine_holds() <= before)
