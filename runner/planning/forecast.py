"""What a plan still needs: the episodes that the store lacks, why, and what they may cost."""

import math
import statistics
from collections import defaultdict
from collections.abc import Set
from dataclasses import dataclass
from typing import Any

import orjson

from evaluators.store import Store
from harness_core.messages import Usage
from harness_core.outcomes import FINAL_OUTCOMES, Outcome
from runner.planning.cell import Cell
from runner.planning.plan import Plan, PlannedCell, PlannedEpisode

_CONFIDENCE = 0.95


@dataclass(frozen=True)
class Range:
    low: float
    expected: float
    high: float

    def __add__(self, other: "Range") -> "Range":
        return Range(self.low + other.low, self.expected + other.expected, self.high + other.high)


@dataclass(frozen=True)
class Outlook:
    planned: PlannedCell
    new: list[PlannedEpisode]
    # If a similar stored cell cannot be reused, the settings in which this one differs from it.
    changes: list[str]
    # The turns, tokens, cost and time of each of its finished episodes.
    finished: list[dict[str, Any]]
    # The ids of stored episodes that ended in an error.
    failed: Set[str] = frozenset()
    # The number of episodes that will not run because a race has eliminated the cell.
    eliminated: int = 0
    # The new episodes that are being redone because they overflowed a smaller window than is set now.
    outgrown: Set[str] = frozenset()
    # The number of episodes beyond the plan's to include in a forecast, such as those of more repeats.
    further: int = 0

    @property
    def to_run(self) -> int:
        return len(self.new) + self.further

    @property
    def reused(self) -> int:
        return len(self.planned.episodes) - len(self.new) - self.eliminated

    def forecast(self, measure: str) -> Range | None:
        """A 95% prediction interval for the new episodes' total. `None` before two have finished."""
        if not self.to_run:
            return Range(0, 0, 0)
        values: list[Any] = [
            _cost_now(self.planned.cell, episode) if measure == "cost_usd" else episode[measure]
            for episode in self.finished
        ]
        if len(values) < 2 or None in values:
            return None
        from scipy.special import stdtrit

        count, expected = self.to_run, self.to_run * statistics.fmean(values)
        spread = statistics.stdev(values) * math.sqrt(count + count**2 / len(values))
        margin = float(stdtrit(len(values) - 1, (1 + _CONFIDENCE) / 2)) * spread
        return Range(max(expected - margin, count * min(values) / 2), expected, expected + margin)

    def highest_cost(self) -> float | None:
        """What the new episodes cost if every turn fills the window and the reply. `None` if unbounded."""
        cell = self.planned.cell
        if not self.to_run or not any(b.rates.input != 0 or b.rates.output != 0 for b in cell.backbones):
            return 0.0
        turns = cell.harness.most_turns(cell.budget, cell.benchmark.world)
        total_tokens = cell.budget.total_tokens if "total_tokens" in cell.uses else None
        highest = 0.0
        for backbone in cell.backbones:
            if backbone.window is None or backbone.longest_reply is None:
                return None
            turn = backbone.rates.highest_cost(backbone.window, backbone.most_output_tokens)
            # Sub-agents in parallel can each pass the token budget by a turn, so that alone is no bound.
            if turn is None or not (turns or (total_tokens and not cell.harness.has_sub_agents)):
                return None
            # The turn that passes the token budget is still paid for.
            by_tokens = total_tokens and turn + (backbone.rates.highest_cost(total_tokens, total_tokens) or 0)
            highest = max(highest, min(turn * turns if turns else math.inf, by_tokens or math.inf))
        return highest * self.to_run


def outlooks(plan: Plan, store: Store | None) -> list[Outlook]:
    if store is None:
        return [Outlook(cell, cell.episodes, [], []) for cell in plan.cells]
    measures = ["turns", "input_tokens", "cached_tokens", "output_tokens", "cost_usd", "seconds"]
    columns = ["episode_id", "task_id", "repeat", "outcome", "overflowed_window", *measures]
    rows = store.table("episodes", columns).to_pylist()
    failed = {
        row["episode_id"] for row in rows if row["outcome"] not in (*FINAL_OUTCOMES, Outcome.INTERRUPTED)
    }
    finished = {
        row["episode_id"]: row | {"tokens": row["input_tokens"] + row["output_tokens"]}
        for row in rows
        if row["outcome"] in FINAL_OUTCOMES
    }
    overflowed = {row["episode_id"]: row["overflowed_window"] for row in rows if row["overflowed_window"]}
    finished_in_cell = defaultdict(list)
    for row in store.table("planned", ["cell_id", "episode_id"]).to_pylist():
        if row["episode_id"] in finished:
            finished_in_cell[row["cell_id"]].append(finished[row["episode_id"]])
    planned_ids = {cell.id for cell in plan.cells}
    left_behind = [
        row
        for row in store.table(
            "cells", ["cell_id", "benchmark", "backbone", "harness", "settings"]
        ).to_pylist()
        if row["cell_id"] not in planned_ids and finished_in_cell[row["cell_id"]]
    ]
    result = []
    for cell in plan.cells:
        window = min((backbone.window or 0 for backbone in cell.cell.backbones), default=0)
        outgrown = {each.id for each in cell.episodes if overflowed.get(each.id, math.inf) < window}
        new = [each for each in cell.episodes if each.id not in finished or each.id in outgrown]
        changes = changed_settings(cell, left_behind) if new and not finished_in_cell[cell.id] else []
        result.append(Outlook(cell, new, changes, finished_in_cell[cell.id], failed, outgrown=outgrown))
    return result


def _cost_now(cell: Cell, episode: dict[str, Any]) -> float | None:
    """What a finished episode would cost at the current price.

    The stored cost is kept where token totals are not enough to reprice it, as with tiers or cache writes.
    """
    stored: float | None = episode["cost_usd"]
    if len(cell.backbones) != 1 or not (rates := cell.backbones[0].rates).is_known:
        return stored
    if stored and (rates.tiers or rates.reasoning or cell.backbones[0].needs_cache_markers):
        return stored
    turns = max(episode["turns"], 1)
    usage = Usage(*(episode[name] / turns for name in ("input_tokens", "cached_tokens", "output_tokens")))
    return turns * (rates.cost(usage) or 0.0)


def changed_settings(cell: PlannedCell, stored: list[dict[str, Any]]) -> list[str]:
    candidates = []
    for row in stored:
        if cell.cell.labels.items() <= row.items():
            before, now = orjson.loads(row["settings"]), cell.settings
            keys = sorted(key for key in before | now if before.get(key) != now.get(key))
            candidates.append(
                [f"{key}: {before.get(key, 'default')} -> {now.get(key, 'default')}" for key in keys]
            )
    return min(candidates, key=len, default=[])
