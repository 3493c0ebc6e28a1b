"""Process 1 of a bubblewrap sandbox: starts a shell on each socket that it is sent, and holds the limits.

The system's own Python runs it, so it needs the standard library alone. No process in the sandbox can signal
process 1, and when it ends, which it does when the worker's socket closes, the kernel ends them all.
"""

# Importing pathlib would slow each start.
# ruff: noqa: PTH123, PTH208

import ctypes
import os
import select
import signal
import socket
import sys
import time

_libc = ctypes.CDLL(None, use_errno=True)
_PR_SET_DUMPABLE, _PR_CAPBSET_DROP = 4, 24
_CAP_DAC_OVERRIDE, _CAP_SETPCAP, _CAP_SYS_ADMIN = 1, 8, 21
_CAPABILITY_VERSION = 0x20080522
_MS_RDONLY, _MS_REMOUNT, _MS_BIND, _MS_REC = 1, 32, 4096, 16384
_MS_NOSUID_NODEV_NOEXEC = 2 | 4 | 8
_CHECK_SECONDS = 0.2
_MOST_PROCESSES = 2000


def succeed(result: int) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def seal_kernel_files() -> None:
    """Devices and /proc's files are the host's own: were it root's sandbox, `chmod -R` would change them."""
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


def drop_capabilities() -> None:
    for capability in (_CAP_SYS_ADMIN, _CAP_SETPCAP):
        succeed(_libc.prctl(_PR_CAPBSET_DROP, capability, 0, 0, 0))
    kept = 1 << _CAP_DAC_OVERRIDE
    succeed(_libc.capset((ctypes.c_uint32 * 2)(_CAPABILITY_VERSION), (ctypes.c_uint32 * 6)(kept, kept, kept)))


def start_shell(bootstrap: str, connection: int) -> None:
    os.posix_spawnp(
        "bash",
        ["bash", "--norc", "-c", bootstrap],
        os.environ,
        file_actions=[(os.POSIX_SPAWN_DUP2, connection, 0), (os.POSIX_SPAWN_DUP2, connection, 1)],
        setsid=True,
        setsigdef=signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP},
    )


def kilobytes(pid: str, file: str, fields: "tuple[bytes, ...]") -> int:
    try:
        with open(f"/proc/{pid}/{file}", "rb") as lines:
            return sum(int(line.split()[1]) for line in lines if line.startswith(fields))
    except OSError:
        return 0


def hold_limits(memory_mb: int) -> None:
    """Does what a control group would, which an ordinary user cannot count on having."""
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


def serve(control: socket.socket, memory_mb: int, bootstrap: str) -> None:
    control.set_inheritable(False)
    with open("/proc/self/oom_score_adj", "w") as preference:
        preference.write("1000")
    seal_kernel_files()
    drop_capabilities()
    succeed(_libc.prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0))  # So that no command can trace this process.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    os.dup2(1, 2)
    os.umask(0o022)
    control.send(b"ready")
    checked = time.monotonic()
    while True:
        try:
            if select.select([control], [], [], _CHECK_SECONDS)[0]:
                message, connections, _, _ = socket.recv_fds(control, 1, 1)
                if not message:
                    return
                with socket.socket(fileno=connections[0]) as connection:
                    connection.set_inheritable(False)
                    start_shell(bootstrap, connection.fileno())
            if time.monotonic() - checked >= _CHECK_SECONDS:
                checked = time.monotonic()
                hold_limits(memory_mb)
        except OSError:  # A process was gone already; or no shell started, which its closed socket tells.
            continue


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])), int(sys.argv[2]), sys.argv[3])
