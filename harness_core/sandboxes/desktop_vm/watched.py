"""Inspection for a sandbox that cannot be copied: the auditor gets the real one, and changes are found."""

import asyncio
import copy
import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from shlex import join

from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes.sandbox import STEP_SECONDS, Inspection, Sandbox
from harness_core.sandboxes.screen.desktop import view_of

# Merely running a program or its tests writes these.
_BYPRODUCTS = ("__pycache__", ".pytest_cache", ".cache")
# A descriptor that can only write is a running service's log. An editor's can read as well.
_LIST_LOGS = r"find /proc/[0-9]*/fd -type l -perm 300 -lname '/*' -printf '%l\n' 2>/dev/null | sort -u"


@asynccontextmanager
async def watched(sandbox: Sandbox, folders: Sequence[str]) -> AsyncIterator[Inspection]:
    """Lists in `changes` each path below `folders` that was added, removed or changed meanwhile.

    A log that a service already held open may grow.
    """
    note = f"This is the task's own machine. Any change below {', '.join(folders)} makes the audit void."
    inspection = Inspection(copy.copy(sandbox), "watched", note=note)
    inspection.sandbox.desktop = view_of(sandbox.desktop)
    logs = set((await sandbox.run(_LIST_LOGS, seconds=STEP_SECONDS)).output.splitlines())
    before = await _manifest(sandbox, folders)
    try:
        yield inspection
    finally:
        after = await _manifest(sandbox, folders)
        inspection.changes += await asyncio.to_thread(_changes, before, after, logs)


async def _manifest(sandbox: Sandbox, folders: Sequence[str]) -> bytes:
    """A file's ctime moves with every write, and no program can set it back, so nothing has to be hashed."""
    file = f"/tmp/.manifest-{uuid.uuid4().hex}"
    skipped = " -o ".join(f"-name {name}" for name in (*_BYPRODUCTS, file.removeprefix("/tmp/")))
    listing = r"-type d -printf '%p\0%y %m\0' -o -printf '%p\0%y %m %s %i %C@\0'"
    done = await sandbox.run(
        f"find -H {join(folders)} '(' {skipped} ')' -prune -o {listing} >{file}", seconds=STEP_SECONDS
    )
    manifest = await sandbox.read(file)
    await sandbox.run(f"rm -f {file}", seconds=STEP_SECONDS)
    # Status 1 is a folder that is missing or closed, and then that is so in the manifest.
    if done.exit_code not in (0, 1) or manifest is None:
        raise Ended(Outcome.SANDBOX_ERROR, f"the sandbox's files could not be listed: {done.output[-500:]}")
    return manifest


def _changes(before: bytes, after: bytes, logs: set[str]) -> list[str]:
    old, new = _entries(before), _entries(after)
    return [
        f"{'added' if path not in old else 'changed' if path in new else 'removed'} {path}"
        for path in sorted(old.keys() | new.keys())
        if old.get(path) != new.get(path) and not (path in logs and _grew(old.get(path), new.get(path)))
    ]


def _grew(old: str | None, new: str | None) -> bool:
    if not (old and new and old[0] == new[0] == "f"):
        return False
    (_, mode, size, inode, _), (_, new_mode, new_size, new_inode, _) = old.split(), new.split()
    return (mode, inode) == (new_mode, new_inode) and int(size) < int(new_size)


def _entries(manifest: bytes) -> dict[str, str]:
    fields = manifest.decode(errors="backslashreplace").split("\0")
    return dict(zip(fields[::2], fields[1::2], strict=False))
