import os
import resource
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness_core.errors import BadInput
from harness_core.outcomes import Ended
from harness_core.sandboxes.bubblewrap.backend import Bubblewrap
from harness_core.sandboxes.sandbox import Completed, Environment, Mount
from tests.support.containers import AS_NOBODY, NOBODY
from tests.support.machine import lacking, require_program


@pytest.fixture
def backend():
    require_program("bwrap")
    return Bubblewrap(name="bubblewrap")


@pytest.mark.parametrize("user", ["ours", "nobody"])
async def test_the_root_is_private_and_the_system_cannot_be_changed(backend, user, open_folder, monkeypatch):
    if user == "nobody" and os.geteuid() == 0:
        for name in ("bwrap", "nsenter"):
            is_nobody = f'grep -q {NOBODY} /proc/self/uid_map && exec {shutil.which(name)} "$@"'
            become = f'exec {" ".join(AS_NOBODY)} {shutil.which(name)} "$@"'
            (open_folder / name).write_text(f"#!/bin/sh\n{is_nobody}\n{become}")
            (open_folder / name).chmod(0o755)
        monkeypatch.setenv("PATH", f"{open_folder}:{os.environ['PATH']}")
    backend.check_machine()
    async with backend.open(Environment()) as sandbox:
        done = await sandbox.run("touch /new /etc/new /usr/local/bin/new ~/new && python -V && rg -V")
        assert done.exit_code == 0
        # Each would change nothing if it were let through.
        for command in (
            "test -w /usr/bin",
            "chmod +r /dev/null",
            "chmod +r /proc/version",
            "ls /proc/1/fd/0 -L",
        ):
            assert (await sandbox.run(command)).exit_code != 0, command
        done = await sandbox.run("grep -E 'Cap(Eff|Bnd)' /proc/self/status | cut -f2 | sort -u")
        assert done.output == "0000000000000002\n"
        async with sandbox.inspection() as inspection:
            assert await inspection.sandbox.read("/etc/new") == b""
    async with backend.open(Environment()) as another:
        assert await another.read("/new") is None


async def test_private_folders_among_the_systems_are_covered(backend, monkeypatch):
    store, working = [path for path in sorted(Path("/usr/share").iterdir()) if any(path.glob("*"))][:2]
    monkeypatch.chdir(working)
    async with backend.hiding(store).open(Environment()) as sandbox, sandbox.inspection() as inspection:
        for each in (sandbox, inspection.sandbox):
            assert await each.run(f"find {store}/ {working}/ /usr/local -mindepth 1 -type f") == Completed(
                0, ""
            )


async def test_files_and_processes_are_held_to_the_tasks_memory(backend):
    async with backend.open(Environment(memory_mb=32)) as sandbox:
        hog = await sandbox.run("python3 -c 'import time; held = b\"x\" * 2**26; time.sleep(60)'")
        assert hog.exit_code == 137
        for folder in ("/tmp", "/dev/shm"):
            assert "No space left" in (await sandbox.run(f"head -c 40M /dev/zero >{folder}/big")).output


async def test_no_process_can_reach_the_private_views_folders(backend):
    async with backend.open(Environment()) as sandbox:
        await sandbox.write("/tests/b", b"earlier ")
        view = await sandbox.private_view("/tests")
        await view.run("echo hidden >/tests/a; cd /tests; sleep 600 3<a &")
        done = await sandbox.run("cat /tests/a /proc/*/{root/tests/a,cwd/a,fd/3} /proc/1/task/*/root/tests/a")
        assert "hidden" not in done.output
        await sandbox.run("echo forged >/tests/a")
        done = await view.run("cat /tests/b /tests/a; grep CapPrm /proc/self/status")
        assert done.output.split() == ["earlier", "hidden", "CapPrm:", "0000000010000002"]


async def test_pip_installs_into_the_sandbox_alone(backend):
    if not Path("/usr/bin/pip").exists():
        lacking("needs python3-pip")
    files = {
        "tiny.py": "print('installed')",
        "tiny-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1",
        "tiny-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true",
        "tiny-1.dist-info/RECORD": "",
    }
    async with backend.open(Environment(workdir="/tmp/wheel")) as sandbox:
        for name, text in files.items():
            await sandbox.write(name, text.encode())
        pack = "python3 -m zipfile -c /tmp/tiny-1-py3-none-any.whl *"
        done = await sandbox.run(f"{pack}; cd /; pip install --no-index /tmp/*.whl && python3 -m tiny")
        assert done.output.endswith("\ninstalled\n")


async def test_a_dockerfiles_variables_are_expanded_as_docker_does(backend, tmp_path):
    lines = ["ARG EARLY=1", "FROM base", "ARG EARLY", "ENV KEPT=2", "ARG KEPT"]
    lines += [r"""ENV A=${EARLY}$KEPT B=${ABSENT:-b}:$ABSENT C='$A' D="\$A" E=\$A""", "ENV F two words"]
    (tmp_path / "Dockerfile").write_text("\n".join(lines))
    async with backend.open(Environment(build_context=tmp_path)) as sandbox:
        assert (await sandbox.run("echo $A $B $C $D $E $F $EARLY")).output == "12 b: $A $A $A two words\n"


async def test_a_failed_start_is_a_sandbox_error(backend, tmp_path):
    with pytest.raises(Ended, match=r"sandbox_error: bubblewrap did not start.*missing"):
        async with backend.open(Environment(), [Mount(tmp_path / "missing", "/docs")]):
            pass


def test_without_bubblewrap_it_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(BadInput, match="apt install bubblewrap"):
        Bubblewrap(name="bubblewrap").check_machine()


async def test_a_worker_with_over_a_thousand_open_files_can_start_a_sandbox(backend):
    """`select` refuses descriptors from 1,024 on, and the sandbox inherits one from the worker."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
    with ExitStack() as files:
        for _ in range(1024):
            files.enter_context(Path(os.devnull).open())
        async with backend.open(Environment(network=True)) as sandbox:
            assert (await sandbox.run("echo hello")).output == "hello\n"
