"""How many repeats it takes for `compare` to find a difference of a given size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from evaluators.analysis.results import Results
from evaluators.analysis.standing import task_scores
from evaluators.analysis.statistics import detectable_difference, equal_clusters

_FEWEST_PILOT_TASKS = 5
# The variance of the difference of two right-or-wrong runs, at its largest: both are coin flips.
_COIN_FLIPS = 0.5
_MOST_REPEATS = 1000


@dataclass(frozen=True)
class Spread:
    """The variance of two cells' difference on a task is `lasting + noise / repeats`."""

    # Because one cell really is the better on some tasks and the worse on others. No repeat removes it.
    lasting: float = 0.0
    noise: float = _COIN_FLIPS
    # The most tasks that two cells of the pilot have both finished. With none, the figures are assumed.
    pilot_tasks: int = 0
    # Only a pilot with repeats can tell the two parts apart. Without, all is taken for noise.
    has_repeats: bool = False


@dataclass(frozen=True)
class Need:
    """What it takes to detect `difference` on one benchmark."""

    difference: float
    tasks: int
    spread: Spread
    # None if no number of repeats is enough.
    repeats: int | None
    # The smallest difference that endless repeats of these tasks would detect.
    floor: float
    # The number of such tasks that would do with one repeat.
    tasks_for_one_repeat: int


def measure_spread(results: Sequence[Results]) -> Spread:
    """Pooled over all pairs of these cells, which are of one data set, in their first metric."""
    cells = []
    for each in results:
        if each.metrics and each.scored:
            scores = each.scores(each.metrics[0])
            by_task = task_scores(each, scores)
            cells.append((by_task, np.nansum(scores**2) - by_task.episodes @ by_task.means**2))
    squares = freedom = runs = 0.0
    pilot_tasks = 0
    for (a, _), (b, _) in combinations(cells, 2):
        shared, in_a, in_b = np.intersect1d(a.tasks, b.tasks, True, return_indices=True)
        if len(shared) >= _FEWEST_PILOT_TASKS:
            squares += (len(shared) - 1) * float((a.means[in_a] - b.means[in_b]).var(ddof=1))
            runs += (len(shared) - 1) * float((1 / a.episodes[in_a] + 1 / b.episodes[in_b]).mean()) / 2
            freedom += len(shared) - 1
            pilot_tasks = max(pilot_tasks, len(shared))
    if not pilot_tasks:
        return Spread()
    # A small pilot may show no disagreement by luck, so count one more task on which both are coin flips.
    doubt = _COIN_FLIPS / (pilot_tasks + 1)
    total, repeated = squares / freedom, sum(int((each.episodes - 1).sum()) for each, _ in cells)
    if not repeated:
        return Spread(0.0, total + doubt, pilot_tasks)
    noise = 2 * sum(float(within) for _, within in cells) / repeated
    return Spread(max(total - noise * runs / freedom, 0.0), noise + doubt, pilot_tasks, has_repeats=True)


def need(difference: float, cluster_sizes: Sequence[int], spread: Spread) -> Need:
    """The lasting part is taken to be common to a cluster's tasks, which errs towards more repeats."""
    tasks, clusters = sum(cluster_sizes), equal_clusters(np.array(cluster_sizes))

    def detects(repeats: float, times_the_tasks: float = 1) -> float:
        variance = (spread.lasting / clusters + spread.noise / repeats / tasks) / times_the_tasks
        return detectable_difference(math.sqrt(variance), clusters * times_the_tasks)

    repeats = next((count for count in range(1, _MOST_REPEATS + 1) if detects(count) <= difference), None)
    # More tasks also mean more degrees of freedom, so a first estimate is worked out again.
    times = (detects(1) / difference) ** 2
    times *= (detects(1, max(times, 1)) / difference) ** 2 if times > 1 else 1
    return Need(difference, tasks, spread, repeats, detects(math.inf), math.ceil(times * tasks))
