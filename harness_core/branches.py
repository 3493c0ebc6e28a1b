"""Keeps the parallel branches of a harness, such as sub-agents, from outliving or hiding a failure."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from harness_core.outcomes import Ended
from harness_core.trace.replay import Diverged


class Branches:
    def __init__(self) -> None:
        # The first model call that failed through no fault of the model. It ends the whole attempt, even if
        # the harness swallows it: a vote that lost a voter to an outage is not the model's answer.
        self.setback: Ended | None = None
        self._in_a_step: set[asyncio.Task[Any] | None] = set()
        self._calls = 0
        self._no_calls = asyncio.Event()
        self._is_closed = False

    @contextmanager
    def step(self) -> Iterator[None]:
        """Wraps each model call and effect, so that `cancel` can find the tasks that are inside one."""
        if self._is_closed:
            raise asyncio.CancelledError
        task = asyncio.current_task()
        self._in_a_step.add(task)
        try:
            yield
        finally:
            self._in_a_step.discard(task)

    @contextmanager
    def paid_call(self) -> Iterator[None]:
        if self.setback:
            raise self.setback
        self._calls += 1
        self._no_calls.clear()
        try:
            yield
        except Ended as ending:
            if not ending.outcome.is_final:
                self.setback = self.setback or ending
            raise
        finally:
            self._calls -= 1
            if not self._calls:
                self._no_calls.set()

    async def let_calls_return(self) -> None:
        """Waits for the paid calls of other branches, which a task group would cancel at a failure."""
        if self._calls:
            await self._no_calls.wait()

    async def close(self) -> None:
        self._is_closed = True
        await self.cancel()

    async def cancel(self) -> None:
        """Cancels the branches that the harness left running."""
        if running := [task for task in self._in_a_step if task]:
            for task in running:
                task.cancel()
            await asyncio.wait(running)


@contextmanager
def ungrouped() -> Iterator[None]:
    """Raises the one exception of a task group that decides how the episode ends."""
    try:
        yield
    except BaseExceptionGroup as group:
        gravest = min(_leaves(group), key=_rank)
        raise gravest from gravest.__cause__


def _leaves(error: BaseException) -> list[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        return [leaf for inner in error.exceptions for leaf in _leaves(inner)]
    return [error]


def _rank(error: BaseException) -> int:
    """Orders exceptions by which prevails, lowest first. The model's own endings come last."""
    if isinstance(error, Ended):
        return 3 if error.outcome.is_final else 1
    return 0 if isinstance(error, Diverged) else 2
