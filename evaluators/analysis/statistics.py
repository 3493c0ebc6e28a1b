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
    # Whether every episode scored exactly 0 or 1.
    binary: bool

    @classmethod
    def of(cls, scores: Scores, tasks: NDArray[Any], clusters: NDArray[Any]) -> "TaskScores":
        """Averages the episodes' scores by task. NaN means that an episode has no score."""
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
    # The remaining fields are unknown for a cell that a race stopped.
    low: float | None = None
    high: float | None = None
    p_value: float | None = None
    test: str = "none"
    # The smallest true difference that would be found with a chance of `POWER`; None if there is none.
    detectable: float | None = None


def interval(scores: TaskScores) -> tuple[float, float]:
    """Returns Wilson's interval at the effective sample size.

    For a single right-or-wrong run of each task, that is the number of tasks. Otherwise it follows from the
    cluster-robust variance, as in Korn and Graubard (1998).
    """
    mean, tasks = float(scores.means.mean()), len(scores.means)
    error, clusters = _standard_error(scores.means, scores.clusters)
    if error == 0 or (scores.binary and clusters == scores.episodes.sum()):
        return _wilson(mean, clusters)
    # A small sample often misses rare extreme tasks, so add two imaginary clusters of the largest variance.
    largest = mean * (1 - mean) / clusters
    variance = max(error**2, (clusters * error**2 + 2 * largest) / (clusters + 2))
    trials = mean * (1 - mean) / variance
    if scores.binary:
        # The effective sample size must not exceed that of fully independent episodes.
        trials = min(trials, tasks**2 / float((1 / scores.episodes).sum()))
    return _wilson(mean, trials * (_Z / _t_quantile(1 - ALPHA / 2, max(clusters - 1, 1))) ** 2)


def _wilson(share: float, trials: float) -> tuple[float, float]:
    centre = (share * trials + _Z**2 / 2) / (trials + _Z**2)
    reach = _Z * math.sqrt(trials * share * (1 - share) + _Z**2 / 4) / (trials + _Z**2)
    return max(0.0, min(share, centre - reach)), min(1.0, max(share, centre + reach))


def paired_difference(differences: Scores, clusters: NDArray[Any], *, single_binary: bool) -> Difference:
    """Tests per-task differences. `single_binary` means that each side has one right-or-wrong run a task."""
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
        # The t test is too confident about a few similar disagreements, so p is at least that of a sign test.
        p_value = max(p_value, 2.0 ** (1 - disagreeing))
        if disagreeing < _FEWEST_DISAGREEMENTS or error == 0:
            # So few disagreements give no variance, so again add one cluster that each side wins.
            error = math.hypot(error, math.sqrt(2) / count)
        reach = _t_quantile(1 - ALPHA / 2, freedom) * error
        detectable = reach + _t_quantile(POWER, freedom) * error
    if disagreeing < _FEWEST_DISAGREEMENTS:
        # The smallest rate of disagreements that yields enough of them with a chance of `POWER`.
        detectable = max(detectable, float(special.gammaincinv(_FEWEST_DISAGREEMENTS, POWER)) / count)
    low, high = max(-1.0, centre - reach), min(1.0, centre + reach)
    return Difference(mean, low, high, min(1.0, p_value), test, detectable if detectable <= 1 else None)


def detectable_difference(error: float, clusters: float) -> float:
    """Returns the difference that the paired t test detects with a chance of `POWER`."""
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
    """Returns Cohen's kappa with quadratic weights, which equals the plain kappa for scores of 0 and 1.

    The interval is a jackknife over clusters, since verdicts on one task are not independent.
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
    """Applies Holm's correction, which keeps the chance of any false finding within `ALPHA`."""
    adjusted, largest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        largest = max(largest, (len(p_values) - rank) * p_values[index])
        adjusted[index] = min(1.0, largest)
    return adjusted


def _standard_error(values: Scores, clusters: NDArray[Any]) -> tuple[float, float]:
    """Returns the mean's jackknife standard error over clusters, and the effective number of clusters.

    For clusters of equal size these are the usual cluster-robust error and the plain count. For unequal sizes
    the usual figures would overstate the evidence, since a large cluster pulls the mean towards itself.
    """
    _, position, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    residuals = np.bincount(position, values - values.mean())
    count, worth = len(sizes), equal_clusters(sizes)
    if count == 1 or np.abs(residuals).max() < 1e-12:
        return 0.0, worth
    shifts = residuals / (len(values) - sizes)
    return math.sqrt((count - 1) / count * float((shifts**2).sum())), worth


def equal_clusters(sizes: NDArray[Any]) -> float:
    """Returns the effective number of clusters: how many of equal size would carry as much information."""
    return float(sizes.sum() ** 2 / (sizes**2).sum())


def _t_quantile(probability: float, freedom: float) -> float:
    # Imported here, because importing SciPy takes longer than computing a small leaderboard.
    from scipy import special

    return float(special.stdtrit(freedom, probability))
