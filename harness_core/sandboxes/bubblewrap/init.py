"""Process 1 of a bubblewrap sandbox: starts a shell on each socket that it is sent, and enforces the limits.

The system's own Python runs it, so it needs the standard library alone. No process in the sandbox can signal
process 1, and when it ends, which it does when the worker's socket closes, the kernel ends them all.
"""

# Importing pathlib, queue or threading would slow each start.
# ruff: noqa: PTH123, PTH208

import _thread
import ctypes
import os
import select
import signal
import socket
import sys
import time
from _queue import SimpleQueue

_libc = ctypes.CDLL(None, use_errno=True)
_PR_SET_DUMPABLE, _PR_CAPBSET_DROP = 4, 24
_CAP_DAC_OVERRIDE, _CAP_SETPCAP, _CAP_NET_ADMIN, _CAP_SYS_ADMIN, _CAP_LEASE = 1, 8, 12, 21, 28
_CLONE_NEWNS = 0x20000
_CAPABILITY_VERSION = 0x20080522
_MS_RDONLY, _MS_REMOUNT, _MS_BIND, _MS_REC = 1, 32, 4096, 16384
_MS_NOSUID_NODEV_NOEXEC = 2 | 4 | 8
_CHECK_SECONDS = 0.2
_MOST_PROCESSES = 2000


def succeed(result: int) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def seal_kernel_files() -> None:
    """Makes /dev and /proc read-only. They are the host's, and under root `chmod -R` would change them."""
    for folder in ("/dev", "/proc"):
        for entry in os.scandir(folder):
            is_ours = entry.name.isdigit() or entry.name in ("shm", "pts")
            if not is_ours and not entry.is_symlink() and entry.stat().st_uid == 0:
                path = entry.path.encode()
                flags = (
                    _MS_REMOUNT | _MS_BIND | _MS_RDONLY | os.statvfs(path).f_flag & _MS_NOSUID_NODEV_NOEXEC
                )
                succeed(_libc.mount(path, path, None, _MS_BIND | _MS_REC, None))
                succeed(_libc.mount(None, path, None, flags, None))


def load_firewall(rules: str) -> None:
    if os.waitpid(os.posix_spawnp("nft", ["nft", rules], os.environ), 0)[1]:
        sys.exit(
            "the sandbox could not be kept out of your private network, which takes nftables in the kernel. "
            "To run without that protection, set 'sandbox.allow_hosts=[all]'."
        )


def drop_capabilities(passed_on: "list[int]", held: "list[int]") -> None:
    """Leaves the calling thread only these capabilities. Its child processes get only `passed_on`."""
    for capability in (_CAP_NET_ADMIN, _CAP_SYS_ADMIN, _CAP_LEASE, _CAP_SETPCAP):
        if capability not in passed_on:
            succeed(_libc.prctl(_PR_CAPBSET_DROP, capability, 0, 0, 0))
    inherited, own = (sum(1 << capability for capability in each) for each in (passed_on, passed_on + held))
    sets = (ctypes.c_uint32 * 6)(own, own, inherited)
    succeed(_libc.capset((ctypes.c_uint32 * 2)(_CAPABILITY_VERSION), sets))


def serve_privately(requests: "SimpleQueue[tuple[list[bytes], int]]", memory_mb: int, bootstrap: str) -> None:
    """Serves `private_view` from a thread with its own mounts, in which the given folders are replaced.

    Its shells keep one harmless capability more than the rest. The kernel lets no process trace one that has
    more, or follow its links in /proc, so there is no way round to those folders.
    """
    has_own_mounts = _libc.unshare(_CLONE_NEWNS) == 0
    drop_capabilities([_CAP_DAC_OVERRIDE, _CAP_LEASE], held=[_CAP_SYS_ADMIN])
    size = b"size=%dm" % memory_mb
    while True:
        folders, connection = requests.get()
        if has_own_mounts and not any(_libc.mount(b"tmpfs", each, b"tmpfs", 0, size) for each in folders):
            start_shell(bootstrap, connection)
        else:
            os.close(connection)


def start_shell(bootstrap: str, connection: int) -> None:
    try:
        os.posix_spawnp(
            "bash",
            ["bash", "--norc", "-c", bootstrap],
            os.environ,
            file_actions=[(os.POSIX_SPAWN_DUP2, connection, 0), (os.POSIX_SPAWN_DUP2, connection, 1)],
            setsid=True,
            setsigdef=signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP},
        )
    except OSError:  # The worker sees the socket close, and so learns that no shell started.
        return
    finally:
        os.close(connection)


def kilobytes(pid: str, file: str, fields: "tuple[bytes, ...]") -> int:
    try:
        with open(f"/proc/{pid}/{file}", "rb") as lines:
            return sum(int(line.split()[1]) for line in lines if line.startswith(fields))
    except OSError:
        return 0


def hold_limits(memory_mb: int) -> None:
    """Kills processes that exceed the limits, since an ordinary user may be unable to create a cgroup."""
    pids = [name for name in os.listdir("/proc") if name.isdigit() and name != "1"]
    if len(pids) > _MOST_PROCESSES:
        os.kill(-1, signal.SIGKILL)
        return
    used = {pid: kilobytes(pid, "status", (b"RssAnon", b"RssShmem")) for pid in pids}
    if sum(used.values()) > memory_mb * 1024:
        # Slower to read, but pages that forked processes share are counted once.
        used = {pid: kilobytes(pid, "smaps_rollup", (b"Pss_Anon", b"Pss_Shmem")) or used[pid] for pid in pids}
    while sum(used.values()) > memory_mb * 1024:
        largest = max(used, key=used.__getitem__)
        os.kill(int(largest), signal.SIGKILL)
        del used[largest]


def serve(control: socket.socket, memory_mb: int, bootstrap: str, firewall: str) -> None:
    control.set_inheritable(False)
    if firewall:
        load_firewall(firewall)
    with open("/proc/self/oom_score_adj", "w") as preference:
        preference.write("1000")
    seal_kernel_files()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    os.umask(0o022)
    private_requests: SimpleQueue[tuple[list[bytes], int]] = SimpleQueue()
    _thread.start_new_thread(serve_privately, (private_requests, memory_mb, bootstrap))
    drop_capabilities([_CAP_DAC_OVERRIDE], held=[])
    succeed(_libc.prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0))  # So that no command can trace this process.
    os.dup2(1, 2)
    control.send(b"ready")
    # `select.select` would refuse a descriptor above 1,023, which a busy worker passes on.
    requests = select.poll()
    requests.register(control, select.POLLIN)
    checked = time.monotonic()
    while True:
        try:
            if requests.poll(_CHECK_SECONDS * 1000):
                message, connections, _, _ = socket.recv_fds(control, 4096, 1)
                if not message:
                    return
                os.set_inheritable(connections[0], False)
                kind, *folders = message.split(b"\0")
                if kind == b"private":
                    private_requests.put((folders, connections[0]))
                else:
                    start_shell(bootstrap, connections[0])
            if time.monotonic() - checked >= _CHECK_SECONDS:
                checked = time.monotonic()
                hold_limits(memory_mb)
        except OSError:  # A process was gone already.
            continue


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])), int(sys.argv[2]), sys.argv[3], sys.argv[4])
