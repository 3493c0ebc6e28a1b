"""Intervals and paired tests for scores from 0 to 1. The task is the unit: repeats are not new evidence."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

ALPHA = 0.05
POWER = 0.8
_Z = NormalDist().inv_cdf(1 - ALPHA / 2)
# With fewer disagreements than this, no exact two-sided test can reach `ALPHA`.
_FEWEST_DISAGREEMENTS = math.ceil(1 - math.log2(ALPHA))

Scores = NDArray[np.float64]


@dataclass(frozen=True)
class TaskScores:
    """The mean score of each task that has one, in the order of the tasks' numbers."""

    tasks: NDArray[Any]
    clusters: NDArray[Any]
    means: Scores
    episodes: NDArray[Any]
    # Every episode scored 0 or 1.
    binary: bool

    @classmethod
    def of(cls, scores: Scores, tasks: NDArray[Any], clusters: NDArray[Any]) -> "TaskScores":
        """From one value an episode. NaN is no score."""
        known = ~np.isnan(scores)
        scores = scores[known]
        numbers, first, position, episodes = np.unique(
            tasks[known], return_index=True, return_inverse=True, return_counts=True
        )
        means = np.bincount(position, scores, len(numbers)) / episodes
        return cls(numbers, clusters[known][first], means, episodes, bool(np.isin(scores, (0, 1)).all()))


@dataclass(frozen=True)
class Difference:
    difference: float
    # The rest is unknown for a cell that a race stopped.
    low: float | None = None
    high: float | None = None
    p_value: float | None = None
    test: str = "none"
    # The smallest true difference that would be found with a chance of `POWER`; None if there is none.
    detectable: float | None = None


def interval(scores: TaskScores) -> tuple[float, float]:
    """Wilson's interval, at the number of independent trials that the scores are worth.

    That is the number of tasks for single right-or-wrong runs. Otherwise it follows from the
    cluster-robust variance, as in Korn and Graubard (1998).
    """
    mean, tasks = float(scores.means.mean()), len(scores.means)
    error, clusters = _standard_error(scores.means, scores.clusters)
    if error == 0 or (scores.binary and clusters == scores.episodes.sum()):
        return _wilson(mean, clusters)
    # A small sample often misses the rare extreme task, so add two clusters that are all or nothing.
    largest = mean * (1 - mean) / clusters
    variance = max(error**2, (clusters * error**2 + 2 * largest) / (clusters + 2))
    trials = mean * (1 - mean) / variance
    if scores.binary:
        # Luck in a small sample must not make it worth more than if every episode were independent.
        trials = min(trials, tasks**2 / float((1 / scores.episodes).sum()))
    return _wilson(mean, trials * (_Z / _t_quantile(1 - ALPHA / 2, max(clusters - 1, 1))) ** 2)


def _wilson(share: float, trials: float) -> tuple[float, float]:
    centre = (share * trials + _Z**2 / 2) / (trials + _Z**2)
    reach = _Z * math.sqrt(trials * share * (1 - share) + _Z**2 / 4) / (trials + _Z**2)
    return max(0.0, min(share, centre - reach)), min(1.0, max(share, centre + reach))


