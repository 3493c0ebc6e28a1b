"""A sandbox with no daemon and no image: the host's system programs over a private root in memory."""

from __future__ import annotations

import asyncio
import copy
import glob
import os
import shutil
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from shlex import join, quote
from subprocess import DEVNULL, PIPE

import psutil

from harness_core.cache import cache_folder
from harness_core.errors import BadInput
from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes import firewall
from harness_core.sandboxes.bubblewrap import slirp
from harness_core.sandboxes.bubblewrap.build import imitate_build
from harness_core.sandboxes.sandbox import SYSTEM_PATH, Environment, Inspection, Mount, SandboxBackend
from harness_core.sandboxes.screen.desktop import view_of
from harness_core.sandboxes.screen.xvfb import start_screen
from harness_core.sandboxes.shell import BOOTSTRAP, ShellSandbox

_INIT = Path(__file__).with_name("init.py")
# The host paths that a sandbox sees. /usr/local, /usr/src and most of /etc are left out as private.
_SYSTEM = """
    /bin /sbin /lib /lib32 /lib64
    /usr/bin /usr/sbin /usr/lib /usr/lib32 /usr/lib64 /usr/libexec /usr/include /usr/share
    /etc/alternatives /etc/ld.so.cache /etc/os-release /etc/mime.types /etc/protocols /etc/services
    /etc/ssl/certs /etc/ssl/openssl.cnf /etc/pki/ca-trust /etc/pki/tls/certs /etc/ca-certificates
    /etc/terminfo /etc/fonts /etc/X11 /etc/chromium.d /etc/texmf /etc/java-* /etc/ImageMagick-*
    /etc/libreoffice /etc/papersize /var/cache/fontconfig /var/lib/texmf /var/lib/ghostscript
"""
_VARIABLES = {
    "PATH": f"/usr/local/sbin:/usr/local/bin:{SYSTEM_PATH}",
    "HOME": "/root",
    "LANG": "C.UTF-8",
    # The host's Python forbids installs (PEP 668). Here they go to the sandbox's own /usr/local.
    "PIP_BREAK_SYSTEM_PACKAGES": "1",
    "UV_BREAK_SYSTEM_PACKAGES": "1",
}
_FURNISH = f"""
mkdir -p /root /home /opt /run /srv /usr/local/bin /var/log && mkdir -p -m 1777 /tmp /var/tmp
printf '%s\\n' root:x:0:0::/root:/bin/bash nobody:x:65534:65534::/:/bin/false >/etc/passwd
printf '%s\\n' root:x:0: nogroup:x:65534: >/etc/group
printf '%s\\n' '127.0.0.1 localhost sandbox' '::1 localhost' >/etc/hosts
echo nameserver {slirp.NAME_SERVER} >/etc/resolv.conf
[ -e /usr/bin/python ] || ln -s /usr/bin/python3 /usr/local/bin/python
"""


