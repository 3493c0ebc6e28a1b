"""The machine as one audit sees it: what runs on it, and what the auditor itself changed."""

import posixpath
import re
from contextlib import suppress
from dataclasses import dataclass
from shlex import join, quote
from typing import Any, Self

from harness_core.episode import Episode
from harness_core.harnesses.longhorizon.calls import ReadLive
from harness_core.outcomes import Ended
from harness_core.sandboxes.activity import Activity, activity
from harness_core.sandboxes.sandbox import ROOT, STEP_SECONDS, Inspection, Sandbox
from harness_core.sandboxes.watch import Change, Watch

_TEMPORARY = re.compile(r"(/tmp|/var/tmp|/dev/shm)(/|$)")
# What programs write merely because they run: logs, pid files, caches and the journals of databases.
_VOLATILE = re.compile(
    r"^/(run|var/(run|log|cache|lock|lib/apt))(/|$)|/\.git/index$|/\.coverage$|\.(log|pid|pyc|gcda)$|-(shm|wal)$"
    r"|/\.(\w+_history|viminfo|lesshst|wget-hsts)$"
)
# A program that is added here, such as a missing library, repairs the machine.
_SYSTEM = re.compile(r"/(usr|etc|opt|srv|bin|sbin|lib)/")
# From here up the kernel hands out ports that nobody chose, as it does for an agent CLI's relay.
_FIRST_ARBITRARY_PORT = 32768
_MOST_COMPARED = 200
_MOST_LISTED = 10
_LIVE_BYTES = 16_000


@dataclass
class Site:
    live: Sandbox
    inspection: Inspection
    # The words of the task and of its requirements, by which a file that it asks for is known.
    demands: str
    watch: Watch
    # What ran on the real machine when it was copied, and a watch on its files if it serves anything.
    running: Activity | None = None
    live_watch: Watch | None = None

    @classmethod
    async def open(cls, live: Sandbox, inspection: Inspection, demands: str) -> Self:
        where = inspection.folders, inspection.unwatched
        if inspection.isolation == "watched":
            return cls(live, inspection, demands, await Watch(inspection.sandbox, *where).start())
        watch, running = await Watch(inspection.sandbox, *where, ROOT).start(), await activity(live)
        live_watch = await Watch(live, *where, ROOT).start() if running.tcp_ports else None
        return cls(live, inspection, demands, watch, running, live_watch)

    async def review(self) -> tuple[list[str], list[str]]:
        """The auditor's changes that void its audit, and sentences on what it must not take for evidence."""
        changes = await self.watch.changes()
        if self.running is None:
            return list(map(str, changes)), []
        repairs = await self._without_rewrites([change for change in changes if self._is_repair(change)])
        added = [
            change.path
            for change in changes
            if change.kind == "added" and not _is_scratch(change.path) and "/." not in change.path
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
        return list(map(str, repairs)), cautions

    async def side_effects(self) -> list[str]:
        """What the real machine's own services changed meanwhile, perhaps at the auditor's request."""
        with suppress(Ended):
            if self.live_watch:
                return [str(each) for each in await self.live_watch.changes() if not _is_scratch(each.path)]
        return []

    async def read_live(self, episode: Episode, call: ReadLive) -> str:
        async def perform() -> tuple[str, dict[str, Any]]:
            path = quote(call.path)
            command = f"if [ -f {path} ]; then tail -c {_LIVE_BYTES} -- {path}; else ls -lA -- {path}; fi"
            return (await self.live.run(command, seconds=30)).output[-_LIVE_BYTES:] or "(empty)", {}

        return (await episode.effect("read_live", call.model_dump(), perform))[0]

    def _is_repair(self, change: Change) -> bool:
        path, is_added = change.path, change.kind == "added"
        if _TEMPORARY.match(path):
            folder = posixpath.dirname(path)
            return self._names(path) or (not _TEMPORARY.fullmatch(folder) and self._names(folder))
        if _VOLATILE.search(path):
            return is_added and self._names(path) and not path.endswith(".pid")
        if not is_added or self._names(path):
            return True
        if path.startswith(f"{self.live.workdir.rstrip('/')}/") and self.live.workdir != "/":
            name = posixpath.basename(path)
            return self._names(posixpath.relpath(path, self.live.workdir)) or (
                "." in name and self._names(name)
            )
        return bool(_SYSTEM.match(path))

    def _names(self, path: str) -> bool:
        return bool(re.search(rf"(?<![\w.-]){re.escape(path)}(?![\w-]|\.\w)", self.demands))

    async def _without_rewrites(self, changes: list[Change]) -> list[Change]:
        """Running the executor's program again may write the same bytes again, and that repairs nothing."""
        paths = [change.path for change in changes if change.looks_the_same][:_MOST_COMPARED]
        if not paths:
            return changes
        sums = [
            set(
                (
                    await sandbox.run(f"sha256sum -- {join(paths)}", seconds=STEP_SECONDS, user=ROOT)
                ).output.split("\n")
            )
            for sandbox in (self.live, self.inspection.sandbox)
        ]
        same = {line.partition("  ")[2] for line in sums[0] & sums[1]}
        return [change for change in changes if change.path not in same]


def _is_scratch(path: str) -> bool:
    return bool(_TEMPORARY.match(path) or _VOLATILE.search(path))


def listed(things: list[str]) -> str:
    more = len(things) - _MOST_LISTED
    return ", ".join(things[:_MOST_LISTED]) + (f" and {more} more" if more > 0 else "")
