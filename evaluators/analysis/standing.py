"""One cell's scores, counts and spend: a row of the leaderboard."""

import statistics
from dataclasses import dataclass, replace

import numpy as np

from evaluators.analysis.eliminations import ELIMINATED
from evaluators.analysis.results import SUPERSEDED, Results
from evaluators.analysis.statistics import Scores, TaskScores, interval


@dataclass(frozen=True)
class Score:
    """A score and its uncertainty, from 0 to 1. Every task weighs the same, however often it was repeated."""

    mean: float | None = None
    low: float | None = None
    high: float | None = None
    # The standard deviation between repeats that cover every task, on the tasks that all of them finished.
    sd: float | None = None
    # The score if every missing episode were wrong, and if every one were right.
    worst: float | None = None
    best: float | None = None

    def fields(self, name: str) -> dict[str, float | None]:
        """Returns the mean and its interval as fields of a JSON or CSV record."""
        return {name: self.mean, f"{name}_low": self.low, f"{name}_high": self.high}


@dataclass(frozen=True)
class Standing:
    results: Results
    scores: dict[str, Score]
    planned: int
    scored: int
    failed: int
    tasks: int
    # The fewest and the most repeats of any task. They differ if a pilot had more repeats than the sweep.
    repeats: int
    most_repeats: int
    # These three cover only the scored episodes.
    median_turns: float | None
    mean_tokens: float | None
    mean_cost_usd: float | None
    # These totals include failed and withdrawn episodes. A cost is None if any part of it is unknown.
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    cost_usd: float | None
    estimated_cost_usd: float
    judge_cost_usd: float | None

    @property
    def complete(self) -> bool:
        """Whether every planned episode is scored. A cell that a race eliminated also counts as complete."""
        return self.scored == self.planned or self.eliminated

    @property
    def eliminated(self) -> bool:
        return self.results.elimination is not None

    @property
    def incomplete(self) -> bool:
        """Whether repeating the run would add scores."""
        return not self.complete

    @property
    def status(self) -> str:
        return ELIMINATED if self.eliminated else "complete" if self.complete else "incomplete"


def estimate(results: Results, by_task: TaskScores) -> Score:
    """The mean over tasks, with its interval."""
    if not len(by_task.means):
        return Score()
    # An interval assumes a fixed sample size, so a cell that a race stopped for low scores gets none.
    return Score(float(by_task.means.mean()), *(() if results.elimination else interval(by_task)))


def standing(results: Results) -> Standing:
    scored = results.column("scored")
    spent = replace(results, rows=results.all_rows).column
    tokens = (results.column("input_tokens") + results.column("output_tokens"))[scored]
    cost = _total(results.column("cost_usd")[scored])
    repeats = np.unique(results.column("task"), return_counts=True)[1]
    return Standing(
        results,
        scores={metric: _score(results, metric) for metric in results.metrics},
        planned=len(results),
        scored=results.scored,
        failed=results.failed,
        tasks=len(repeats),
        repeats=int(repeats.min()),
        most_repeats=int(repeats.max()),
        median_turns=float(np.median(results.column("turns")[scored])) if scored.any() else None,
        mean_tokens=float(tokens.mean()) if scored.any() else None,
        mean_cost_usd=cost / results.scored if cost is not None and scored.any() else None,
        input_tokens=int(np.nansum(spent("input_tokens"))),
        cached_tokens=int(np.nansum(spent("cached_tokens"))),
        output_tokens=int(np.nansum(spent("output_tokens"))),
        cost_usd=_total(spent("cost_usd")[spent("started")]),
        estimated_cost_usd=float(np.nansum(spent("estimated_cost_usd"))),
        judge_cost_usd=_total(spent("judge_cost_usd")),
    )


def _total(costs: Scores) -> float | None:
    return None if np.isnan(costs).any() else float(costs.sum())


def _score(results: Results, metric: str) -> Score:
    values, missing = results.scores(metric), ~results.column("scored")
    score = estimate(results, results.by_task(metric))
    worst = best = score.mean
    if metric == SUPERSEDED:
        worst = best = None
    elif missing.any():
        worst, best = (
            float(results.averaged_by_task(np.where(missing, value, values)).means.mean()) for value in (0, 1)
        )
    sd = None if score.low is None else _sd_of_repeats(results, values)
    return replace(score, sd=sd, worst=worst, best=best)


def _sd_of_repeats(results: Results, values: Scores) -> float | None:
    task, repeat = results.column("task"), results.column("repeat")
    # Skip repeats that cover only a pilot's few tasks, since scores on so few tasks vary far more.
    planned, sizes = np.unique(repeat, return_counts=True)
    known = ~np.isnan(values) & np.isin(repeat, planned[sizes == len(np.unique(task))])
    repeats = np.unique(repeat[known])
    tasks, finished = np.unique(task[known], return_counts=True)
    shared = known & np.isin(task, tasks[finished == len(repeats)])
    if len(repeats) < 2 or not shared.any():
        return None
    return statistics.stdev(float(values[shared & (repeat == number)].mean()) for number in repeats)
