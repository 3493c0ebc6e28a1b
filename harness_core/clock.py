"""An episode's working time, which leaves out waiting for a provider."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from harness_core.outcomes import Ended, Outcome


class Clock:
    """Pauses during a model call, and is then charged the duration of the request that succeeded.

    So queues, retries and outages cost an episode no time, and a time limit never wastes a paid call.
    """

    def __init__(self) -> None:
        self._counted = 0.0
        self._running_since = time.monotonic()
        self._waiters = 0
        self._limits: dict[asyncio.Timeout, float] = {}

    @property
    def seconds(self) -> float:
        return self._counted + (0 if self._waiters else time.monotonic() - self._running_since)

    @property
    def seconds_left(self) -> float | None:
        """The working time until the nearest limit, or `None` if there is no limit."""
        return max(min(self._limits.values()) - self.seconds, 0) if self._limits else None

    @asynccontextmanager
    async def limit(self, seconds: float | None, outcome: Outcome = Outcome.TIMEOUT) -> AsyncIterator[None]:
        """Cancels the block after this much working time, and raises `Ended` with the outcome."""
        timeout = asyncio.timeout(None)
        try:
            async with timeout:
                if seconds is not None:
                    self._limits[timeout] = self.seconds + seconds
                    self._arm()
                yield
        except TimeoutError:
            if not timeout.expired():
                raise
            raise Ended(outcome, f"the limit of {seconds:g} seconds was reached") from None
        finally:
            self._limits.pop(timeout, None)

    @contextmanager
    def waiting(self) -> Iterator[None]:
        self._counted = self.seconds
        self._waiters += 1
        self._arm()
        try:
            yield
        finally:
            self._waiters -= 1
            self._running_since = time.monotonic()
            self._arm()

    async def charge(self, seconds: float) -> None:
        self._counted += seconds
        self._arm()
        if any(deadline <= self.seconds for deadline in self._limits.values()):
            # Lets the limit cancel the task here, so that a replay ends at the same step.
            await asyncio.sleep(0)

    def _arm(self) -> None:
        now = asyncio.get_running_loop().time()
        for timeout, deadline in self._limits.items():
            if not timeout.expired():
                left = deadline - self.seconds
                timeout.reschedule(None if self._waiters and left > 0 else now + left)
