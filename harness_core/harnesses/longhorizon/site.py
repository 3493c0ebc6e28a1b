"""The machine as one audit sees it: what runs on it, and what the auditor itself changed.

In a throwaway copy, an audit is void if the auditor changes or removes a file, adds one that the task names,
or installs a program. Caches, logs, temporary files and rewriting the same bytes do not count. If it adds
other files, writes to a log that the task names or starts a server, it is reminded once that the real machine
lacks them. Where no copy can be made, any change in the watched folders voids the audit.
"""

import posixpath
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import PurePosixPath
from shlex import join, quote
from typing import Any, Self

from harness_core.episode import Episode
from harness_core.harnesses.longhorizon.calls import ReadLive
from harness_core.outcomes import Ended
from harness_core.sandboxes.activity import Activity, activity
from harness_core.sandboxes.sandbox import ROOT, STEP_SECONDS, Inspection, Sandbox
from harness_core.sandboxes.tunnel.sockets import relayed_sockets
from harness_core.sandboxes.watch import Change, Watch

_TEMPORARY = re.compile(r"(/tmp|/var/tmp|/dev/shm)(/|$)")
# What programs write merely because they run: logs, pid files, caches and the journals of databases.
_VOLATILE = re.compile(
    r"^/(run|var/(run|log|cache|lock|lib/apt))(/|$)|/\.git/index$|/\.coverage$|\.(log|pid|pyc|gcda)$|-(shm|wal)$"
    r"|/\.(\w+_history|viminfo|lesshst|wget-hsts)$"
)
# What build and test tools keep for their next run.
_BUILD_CACHE = re.compile(
    r"/(\.gradle|\.tox|\.nox|\.vite|\.nyc_output|CMakeFiles|Testing/Temporary|\.local/state)(/|$)"
    r"|/target/(\.rustc_info\.json$|surefire-reports|(debug|release)/(\.fingerprint|incremental|deps|build)/)"
    r"|/\.cargo/\.(global|package)-cache|/\.git/(FETCH|ORIG)_HEAD$|/\.eslintcache$|\.tsbuildinfo$"
)
# A program that is added here, such as a missing library, repairs the machine.
_SYSTEM = re.compile(r"/(usr|etc|opt|srv|bin|sbin|lib)/")
# The kernel assigns ports from here up to programs that ask for any free one, such as an agent CLI's relay.
_FIRST_ARBITRARY_PORT = 32768
_COMPARED_AT_ONCE = 1000
_MOST_LISTED = 10
_LIVE_BYTES = 16_000


