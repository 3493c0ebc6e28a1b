"""Two harnesses that check a task and its sandbox: `oracle` runs the solution, and `nop` does nothing."""

from collections.abc import Awaitable, Callable
from weakref import WeakKeyDictionary

from harness_core.backbones.backbone import Backbone
from harness_core.episode import Episode
from harness_core.harnesses.harness import Harness, Uses
from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes.output import shortened
from harness_core.sandboxes.sandbox import Completed, Sandbox
from harness_core.task import Answer, World

_KEPT_BYTES = 16_000
Solve = Callable[[Sandbox], Awaitable[Completed]]

# Solutions are kept here, not on the episode, so that no other harness can reach them.
_solutions: WeakKeyDictionary[Sandbox, Solve] = WeakKeyDictionary()


def offer_solution(sandbox: Sandbox, solve: Solve) -> None:
    """Called by a benchmark's `prepare`. The solution may enter the sandbox only when `solve` is called."""
    _solutions[sandbox] = solve


class Oracle(Harness):
    worlds = frozenset({"shell"})

    def backbones(self, backbone: Backbone) -> list[Backbone]:
        return []

    def uses(self, world: World) -> Uses:
        return frozenset({"task_seconds", "solution"})

    async def run(self, episode: Episode) -> Answer:
        if episode.sandbox is None or episode.sandbox not in _solutions:
            raise Ended(Outcome.SANDBOX_ERROR, "this benchmark has no solutions for the oracle to run")
        done = await _solutions[episode.sandbox](episode.sandbox)
        episode.note("solution", exit_code=done.exit_code, output=shortened(done.output, _KEPT_BYTES))
        return Answer(f"The task's solution exited with status {done.exit_code}.")


class Nop(Oracle):
    """Does nothing, to show that no task passes by itself."""

    def uses(self, world: World) -> Uses:
        return frozenset()

    async def run(self, episode: Episode) -> Answer:
        return Answer("Nothing was done.")
