"""Finds the files of a sandbox that were added, changed or removed since an earlier moment."""

import asyncio
import re
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from shlex import join
from typing import Literal, Self

from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes.sandbox import STEP_SECONDS, Sandbox

# Merely running a program or its tests writes these.
_CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".cache", ".npm")
# A file that is open only for writing is taken to be a service's log. Editors open files for reading too.
_LIST_LOGS = r"find /proc/[0-9]*/fd -type l -perm 300 -lname '/*' -exec readlink {} + 2>/dev/null | sort -u"
# A file's ctime moves with every write, and no program can set it back, so nothing has to be hashed.
# A link is known by its target, since a build often makes the same one again.
_DESCRIBE = (
    r"-type l -exec stat --printf '%n\0%A %u:%g %N\0' {} + -o "
    r"-type d -exec stat --printf '%n\0%A %u:%g\0' {} + -o -exec stat --printf '%n\0%A %u:%g %s %z\0' {} +"
)


@dataclass(frozen=True)
class Change:
    kind: Literal["added", "changed", "removed"]
    path: str
    # A file whose mode, owner and size are as before, so that it may have been rewritten with the same bytes.
    looks_the_same: bool = False
    has_new_mode_or_owner: bool = False

    def __str__(self) -> str:
        return f"{self.kind} {self.path}"


class Watch:
    """Ignores caches, and the growth of any log that a service already had open at the start."""

    def __init__(
        self, sandbox: Sandbox, folders: Sequence[str], without: Sequence[str] = (), user: str | None = None
    ) -> None:
        self._sandbox = sandbox
        self._folders = folders
        self._without = without
        self._user = user
        self._logs: set[str] = set()
        self._before = b""

    async def start(self) -> Self:
        self._logs = set((await self._run(_LIST_LOGS))[1].splitlines())
        self._before = await self._manifest()
        return self

    async def changes(self) -> list[Change]:
        return await asyncio.to_thread(_compare, self._before, await self._manifest(), self._logs)

    async def _manifest(self) -> bytes:
        file = f"/tmp/.manifest-{uuid.uuid4().hex}"
        skipped = [join(["-name", name]) for name in _CACHES]
        skipped += [join(["-path", re.sub(r"[][*?\\]", r"\\\g<0>", path)]) for path in (file, *self._without)]
        status, problem = await self._run(
            f"find -H {join(self._folders)} '(' {' -o '.join(skipped)} ')' -prune -o {_DESCRIBE} >{file}"
        )
        manifest = await self._sandbox.read(file)
        await self._run(f"rm -f {file}")
        # Status 1 means that a folder is missing or unreadable. The manifest then simply lacks its files.
        if status not in (0, 1) or manifest is None:
            raise Ended(Outcome.SANDBOX_ERROR, f"the sandbox's files could not be listed: {problem[-500:]}")
        return manifest

    async def _run(self, command: str) -> tuple[int | None, str]:
        done = await self._sandbox.run(command, seconds=STEP_SECONDS, cwd="/", user=self._user)
        return done.exit_code, done.output


def _compare(before: bytes, after: bytes, logs: set[str]) -> list[Change]:
    old, new = _entries(before), _entries(after)
    changes = []
    for path in sorted({path for path, _ in old.items() ^ new.items()}):
        if path not in old or path not in new:
            changes.append(Change("added" if path in new else "removed", path))
            continue
        was, now = old[path].split()[:3], new[path].split()[:3]
        is_file = was[:2] == now[:2] and was[0].startswith("-")
        if not (is_file and path in logs and int(was[2]) < int(now[2])):
            changes.append(Change("changed", path, is_file and was == now, was[:2] != now[:2]))
    return changes


def _entries(manifest: bytes) -> dict[str, str]:
    fields = manifest.decode(errors="backslashreplace").split("\0")
    return dict(zip(fields[::2], fields[1::2], strict=False))