class Bubblewrap(SandboxBackend):
    def check_machine(self) -> None:
        firewall.allowed_networks(self.allow_hosts)
        if sys.platform != "linux":
            raise BadInput("sandbox=bubblewrap needs Linux. Install Docker and use sandbox=docker.")
        missing = [] if shutil.which("bwrap") else ["bubblewrap"]
        programs = {"python3": "python3", "rg": "ripgrep", "tar": "tar", "nsenter": "util-linux"}
        missing += [package for name, package in programs.items() if not shutil.which(name, path=SYSTEM_PATH)]
        if missing:
            raise BadInput(
                f"sandbox=bubblewrap needs system packages: `sudo apt install {' '.join(missing)}`, or the "
                "like. Or install Docker and use sandbox=docker."
            )
        trial = [*self._command(Environment(), ()), "true"]
        done = subprocess.run(trial, capture_output=True, text=True, env=_VARIABLES, check=False)
        if done.returncode:
            raise BadInput(
                f"bubblewrap cannot make a sandbox here: {done.stderr.strip()}. It needs version 0.7 or "
                "newer, and user namespaces, which a container or an AppArmor rule may forbid. Or use "
                "sandbox=docker."
            )

    def obstacle(self, environment: Environment) -> str | None:
        # If the task ran offline instead, the model would lose points because the host lacks nftables.
        if environment.network and slirp.can_connect() and not self._can_connect():
            return super().obstacle(environment) or (
                "it has a network, and keeping it out of your private one takes `sudo apt install nftables`, "
                "or the like. To run without that protection, set 'sandbox.allow_hosts=[all]'."
            )
        return super().obstacle(environment)

    def shortfall(self, environment: Environment) -> str | None:
        if environment.machine:
            return "its virtual machine"
        if environment.image or environment.build_context:
            return f"its image ({environment.image or 'from a Dockerfile'})"
        if environment.user not in (None, "root", "0"):
            return f"the user '{environment.user}'"
        if environment.network and not self._can_connect():
            return "a network, which takes the packages slirp4netns and nftables, and /dev/net/tun"
        return "a GPU" if environment.gpus else None

    @asynccontextmanager
    async def open(
        self, environment: Environment, mounts: Sequence[Mount] = ()
    ) -> AsyncIterator[BubblewrapSandbox]:
        environment = replace(environment, variables={**self.proxy_variables(), **environment.variables})
        async with self.start(environment, mounts) as sandbox:
            await sandbox.housekeep(f"{_FURNISH}mkdir -p {quote(sandbox.workdir)}")
            if environment.build_context:
                await imitate_build(sandbox, environment.build_context, _VARIABLES)
            if environment.desktop:
                await start_screen(sandbox)
            yield sandbox

    @asynccontextmanager
    async def start(
        self, environment: Environment, mounts: Sequence[Mount], network_of: int | None = None
    ) -> AsyncIterator[BubblewrapSandbox]:
        """A sandbox whose root holds mount points and nothing else. It may join another process's network."""
        command, rules = self._command(environment, mounts), ""
        connects = environment.network and network_of is None and self._can_connect()
        if network_of is not None:
            enter = [f"--target={network_of}", "--user", "--net", "--preserve-credentials"]
            command = [shutil.which("nsenter") or "nsenter", *enter, *command, "--share-net"]
        elif connects and firewall.EVERYTHING not in self.allow_hosts:
            rules = await asyncio.to_thread(
                firewall.rules, self.allow_hosts, name_servers=[slirp.NAME_SERVER]
            )
        control, theirs = socket.socketpair()
        control.setblocking(False)
        with control, theirs, _INIT.open("rb") as init:
            process = await asyncio.create_subprocess_exec(
                *command,
                *["python3", "-I", "-S", "-", str(theirs.fileno()), str(_memory_mb(environment))],
                *[BOOTSTRAP, rules],
                stdin=init,
                stdout=DEVNULL,
                stderr=PIPE,
                pass_fds=[theirs.fileno()],
                env=_VARIABLES,
                start_new_session=True,
            )
            theirs.close()
            try:
                if not await asyncio.get_running_loop().sock_recv(control, 16):
                    problem = (await process.communicate())[1].decode(errors="replace").strip()
                    raise Ended(Outcome.SANDBOX_ERROR, f"bubblewrap did not start: {problem}")
                async with AsyncExitStack() as network:
                    if connects:
                        await network.enter_async_context(slirp.connected(_first_process(process.pid)))
                    yield BubblewrapSandbox(self, environment, mounts, control, process.pid)
            finally:
                control.close()
                await process.communicate()

    def _can_connect(self) -> bool:
        is_guarded = firewall.EVERYTHING in self.allow_hosts or bool(shutil.which("nft", path=SYSTEM_PATH))
        return is_guarded and slirp.can_connect()

    def _command(self, environment: Environment, mounts: Sequence[Mount]) -> list[str]:
        size = ["--size", str(_memory_mb(environment) * 2**20)]
        command = [shutil.which("bwrap") or "bwrap", "--unshare-all", "--unshare-user", "--as-pid-1"]
        command += ["--die-with-parent", "--new-session", "--hostname", "sandbox", "--uid", "0", "--gid", "0"]
        # DAC_OVERRIDE lets root read its files whatever their modes. The others are only for init.py.
        command += ["--cap-drop", "ALL", "--chdir", "/"]
        for capability in ("DAC_OVERRIDE", "SYS_ADMIN", "NET_ADMIN", "SETPCAP", "LEASE"):
            command += ["--cap-add", f"CAP_{capability}"]
        command += [*size, "--tmpfs", "/", "--proc", "/proc"]
        command += ["--dev", "/dev", *size, "--tmpfs", "/dev/shm", "--remount-ro", "/dev"]
        shared = []
        for path in _system_paths():
            if path.parent in (Path("/"), Path("/usr")) and path.is_symlink():
                command += ["--symlink", str(path.readlink()), str(path)]
            else:
                command += ["--ro-bind", str(path), str(path)]
                shared.append(path)
        for folder in _covers(shared, [*_private_folders(), *self.hidden]):
            command += ["--tmpfs", str(folder), "--remount-ro", str(folder)]
        for mount in mounts:
            command += ["--bind" if mount.writable else "--ro-bind", str(mount.source), mount.target]
        return command


