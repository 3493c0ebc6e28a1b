"""The base of every harness."""

from __future__ import annotations

import inspect
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from harness_core.backbones.backbone import Backbone
from harness_core.branches import ungrouped
from harness_core.budget import Budget
from harness_core.episode import Episode
from harness_core.outcomes import Ended, Outcome
from harness_core.prompts import Prompt
from harness_core.settings import Component, Settings
from harness_core.task import SANDBOX_WORLDS, Answer, Task, World
from harness_core.tools import Tool
from harness_core.trace.replay import Diverged

if TYPE_CHECKING:
    from harness_core.sandboxes.sandbox import Mount

# What can change a harness's result: keys of the budget, the backbone's window, the retriever, a sandbox
# on a corpus benchmark, and the task's own solution.
Use = Literal[
    "turns", "searches", "read_tokens", "tokens_per_read", "tool_calls", "announce_last_turn",
    "total_tokens", "usd", "task_seconds", "context_window", "retriever", "sandbox", "solution",
]  # fmt: skip
Uses = frozenset[Use]
EVERYWHERE = Uses({"turns", "announce_last_turn", "total_tokens", "usd", "task_seconds"})
ON_A_CORPUS = Uses({"searches", "read_tokens", "tokens_per_read", "retriever"})


class Harness(Component):
    """The procedure around a model. Subclass it: its fields are its settings, and `run` does the work."""

    hashed_modules = (
        "harness_core.conversation",
        "harness_core.harnesses",
        "harness_core.tools",
        "evaluators.benchmarks.harbor.oracle",
    )
    incidental_methods = frozenset(
        {
            "backbones", "check", "check_machine", "departures", "faults", "identity", "most_turns", "uses",
            "warnings",
        }
    )  # fmt: skip
    # Increase this after a change that the code and prompts do not show, such as one in an installed library,
    # so that old episodes are not reused.
    version: ClassVar[int] = 1
    # The kinds of task that it can work on: "closed_book", "corpus", "shell" and "desktop".
    worlds: ClassVar[frozenset[World]] = frozenset({"corpus"})
    # Prompts that belong in the id although no method names them. Those that a method names count anyway.
    prompts: ClassVar[tuple[Prompt, ...]] = ()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if not inspect.iscoroutinefunction(cls.run):
            raise TypeError(f"{cls.__name__}.run must be an `async def`")

    @abstractmethod
    async def run(self, episode: Episode) -> Answer:
        """Works on `episode.task` and returns the answer, or raises `Ended` to give up."""

    def works_in(self, world: World) -> bool:
        """Whether it can work on this kind of task. If not, it is skipped on that benchmark."""
        return world in self.worlds

    def uses(self, world: World) -> Uses:
        """The settings that can change this harness's result. Sweeping any other adds no cells for it.

        Including "sandbox" asks for one even on a corpus benchmark: a shell with Python and ripgrep.
        """
        return EVERYWHERE | Uses({"context_window"}) | (ON_A_CORPUS if world == "corpus" else Uses())

    def can_resume(self, world: World) -> bool:
        """Whether an interrupted episode can be resumed. It cannot in a sandbox, whose state is lost."""
        has_sandbox = world in SANDBOX_WORLDS or "sandbox" in self.uses(world)
        return not has_sandbox and all(inner.can_resume(world) for inner in _harnesses_in(self))

    def most_turns(self, budget: Budget, world: World) -> int | None:
        """The most model calls in an episode, for `plan`'s bound on cost. `None` if that is unknown."""
        return budget.turns if "turns" in self.uses(world) and not self.has_sub_agents else None

    @property
    def has_sub_agents(self) -> bool:
        """Whether it starts roles, each of which has the budget of turns to itself."""
        own = [self, *(part for part in self.parts() if isinstance(part, Harness))]
        return any("for_role" in harness.own_code.attributes for harness in own)

    def backbones(self, backbone: Backbone) -> list[Backbone]:
        """Every backbone that it calls: the cell's, and any in its fields or its module's variables."""
        named = [*self.parts(), *self.own_code.settings]
        return [backbone, *(each for each in named if isinstance(each, Backbone))]

    def check(self, backbone: Backbone, world: World) -> None:
        """Raises `BadInput` if it cannot run with this backbone. Called before anything is spent."""

    def departures(self, backbone: Backbone, tasks: Sequence[Task]) -> list[str]:
        """The ways in which it departs from these tasks' protocol. Any makes the score unofficial."""
        return []

    def check_machine(self) -> None:
        """Raises `BadInput` if a program that it needs is missing. `plan` does not call it."""
        for inner in _harnesses_in(self):
            inner.check_machine()

    def warnings(self) -> list[str]:
        """What the user should know before a run, such as an untested version of a program."""
        return list(dict.fromkeys(each for inner in _harnesses_in(self) for each in inner.warnings()))

    def faults(self) -> list[str]:
        """Reasons why its episodes cannot run, such as a failed install. They fail `doctor`, not `run`."""
        return [fault for inner in _harnesses_in(self) for fault in inner.faults()]

    def mounts(self, episode: Episode) -> list[Mount]:
        """Host paths that it needs inside its sandbox. Called before the sandbox starts."""
        return []


class Agent(Harness):
    """A harness that can also play a role in another, under that one's instructions and with its tools."""

    @abstractmethod
    async def work(
        self,
        episode: Episode,
        instructions: str,
        tools: Sequence[Tool[Any]],
        finish: str,
        *,
        world_tools: bool,
    ) -> Any:
        """Works on `episode.task` in a fresh context, and returns the value of the first `Finish`.

        `finish` names the one of `tools` that ends the work. With `world_tools` it also has its own tools for
        the episode's corpus or sandbox. Raises `Ended(NO_ANSWER)` if it stops without finishing.
        """


def _harnesses_in(settings: Settings) -> Iterator[Harness]:
    """The harnesses among these settings, without those that they hold in turn."""
    for part in settings.direct_parts():
        yield from [part] if isinstance(part, Harness) else _harnesses_in(part)


async def play(harness: Harness, episode: Episode) -> Answer:
    """Runs a harness. If it swallowed a provider's failure, that failure is raised all the same."""
    branches, replay = episode.attempt.branches, episode.attempt.recorder.journal.replay
    try:
        with ungrouped():
            answer = await harness.run(episode)
    except Ended as ending:
        raise branches.setback or ending from None
    finally:
        await branches.cancel()
    if branches.setback:
        raise branches.setback
    if replay.has_diverged and replay.left:
        raise Diverged(replay.left[0])
    if not isinstance(answer, Answer):
        raise TypeError(f"a harness's run() must return an Answer, not {type(answer).__name__}")
    if answer.text is None:  # An agent library may give this, and it must not be graded as the word "None".
        raise Ended(Outcome.NO_ANSWER, "the harness's answer was None")
    return answer
