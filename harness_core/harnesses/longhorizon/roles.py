"""Who plays each role, on which backbone and within which limits."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from harness_core.backbones.backbone import Backbone
from harness_core.budget import Budget
from harness_core.episode import Episode
from harness_core.harnesses.harness import Agent, Harness, Uses
from harness_core.harnesses.react import React
from harness_core.outcomes import Ended, Outcome
from harness_core.settings import Settings
from harness_core.task import World
from harness_core.trace.events import Kind
from harness_core.trace.replay import Diverged

_OUT_OF_TIME = "out_of_time"


class RoleBudget(Settings):
    """The limits of one role in one round. Apart from `seconds`, `None` leaves the cell's own in force."""

    incidental = frozenset({"name"})

    # The label of a budget option that was chosen for this role. It changes nothing.
    name: str | None = None
    # The role's working time in one round, in seconds. `null` is no limit.
    seconds: PositiveFloat | None = 300
    # The role's model calls in one round. `null` takes `budget.turns`.
    turns: PositiveInt | None = None
    # The role's searches in one round. `null` takes `budget.searches`.
    searches: NonNegativeInt | None = None
    # The tokens that the role may read in one round. `null` takes `budget.read_tokens`.
    read_tokens: NonNegativeInt | None = None
    # The most tokens that one `read` call returns to the role. `null` takes `budget.tokens_per_read`.
    tokens_per_read: PositiveInt | None = None
    # The tool calls in one round, if an outside agent plays the role. `null` takes `budget.tool_calls`.
    tool_calls: PositiveInt | None = None

    @property
    def own_limits(self) -> dict[str, Any]:
        return self.model_dump(exclude={"name", "seconds"}, exclude_none=True)

    def over(self, budget: Budget) -> Budget:
        return budget.model_copy(update=self.own_limits)


class ExecutorBudget(RoleBudget):
    seconds: PositiveFloat | None = 1800


class Role(Settings):
    """The agent, the backbone and the limits of one role."""

    # The harness that plays the role, as in `harness@harness.executor.agent=longharness`.
    agent: Harness = React(name="react")
    # The role's model, as in `backbone@harness.auditor.backbone=qwen3_8_flash`. `null` is the cell's
    # backbone.
    backbone: Backbone | None = None
    # The role's limits, which start afresh in each round.
    budget: RoleBudget = RoleBudget()

    @property
    def runs_in_a_sandbox(self) -> bool:
        """Whether its agent needs a sandbox even on a corpus benchmark, as an outside agent does."""
        return "sandbox" in self.agent.uses("corpus")

    def uses(self, world: World) -> Uses:
        return self.agent.uses(world) - self.budget.own_limits.keys()

    def view(self, episode: Episode, name: str, **changes: Any) -> Episode:
        budget = self.budget.over(episode.budget)
        backbone = self.backbone or episode.backbone
        # Only the manager's decision reaches the user.
        return episode.for_role(name, backbone=backbone, budget=budget, ask_user=None, **changes)

    @asynccontextmanager
    async def time_limit(self, episode: Episode) -> AsyncIterator[None]:
        """Limits the role's time. A replay runs faster, so it times out where the trace says it did."""
        replay = episode.attempt.recorder.journal.replay
        out_of_time = Ended(Outcome.TIMEOUT, f"its limit of {self.budget.seconds or 0:g} seconds was reached")
        try:
            async with episode.clock.limit(self.budget.seconds):
                yield
        except (Ended, Diverged) as stop:
            is_timeout = isinstance(stop, Ended) and stop.outcome == Outcome.TIMEOUT
            if not (is_timeout or replay.is_next(Kind.NOTE, _OUT_OF_TIME)):
                raise
        else:
            if not replay.is_next(Kind.NOTE, _OUT_OF_TIME):
                return
        episode.note(_OUT_OF_TIME)
        raise out_of_time


class Overseer(Role):
    """The manager or the auditor, which hand in typed results and so cannot be just any harness."""

    # The harness that plays the role: `react`, or an outside agent that has an MCP client.
    agent: Agent = React(name="react")

    @field_validator("agent", mode="before")
    @classmethod
    def _takes_tools(cls, given: Any) -> Agent:
        agent = Harness.model_validate(given)
        if not isinstance(agent, Agent) or not getattr(agent, "mcp", True):
            raise ValueError(f"{agent.name} can only be the executor. Use react, codex or claude_code here")
        return agent


class ExecutorRole(Role):
    budget: ExecutorBudget = ExecutorBudget()
