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
from evaluators.analysis.standing import standing, task_scores
from evaluators.analysis.statistics import Scores, detectable_difference, equal_clusters
from evaluators.store import Store
from harness_core.errors import BadInput

_FEWEST_PILOT_TASKS = 5
# The variance of the difference of two right-or-wrong runs, at its largest: both are coin flips.
_COIN_FLIPS = 0.5
_MOST_REPEATS = 100
_MOST_TASKS = 10**12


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
    """What it takes to detect a difference of so many `points` on one benchmark."""

    points: float
    tasks: int
    spread: Spread
    # None if even very many are not enough.
    repeats: int | None
    # The smallest difference, in points, that endless repeats of these tasks would detect.
    floor: float
    # The number of such tasks that would do with one repeat.
    tasks_for_one_repeat: int


def measure_spread(results: Sequence[Results]) -> Spread:
    """Pooled over all pairs of these cells, which are of one data set, in their first metric."""
    scored = [each for each in results if each.metrics and each.scored]
    tasks = np.unique([task for each in scored for task in each.column("task")])
    # By cell and task.
    means, repeats = np.zeros((2, len(scored), len(tasks)))
    within = 0.0
    for index, each in enumerate(scored):
        scores = each.scores(each.metrics[0])
        by_task = task_scores(each, scores)
        places = np.searchsorted(tasks, by_task.tasks)
        means[index, places], repeats[index, places] = by_task.means, by_task.episodes
        within += float(np.nansum(scores**2) - by_task.episodes @ by_task.means**2)
    known = (repeats > 0) * 1.0

    # By pair of cells, and over the tasks that both have.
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
    """The lasting part is taken to be common to a cluster's tasks, which errs towards more repeats."""
    if not 0.01 <= points <= 100:
        raise BadInput(f"The difference to detect is in points, from 0.01 to 100, and not {points:g}.")
    tasks, clusters = sum(cluster_sizes), equal_clusters(np.array(cluster_sizes))

    def detects(repeats: float, times_the_tasks: float = 1) -> float:
        variance = (spread.lasting / clusters + spread.noise / repeats / tasks) / times_the_tasks
        return 100 * detectable_difference(math.sqrt(variance), clusters * times_the_tasks)

    repeats = next((count for count in range(1, _MOST_REPEATS + 1) if detects(count) <= points), None)
    enough = bisect_left(range(1, _MOST_TASKS), True, key=lambda count: detects(1, count / tasks) <= points)
    return Need(points, tasks, spread, repeats, detects(math.inf), enough + 1)


def need_records(stores: Sequence[Store], results: Sequence[Results], points: float) -> list[dict[str, Any]]:
    """One for each benchmark, for all its tasks. The cost is that of the episodes that these cells lack."""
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
