"""Scores as they would be if each episode were cut off at some spend.

They are computed from one run. A model that is told of a smaller budget may act differently, so they are not
the scores of a real run under that budget.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from evaluators.analysis.joins import with_columns
from evaluators.analysis.results import Results
from evaluators.analysis.statistics import Scores

# Each measure, and the columns of `episodes/` that add up to it.
MEASURES = {"turns": ("turns",), "tokens": ("input_tokens", "output_tokens"), "usd": ("cost_usd",)}
_MOST_POINTS = 8


def spent(results: Results, measure: str) -> Scores:
    """Returns each episode's spend. It is NaN if the episode has not started, or its price is unknown."""
    total: Scores = np.sum([results.column(name) for name in MEASURES[measure]], axis=0, dtype=float)
    return total


def is_known(results: Results, measure: str) -> bool:
    return not np.isnan(spent(results, measure)[results.column("scored")]).any()


def cut_off(results: Results, measure: str, limit: float, share: float = 1) -> Results:
    """The same episodes, with those that spent more than `limit` counted as wrong.

    With a `share`, these are the expected scores if each episode is run only with that chance.
    """
    # The margin keeps rounding error from pushing a cost that equals the limit over it.
    weights = (spent(results, measure) <= limit * (1 + 1e-9)) * share
    metrics = results.ranking_metrics
    scores = {
        f"metric:{name}": pa.array(results.scores(name) * weights, from_pandas=True) for name in metrics
    }
    return replace(results, rows=with_columns(results.rows, scores), only=metrics)


def solved_within(results: Results, metric: str, measure: str) -> tuple[Scores, Scores]:
    """Returns the curve for a plot: each amount that an episode spent, and the score with that cut-off."""
    scores = results.scores(metric)
    amounts, weights, rows = _weighted_spend(results, measure, ~np.isnan(scores))
    return amounts, np.cumsum(scores[rows] * weights)


def round_limits(results: Sequence[Results], measure: str) -> list[float]:
    """Returns a few round limits that span the scored episodes' spend. The last one cuts off nothing."""
    amounts = np.concatenate([spent(each, measure)[each.column("scored")] for each in results])
    amounts = amounts[amounts > 0]
    if not len(amounts):
        return []
    least, most = float(amounts.min()), float(amounts.max())
    powers = range(math.floor(math.log10(least)), math.ceil(math.log10(most)) + 1)
    for digits in ((1, 2, 3, 4, 5, 6, 8), (1, 2, 3, 5), (1, 2, 5), (1, 3), (1,)):
        numbers = [float(f"{digit}e{power}") for power in powers for digit in digits]
        limits = [n for n in numbers if least <= n < most] + [min(n for n in numbers if n >= most)]
        if len(limits) <= _MOST_POINTS:
            break
    return limits


@dataclass(frozen=True)
class EqualCost:
    """How the more expensive of two cells is limited to the cheaper one's spend.

    Either its episodes are cut off at a limit, or it attempts only a share of the tasks, whichever loses
    fewer episodes. A cut-off alone would fail every episode of a cell that always costs slightly more. Scores
    play no part in the choice, since picking the higher of two would overstate the cell.
    """

    measure: str
    # Each cell's actual mean spend for an episode, on the tasks that both finished.
    a_mean: float
    b_mean: float
    # The most that an episode of the more expensive cell may spend.
    limit: float | None = None
    # The share of the tasks that it attempts.
    share: float = 1.0

    def apply(self, a: Results, b: Results) -> tuple[Results, Results]:
        held = partial(cut_off, limit=math.inf if self.limit is None else self.limit, share=self.share)
        whole = partial(cut_off, limit=math.inf)
        for_a, for_b = (held, whole) if self.a_mean > self.b_mean else (whole, held)
        return for_a(a, self.measure), for_b(b, self.measure)


def equal_cost(a: Results, b: Results) -> EqualCost | None:
    """Equalises dollars, or tokens if a price is unknown or zero. Returns `None` if no task is shared."""
    shared = np.intersect1d(*(side.column("task")[side.column("scored")] for side in (a, b)))
    if not len(shared):
        return None
    priced = all(is_known(side, "usd") and np.nansum(spent(side, "usd")) > 0 for side in (a, b))
    measure = "usd" if priced else "tokens"
    sides = [
        _weighted_spend(side, measure, side.column("scored") & np.isin(side.column("task"), shared))
        for side in (a, b)
    ]
    a_mean, b_mean = (float(amounts @ weights) for amounts, weights, _ in sides)
    least, most = sorted((a_mean, b_mean))
    amounts, weights, _ = sides[0] if a_mean > b_mean else sides[1]
    if math.isclose(least, most):
        return EqualCost(measure, a_mean, b_mean)
    # The mean spend if the limit were each episode's own spend. It is linear between those points.
    means = np.cumsum(amounts * weights) + amounts * (1 - np.cumsum(weights))
    limit = float(np.interp(least, [0, *means], [0, *amounts]))
    if weights[amounts <= limit].sum() >= least / most:
        return EqualCost(measure, a_mean, b_mean, limit=limit)
    return EqualCost(measure, a_mean, b_mean, share=least / most)


def _weighted_spend(results: Results, measure: str, kept: NDArray[np.bool_]) -> tuple[Scores, Scores, Any]:
    """Returns the sorted spend of the `kept` episodes, their weights and their rows. Tasks weigh equally."""
    _, position, repeats = np.unique(results.column("task")[kept], return_inverse=True, return_counts=True)
    amounts = spent(results, measure)[kept]
    order = np.argsort(amounts)
    return amounts[order], 1 / (repeats[position][order] * len(repeats)), np.flatnonzero(kept)[order]
