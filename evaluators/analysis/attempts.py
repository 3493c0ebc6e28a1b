"""Estimates pass@k and pass^k from a task's repeats."""

from dataclasses import dataclass
from math import comb

import numpy as np

from evaluators.analysis.results import Results
from evaluators.analysis.standing import Score, estimate
from evaluators.analysis.statistics import TaskScores


@dataclass(frozen=True)
class Attempts:
    """Scores over the tasks that have at least k scored repeats."""

    # The best of k attempts: for right-or-wrong scores, the chance that any is right (pass@k).
    best: Score
    # The worst of k: the chance that all are right (pass^k).
    worst: Score
    tasks: int


def k_attempts(results: Results, metric: str, k: int) -> Attempts:
    """Averages over every way to choose k of a task's repeats, which is unbiased.

    With c of n repeats right, that is 1 - C(n - c, k) / C(n, k) for the best, and C(c, k) / C(n, k) for the
    worst.
    """
    scores, tasks, clusters = results.scores(metric), results.column("task"), results.column("cluster")
    order = np.lexsort((scores, tasks))
    order = order[~np.isnan(scores[order])]
    _, first, position, counts = np.unique(
        tasks[order], return_index=True, return_inverse=True, return_counts=True
    )
    repeats, below = counts[position], np.arange(len(order)) - first[position]
    enough = counts >= k

    def extreme(others: list[int]) -> Score:
        """A repeat is the best (or worst) of k if the rest come from the `others` below (or above) it."""
        weights = [comb(m, k - 1) / (comb(n, k) or 1) for m, n in zip(others, repeats.tolist(), strict=True)]
        means = np.bincount(position, scores[order] * weights, len(counts))[enough].clip(0, 1)
        rows = order[first[enough]]
        # Each task gives one estimate, so it counts as one trial in the interval.
        return estimate(results, TaskScores.of(means, tasks[rows], clusters[rows]))

    return Attempts(extreme(below.tolist()), extreme((repeats - 1 - below).tolist()), int(enough.sum()))