@dataclass
class Site:
    live: Sandbox
    inspection: Inspection
    # The text of the task and its requirements. A file that is named there counts as asked for.
    demands: str
    watch: Watch
    # What ran on the real machine when it was copied, and a watch on its files if it serves anything.
    running: Activity | None = None
    live_watch: Watch | None = None
    # The socket files of the real machine that answer in the copy too.
    relayed: Sequence[str] = ()

    @classmethod
    @asynccontextmanager
    async def open(cls, live: Sandbox, inspection: Inspection, demands: str) -> AsyncIterator[Self]:
        where = inspection.folders, inspection.unwatched
        if inspection.isolation == "watched":
            yield cls(live, inspection, demands, await Watch(inspection.sandbox, *where).start())
            return
        running = await activity(live)
        async with relayed_sockets(live, inspection.sandbox, running.unix_sockets) as relayed:
            watch = await Watch(inspection.sandbox, *where, ROOT).start()
            live_watch = await Watch(live, *where, ROOT).start() if running.tcp_ports or relayed else None
            yield cls(live, inspection, demands, watch, running, live_watch, relayed)

    async def review(self) -> tuple[list[str], list[str]]:
        """Returns the auditor's changes that void the audit, and warnings for it about its other changes."""
        changes = await self.watch.changes()
        if self.running is None:
            return list(map(str, changes)), []
        repairs = await self._without_rewrites([change for change in changes if self._is_repair(change)])
        added = [
            change.path
            for change in changes
            if change.kind == "added" and not self._is_scratch(change.path) and "/." not in change.path
        ]
        ports = (await activity(self.inspection.sandbox)).tcp_ports - self.running.tcp_ports
        own_ports = [str(port) for port in sorted(ports) if port < _FIRST_ARBITRARY_PORT]
        cautions = []
        if own_ports:
            cautions.append(
                f"Nothing listened on TCP port {listed(own_ports)} when your audit began. A service that you "
                "started ends with your copy, so if the task needs it to be running, it is not."
            )
        if added:
            cautions.append(
                f"You added {listed(added)}. The real machine lacks them, so whatever needs them fails there."
            )
        if logs := await self._without_rewrites([each for each in changes if self._is_named_log(each)]):
            cautions.append(
                f"Your commands wrote to {listed([each.path for each in logs])} in your copy. Judge those "
                "files by what read_live shows."
            )
        return list(map(str, repairs)), cautions

    async def side_effects(self) -> list[Change]:
        """The files that the real machine's services changed meanwhile, perhaps at the auditor's request.

        They are not restored, since putting old files back under a running service could corrupt them.
        """
        with suppress(Ended):
            if self.live_watch:
                changes = await self.live_watch.changes()
                return [change for change in changes if not self._is_scratch(change.path)]
        return []

    def may_be_graded(self, change: Change) -> bool:
        """Whether the task names the file, or it was already in the working directory."""
        return self._asks_for(change.path) or (change.kind != "added" and self._is_in_workdir(change.path))

    async def read_live(self, episode: Episode, call: ReadLive) -> str:
        async def perform() -> tuple[str, dict[str, Any]]:
            path = quote(call.path)
            command = f"if [ -f {path} ]; then tail -c {_LIVE_BYTES} -- {path}; else ls -lA -- {path}; fi"
            return (await self.live.run(command, seconds=30)).output[-_LIVE_BYTES:] or "(empty)", {}

        return (await episode.effect("read_live", call.model_dump(), perform))[0]

    def _is_repair(self, change: Change) -> bool:
        path, is_added = change.path, change.kind == "added"
        if self._is_temporary(path) or _BUILD_CACHE.search(path):
            return self._asks_for(path)
        if _VOLATILE.search(path):
            is_new_content = change.kind == "changed" and not change.has_new_mode_or_owner
            return self._asks_for(path) and not is_new_content and not path.endswith(".pid")
        if not is_added or self._asks_for(path):
            return True
        return bool(_SYSTEM.match(path)) and not self._is_in_workdir(path)

    def _is_named_log(self, change: Change) -> bool:
        """Whether it changed a log that the task names, which may be a repair or just a program's output."""
        return (
            change.kind == "changed" and bool(_VOLATILE.search(change.path)) and self._asks_for(change.path)
        )

    def _is_scratch(self, path: str) -> bool:
        return self._is_temporary(path) or bool(_VOLATILE.search(path) or _BUILD_CACHE.search(path))

    def _is_temporary(self, path: str) -> bool:
        """Whether it is a temporary file. One in a folder that the task names or works in is not."""
        return bool(_TEMPORARY.match(path)) and not any(
            self._names(folder) or folder == self.live.workdir.rstrip("/")
            for folder in map(str, PurePosixPath(path).parents)
            if _TEMPORARY.match(folder) and not _TEMPORARY.fullmatch(folder)
        )

    def _is_in_workdir(self, path: str) -> bool:
        return self.live.workdir != "/" and path.startswith(f"{self.live.workdir.rstrip('/')}/")

    def _asks_for(self, path: str) -> bool:
        if self._names(path):
            return True
        if not self._is_in_workdir(path):
            return False
        relative, name = posixpath.relpath(path, self.live.workdir), posixpath.basename(path)
        if "." in name or "/" in relative:
            return self._names(relative) or ("." in name and self._names(name))
        # A name such as `build` or `test` is also a plain word, so the task must mark it as a name.
        word = re.escape(name)
        marked = rf"""([`'"]|\./|(named|called|file) ){word}(?![\w-]|\.\w)|(?<![\w./-]){word}/"""
        return self._names(name) and bool(not name.islower() or re.search(marked, self.demands))

    def _names(self, path: str) -> bool:
        return path in self.demands and bool(
            re.search(rf"(?<![\w.-]){re.escape(path)}(?![\w-]|\.\w)", self.demands)
        )

    async def _without_rewrites(self, changes: list[Change]) -> list[Change]:
        """Leaves out files whose content equals the real machine's, since rewriting them repairs nothing."""
        paths, same = [change.path for change in changes if change.looks_the_same], set[str]()
        for start in range(0, len(paths), _COMPARED_AT_ONCE):
            command = f"sha256sum -- {join(paths[start : start + _COMPARED_AT_ONCE])}"
            live, copy = [
                set((await sandbox.run(command, seconds=STEP_SECONDS, user=ROOT)).output.split("\n"))
                for sandbox in (self.live, self.inspection.sandbox)
            ]
            same |= {line.partition("  ")[2] for line in live & copy}
        return [change for change in changes if change.path not in same]


def listed(things: list[str]) -> str:
    more = len(things) - _MOST_LISTED
    return ", ".join(things[:_MOST_LISTED]) + (f" and {more} more" if more > 0 else "")
