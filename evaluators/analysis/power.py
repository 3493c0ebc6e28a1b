"""How many repeats it takes for `compare` to find a difference of a given size."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from evaluators.analysis.joins import read_tasks
from evaluators.analysis.results import Results
from evaluators.analysis.standing import standing
from evaluators.analysis.statistics import Scores, detectable_difference, equal_clusters
from evaluators.store import Store
from harness_core.errors import BadInput

_FEWEST_PILOT_TASKS = 5
# The largest possible variance of the difference between two right-or-wrong runs: both are coin flips.
_COIN_FLIPS = 0.5
_MOST_REPEATS = 100
_MOST_TASKS = 10**12


@dataclass(frozen=True)
class Spread:
    """The variance of two cells' difference on a task is `lasting + noise / repeats`."""

    # The variance that repeats cannot reduce: a cell really is better on some tasks and worse on others.
    lasting: float = 0.0
    noise: float = _COIN_FLIPS
    # The most tasks that two cells of the pilot both finished. If it is 0, the variances are assumed.
    pilot_tasks: int = 0
    # Only a pilot with repeats can separate the two parts. Without repeats, all variance is treated as noise.
    has_repeats: bool = False


@dataclass(frozen=True)
class Need:
    """What it takes to detect a difference of so many `points` on one benchmark."""

    points: float
    tasks: int
    spread: Spread
    # The repeats needed, or None if even `_MOST_REPEATS` are not enough.
    repeats: int | None
    # The smallest difference, in points, that endless repeats of these tasks would detect.
    floor: float
    # The number of similar tasks that would be enough with a single repeat.
    tasks_for_one_repeat: int


def measure_spread(results: Sequence[Results]) -> Spread:
    """Estimates the spread in the first metric, pooled over all pairs of these cells of one data set."""
    scored = [each for each in results if each.metrics and each.scored]
    tasks = np.unique([task for each in scored for task in each.column("task")])
    # These arrays are indexed by cell and task.
    means, repeats = np.zeros((2, len(scored), len(tasks)))
    within = 0.0
    for index, each in enumerate(scored):
        scores = each.scores(each.metrics[0])
        by_task = each.by_task(each.metrics[0])
        places = np.searchsorted(tasks, by_task.tasks)
        means[index, places], repeats[index, places] = by_task.means, by_task.episodes
        within += float(np.nansum(scores**2) - by_task.episodes @ by_task.means**2)
    known = (repeats > 0) * 1.0

    # From here on, values are for each pair of cells, summed over the tasks that both finished.
    shared = known @ known.T
    pairs = np.triu(shared >= _FEWEST_PILOT_TASKS, 1)
    if not pairs.any():
        return Spread()

    def summed(values: Scores, sign: int = 1) -> Scores:
        own = values @ known.T
        both: Scores = (own + sign * own.T)[pairs]
        return both

    count, pilot_tasks = shared[pairs], int(shared[pairs].max())
    squares = summed(means**2) - 2 * (means @ means.T)[pairs] - summed(means, -1) ** 2 / count
    total = float(squares.sum() / (count - 1).sum())
    # A small pilot may show no disagreement by luck, so count one more task on which both are coin flips.
    doubt = _COIN_FLIPS / (pilot_tasks + 1)
    if not (repeated := float((repeats - known).sum())):
        return Spread(0.0, total + doubt, pilot_tasks)
    noise = 2 * within / repeated
    noise_left = float(summed(known / np.maximum(repeats, 1)).sum() / count.sum()) * noise / 2
    return Spread(max(total - noise_left, 0.0), noise + doubt, pilot_tasks, has_repeats=True)


def need(points: float, cluster_sizes: Sequence[int], spread: Spread) -> Need:
    """Assumes that a cluster's tasks share the lasting variance, which errs towards more repeats."""
    if not 0.01 <= points <= 100:
        raise BadInput(f"The difference to detect must be from 0.01 to 100 points, not {points:g}.")
    tasks, clusters = sum(cluster_sizes), equal_clusters(np.array(cluster_sizes))

    def detects(repeats: float, times_the_tasks: float = 1) -> float:
        variance = (spread.lasting / clusters + spread.noise / repeats / tasks) / times_the_tasks
        return 100 * detectable_difference(math.sqrt(variance), clusters * times_the_tasks)

    repeats = next((count for count in range(1, _MOST_REPEATS + 1) if detects(count) <= points), None)
    enough = bisect_left(range(1, _MOST_TASKS), True, key=lambda count: detects(1, count / tasks) <= points)
    return Need(points, tasks, spread, repeats, detects(math.inf), enough + 1)


def need_records(stores: Sequence[Store], results: Sequence[Results], points: float) -> list[dict[str, Any]]:
    """Returns a record for each whole benchmark. The cost is that of the episodes still needed."""
    tasks, records = read_tasks(stores, ["cluster"]).to_pylist(), []
    for dataset_id in dict.fromkeys(each.cell.dataset_id for each in results):
        own = [each for each in results if each.cell.dataset_id == dataset_id]
        clusters = (
            task["cluster"] or (task["task_id"],) for task in tasks if task["dataset_id"] == dataset_id
        )
        found = need(points, list(Counter(clusters).values()), measure_spread(own))
        record = {"benchmark": own[0].cell.benchmark, **asdict(found), "new_episodes": None, "cost_usd": None}
        if repeats := found.repeats:
            done = [(each.column("scored") & (each.column("repeat") < repeats)).sum() for each in own]
            lacking = repeats * found.tasks - np.array(done)
            cost = lacking @ np.array([standing(each).mean_cost_usd for each in own], float)
            record |= {
                "new_episodes": int(lacking.sum()),
                "cost_usd": None if np.isnan(cost) else float(cost),
            }
        spread = record.pop("spread")
        records.append(record | spread)
    return records