def paired_difference(differences: Scores, clusters: NDArray[Any], *, single_binary: bool) -> Difference:
    """From each task's difference. `single_binary`: both sides are one right-or-wrong run of each task."""
    from scipy import special

    # Means of the same scores in another order can differ in the last bit.
    differences = np.where(np.abs(differences) < 1e-12, 0.0, differences)
    mean, tasks = float(differences.mean()), len(differences)
    error, count = _standard_error(differences, clusters)
    disagreeing = len(np.unique(clusters[differences != 0]))
    if single_binary and count == tasks:
        test, wins = "exact McNemar", int((differences > 0).sum())
        p_value = 2 * float(special.bdtr(min(wins, disagreeing - wins), disagreeing, 0.5))
        # Bonett and Price (2012): Wald's interval after adding one task that each side wins.
        centre = mean * tasks / (tasks + 2)
        error = math.sqrt(((disagreeing + 2) / (tasks + 2) - centre**2) / (tasks + 2))
        reach = _Z * error
        detectable = reach + NormalDist().inv_cdf(POWER) * error + 1 / tasks
    else:
        test, centre, freedom = "clustered paired t", mean, max(count - 1, 1)
        p_value = 2 * float(special.stdtr(freedom, -abs(mean) / error)) if error else float(mean == 0)
        # The t test overrates a few like disagreements. All of them falling one way is this likely.
        p_value = max(p_value, 2.0 ** (1 - disagreeing))
        if disagreeing < _FEWEST_DISAGREEMENTS or error == 0:
            # Too little to estimate a variance from, so again add one cluster that each side wins.
            error = math.hypot(error, math.sqrt(2) / count)
        reach = _t_quantile(1 - ALPHA / 2, freedom) * error
        detectable = reach + _t_quantile(POWER, freedom) * error
    if disagreeing < _FEWEST_DISAGREEMENTS:
        # The rate of disagreements at which enough of them turn up.
        detectable = max(detectable, float(special.gammaincinv(_FEWEST_DISAGREEMENTS, POWER)) / count)
    low, high = max(-1.0, centre - reach), min(1.0, centre + reach)
    return Difference(mean, low, high, min(1.0, p_value), test, detectable if detectable <= 1 else None)


def detectable_difference(error: float, clusters: float) -> float:
    """What the paired t test finds with a chance of `POWER`, at this standard error."""
    freedom = max(clusters - 1, 1)
    return max(
        (_t_quantile(1 - ALPHA / 2, freedom) + _t_quantile(POWER, freedom)) * error,
        # However small the error, enough clusters must disagree.
        0.0 if clusters >= _FEWEST_DISAGREEMENTS else math.inf,
    )


@dataclass(frozen=True)
class Kappa:
    # None if both graders gave every episode the same score.
    value: float | None = None
    low: float | None = None
    high: float | None = None


def kappa(first: Scores, second: Scores, clusters: NDArray[Any]) -> Kappa:
    """Cohen's, with quadratic weights, which for scores of 0 and 1 is the plain one.

    The interval is the jackknife's over clusters, since verdicts on one task are not independent.
    """
    _, position, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    terms = (np.ones(len(first)), first, second, first**2 + second**2, (first - second) ** 2)
    sums = np.array([np.bincount(position, term) for term in terms])
    totals = sums.sum(1, keepdims=True)
    # The first column is for all episodes, and each further one leaves a cluster out.
    count, a, b, squares, apart = np.hstack([totals, totals - sums])
    with np.errstate(invalid="ignore", divide="ignore"):
        by_chance = squares - 2 * a * b / count
        values = np.where(by_chance > 1e-9, 1 - apart / by_chance, np.nan)
    value, error = float(values[0]), math.sqrt((len(sizes) - 1) * values[1:].var())
    if not error > 1e-9:
        return Kappa(None if math.isnan(value) else value)
    reach = _t_quantile(1 - ALPHA / 2, max(equal_clusters(sizes) - 1, 1)) * error
    return Kappa(value, max(-1.0, value - reach), min(1.0, value + reach))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of any false finding among them stays within `ALPHA`."""
    adjusted, largest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        largest = max(largest, (len(p_values) - rank) * p_values[index])
        adjusted[index] = min(1.0, largest)
    return adjusted


def _standard_error(values: Scores, clusters: NDArray[Any]) -> tuple[float, float]:
    """The mean's standard error by the jackknife over clusters, and how many equal clusters they are worth.

    For equal clusters these are the usual cluster-robust error and the count. For unequal ones those
    would overstate the evidence, since a large cluster draws the mean towards itself.
    """
    _, position, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    residuals = np.bincount(position, values - values.mean())
    count, worth = len(sizes), equal_clusters(sizes)
    if count == 1 or np.abs(residuals).max() < 1e-12:
        return 0.0, worth
    shifts = residuals / (len(values) - sizes)
    return math.sqrt((count - 1) / count * float((shifts**2).sum())), worth


def equal_clusters(sizes: NDArray[Any]) -> float:
    """How many clusters of one size these are worth."""
    return float(sizes.sum() ** 2 / (sizes**2).sum())


def _t_quantile(probability: float, freedom: float) -> float:
    # Imported late: it takes longer than the whole of a small leaderboard.
    from scipy import special

    return float(special.stdtrit(freedom, probability))