def _memory_mb(environment: Environment) -> int:
    """The sandbox's files are in memory too, so a task with no limit gets half of the host's memory."""
    return environment.memory_mb or psutil.virtual_memory().total // 2**21


def _first_process(bwrap: int) -> int:
    return psutil.Process(bwrap).children()[0].pid


def _system_paths() -> list[Path]:
    found = (Path(name) for pattern in _SYSTEM.split() for name in glob.glob(pattern))  # noqa: PTH207
    return [path for path in found if path.exists()]


def _private_folders() -> list[Path]:
    # The package `evaluators` holds solutions, and the working directory a user's `.env`.
    installed = Path(__file__).parents[3]
    return [installed / "evaluators", Path(sys.prefix), cache_folder(), Path.cwd(), Path.home()]


def _covers(shared: Sequence[Path], private: Sequence[Path]) -> list[Path]:
    """The paths to cover with an empty folder, because a private folder would show there."""
    folders = {folder.resolve() for folder in private if os.path.isdir(folder)}  # noqa: PTH112
    sources = {path: path.resolve() for path in shared}
    seen = {
        path / folder.relative_to(source)
        for path, source in sources.items()
        for folder in folders
        if source in folder.parents
    }
    return sorted(folder for folder in seen if seen.isdisjoint(folder.parents))


class BubblewrapSandbox(ShellSandbox):
    def __init__(
        self,
        backend: Bubblewrap,
        environment: Environment,
        mounts: Sequence[Mount],
        control: socket.socket,
        pid: int,
    ) -> None:
        super().__init__(environment)
        self._backend = backend
        self._mounts = mounts
        self._control = control
        self._pid = pid
        # The message that goes to init.py with each socket. It says which kind of shell to start.
        self._request = "shell"

    @asynccontextmanager
    async def start_shell(self, connection: socket.socket, user: str | None) -> AsyncIterator[None]:
        with suppress(OSError):  # If the sandbox is gone, the caller finds the connection closed.
            socket.send_fds(self._control, [self._request.encode()], [connection.fileno()])
        yield

    async def private_view(self, *folders: str) -> BubblewrapSandbox:
        await self.housekeep(f"mkdir -p {join(folders)}")
        view = copy.copy(self)
        view._request = "\0".join(["private", *folders])
        await view.housekeep("true")
        view._request = "private"
        await self.copy_into(view, folders, ())
        return view

    async def is_running(self) -> bool:
        try:
            self._control.recv(1)
        except OSError as error:  # Process 1 sends nothing, so a read blocks for as long as it lives.
            return isinstance(error, BlockingIOError)
        return False

    @asynccontextmanager
    async def inspection(self) -> AsyncIterator[Inspection]:
        mounts = [replace(mount, writable=False) for mount in self._mounts]
        mounted = ["/proc", "/dev", *map(str, _system_paths()), *(mount.target for mount in mounts)]
        try:
            original = _first_process(self._pid)
        except (psutil.Error, IndexError):
            raise Ended(Outcome.SANDBOX_ERROR, "the sandbox is gone") from None
        async with self._backend.start(self.environment, mounts, network_of=original) as twin:
            await self.copy_into(twin, ["/"], mounted)
            twin.desktop = view_of(self.desktop)
            yield Inspection(twin, "copy", unwatched=tuple(mounted))
