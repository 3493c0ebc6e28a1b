"""A Docker engine for tests: rootless podman behind the real `docker` client, with no registry.

It needs podman, runc, iptables, nftables, python3, ripgrep and a `docker` client. The fixture `docker`
is the back end; subprocesses reach the same engine with `sandbox=docker sandbox.image=BASE_IMAGE`. When the
tests run as root the engine runs as nobody, so what is mounted must be open to others: see `open_folder`.
"""

import os
import re
import shutil
import signal
import subprocess
import tarfile
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from harness_core.sandboxes.docker.backend import Docker
from tests.support.machine import lacking, require_program

BASE_IMAGE = "localhost/harnessgrid-test:base"
NOBODY = 65534
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
_SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_PROGRAMS = """
    bash sh env cat chmod cp cut date dirname basename find grep head id ln ls mkdir mkfifo mktemp mv nohup
    readlink rm sed seq setsid sha256sum sleep sort stat tail tar tee timeout touch tr true wc yes python3 rg
"""


@contextmanager
def _open_folder():
    with tempfile.TemporaryDirectory(prefix="hg-", ignore_cleanup_errors=True) as name:
        Path(name).chmod(0o777)
        yield Path(name)


@pytest.fixture
def open_folder():
    """Like `tmp_path`, but the engine's user can read and write it."""
    with _open_folder() as folder:
        yield folder


@pytest.fixture(scope="session")
def docker():
    for name in ("podman", "runc", "docker"):
        require_program(name)
    with _open_folder() as folder, _engine(folder) as host, pytest.MonkeyPatch.context() as patch:
        patch.setenv("DOCKER_HOST", host)
        (folder / "config.json").write_text("{}")
        patch.setenv("DOCKER_CONFIG", str(folder))
        patch.setenv("DOCKER_BUILDKIT", "0")
        import_image(BASE_IMAGE)
        # Only podman's own client can build behind the firewall. It finds the engine by this variable.
        patch.setenv("CONTAINER_HOST", host)
        yield Docker(name="docker", image=BASE_IMAGE, firewall_builds=False)


def in_engines_network():
    """The words that run a command in the engine's own network, which has no route out."""
    if os.geteuid() != 0:
        pytest.skip("needs root, to give the engine a network of its own")
    return ["nsenter", "--net", f"--target={Path(os.environ['DOCKER_CONFIG'], 'pid').read_text()}"]


def import_image(name, programs=(), folders=()):
    """Makes an image from the host's shell tools and Python, and any further programs and folders."""
    binaries = [
        Path(shutil.which(program, path=_SYSTEM_PATH) or lacking(f"needs the system's {program}"))
        for program in (*_PROGRAMS.split(), *programs)
    ]
    ask = [shutil.which("python3", path=_SYSTEM_PATH), "-c", "import os; print(os.path.dirname(os.__file__))"]
    standard_library = Path(subprocess.check_output(ask, text=True).strip())
    files = [path for path in standard_library.rglob("*") if not re.search(r"/(config-|test/)", str(path))]
    files += [path for folder in folders for path in Path(folder).rglob("*")]
    linked = subprocess.run(
        ["ldd", *binaries, *(path for path in files if path.suffix == ".so")], capture_output=True, text=True
    )
    libraries = map(Path, re.findall(r"(/\S+) \(0x", linked.stdout))
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "root")
        for folder in ("usr/bin", "usr/sbin", "usr/lib", "usr/lib64", "etc", "root", "tmp"):
            (root / folder).mkdir(parents=True)
        (root / "tmp").chmod(0o1777)
        (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/bash\n")
        for folder in ("bin", "sbin", "lib", "lib64"):
            (root / folder).symlink_to(f"usr/{folder}")
        with tarfile.open(Path(scratch, "image.tar"), "w", format=tarfile.GNU_FORMAT) as archive:
            archive.add(root, ".", filter=lambda member: member.replace(uid=0, gid=0, deep=False))
            archive.dereference = True
            for path in {*binaries, *files, *libraries}:
                if path.is_file():
                    archive.add(path, re.sub(r"^/(bin|sbin|lib|lib64)/", r"/usr/\1/", str(path)))
        change = f"--change=ENV PATH=/usr/local/bin:{_SYSTEM_PATH}"
        subprocess.run(
            ["docker", "import", change, archive.name, name], check=True, stdout=subprocess.DEVNULL
        )


@contextmanager
def _engine(folder):
    home, address = folder / "home", folder / "engine.sock"
    home.mkdir(mode=0o700)
    command = ["podman", "--runtime=runc", "--cgroup-manager=cgroupfs", "--events-backend=none"]
    command += ["--storage-driver=overlay", "--storage-opt=ignore_chown_errors=true"]
    command += ["system", "service", "--time=0", f"unix://{address}"]
    if os.geteuid() == 0:
        os.chown(home, NOBODY, NOBODY)
        # In namespaces of its own it can reach no host, and all that it started ends with it.
        apart = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child", "sh", "-c", '"$@"; exit', "sh"]
        command = ["setpriv", "--pdeathsig=KILL", *apart, *AS_NOBODY, *command]
    variables = {"PATH": _SYSTEM_PATH, "HOME": home, "XDG_RUNTIME_DIR": home, "TMPDIR": home}
    log = folder / "engine.log"
    with log.open("w") as output:
        engine = subprocess.Popen(command, env=variables, cwd=folder, stdout=output, stderr=output)
    try:
        while not address.exists():
            if engine.poll() is not None:
                lacking(f"needs rootless podman to start: {log.read_text()}")
            time.sleep(0.02)
        (folder / "pid").write_text(str(engine.pid))
        yield f"unix://{address}"
    finally:
        engine.kill()
        engine.wait()
        if os.geteuid() != 0:
            with suppress(OSError):
                os.kill(int((home / "libpod/tmp/pause.pid").read_text()), signal.SIGKILL)
