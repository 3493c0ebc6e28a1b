"""Feeds a resumed harness the recorded steps in their recorded order, even if it takes them in parallel."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress

from harness_core.trace.events import Event, Kind

# These kinds of event recur when the harness runs again.
_REPLAYED = {Kind.MESSAGE, Kind.TOOLS, Kind.REPLY, Kind.EFFECT, Kind.NOTE}
# A step that is not next waits for another branch of the harness to take the one that is. The wait is
# counted in ticks, so that a busy event loop cannot use it up.
_TICK_SECONDS = 0.02
_TICKS_FOR_A_FIRST_BRANCH, _TICKS_AMONG_BRANCHES = 10, 500


class Diverged(BaseException):
    """The harness asked for something other than what was recorded, so a new attempt must start.

    It is not an `Exception`, so that no harness can swallow it.
    """

    def __init__(self, recorded: Event | None = None) -> None:
        super().__init__()
        # This is the recorded step that the harness did not take.
        self.recorded = recorded


class Replay:
    def __init__(self, events: Iterable[Event], append: Callable[[Event], None]) -> None:
        self.left = deque(event for event in events if event.kind in _REPLAYED)
        # Messages and notes that came before their turn. Any that the record lacks are appended at its end.
        self.early: list[Event] = []
        self.has_diverged = False
        # After a failure, a harness may do things that it will not do when the attempt is continued.
        self.is_recording = True
        self._append = append
        self._moved = asyncio.Event()
        self._branches: set[object] = set()

    def is_next(self, kind: Kind, key: str) -> bool:
        return bool(self.left) and (self.left[0].kind, self.left[0].key) == (kind, key)

    async def take(self, kind: Kind, key: str) -> Event | None:
        """The recorded reply or effect, or `None` once the record has run out."""
        while self.left:
            self._branches.add(asyncio.current_task())
            if self.is_next(kind, key):
                event = self.left.popleft()
                self._move_on()
                return event
            await self._wait_for_another_branch(kind, key)
        return None

    def record(self, event: Event) -> None:
        """Appends a message or a note, unless it is on record already."""
        if self.left:
            self.early.append(event)
            self._move_on()
        elif self.is_recording:
            self._append(event)

    def _move_on(self) -> None:
        while due := next((each for each in self.early if self.is_next(each.kind, each.key)), None):
            self.early.remove(due)
            self.left.popleft()
        while self.early and not self.left:
            self._append(self.early.pop(0))
        self._moved.set()
        self._moved.clear()

    async def _wait_for_another_branch(self, kind: Kind, key: str) -> None:
        steps, ticks = len(self.left), 0
        # If the step is on record further on, the branch whose turn it is may only be slow to start.
        comes_later = any((event.kind, event.key) == (kind, key) for event in self.left)
        while len(self.left) == steps:
            has_branches = comes_later or len(self._branches) > 1
            if ticks > (_TICKS_AMONG_BRANCHES if has_branches else _TICKS_FOR_A_FIRST_BRANCH):
                self.has_diverged = True
                raise Diverged(self.left[0])
            ticks += 1
            with suppress(TimeoutError):
                async with asyncio.timeout(_TICK_SECONDS):
                    await self._moved.wait()
