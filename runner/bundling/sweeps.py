"""Reduces a store's runs to as few grids as will plan the same episodes.

A store can hold any set of cells, but each run was a grid. A run whose episodes another run includes is
dropped, and runs that differ in only one config group are merged.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import orjson

from evaluators.analysis.cells import StoredCell
from evaluators.store import Store
from harness_core.dotted import Data
from runner.planning.selection import matches
from runner.storage.migration import current_config, last_gradings

_SWEPT_GROUPS = ("backbone", "harness", "benchmark", "budget", "retriever", "sandbox", "judge")


@dataclass(frozen=True)
class Sweep:
    # The configs of each group, as JSON text.
    options: dict[str, tuple[bytes, ...]]
    repeats: int
    limit: int | None
    tasks: tuple[str, ...] | None
    # The ids of the tasks that `exclude_tasks` left out.
    excluded: frozenset[str]
    # For each cell, the record of the latest run that planned it.
    runs: dict[StoredCell, Data]
    # The record of the latest of its runs.
    latest: Data

    @property
    def selection(self) -> Data:
        """The settings that choose its tasks and repeats."""
        tasks = {"tasks": self.tasks and list(self.tasks), "exclude_tasks": sorted(self.excluded)}
        return {"repeats": self.repeats, "limit": self.limit, **tasks}

    def covers(self, other: "Sweep") -> bool:
        """Whether this sweep plans every episode of the other."""
        if self.limit is None:
            has_tasks = self.tasks in (None, other.tasks) and self.excluded <= other.excluded
        else:
            has_same_pool = (self.tasks, self.excluded) == (other.tasks, other.excluded)
            has_tasks = has_same_pool and other.limit is not None and other.limit <= self.limit
        return has_tasks and self.repeats >= other.repeats and self.runs.keys() >= other.runs.keys()

    def joined(self, earlier: "Sweep") -> "Sweep | None":
        differing = [
            group for group in _SWEPT_GROUPS if set(self.options[group]) != set(earlier.options[group])
        ]
        # A group with no option uses its default, which cannot be listed beside other options.
        if len(differing) > 1 or not all(self.options[g] and earlier.options[g] for g in differing):
            return None
        if differing == ["judge"] or self.selection != earlier.selection:
            return None
        options = {g: tuple(dict.fromkeys(earlier.options[g] + self.options[g])) for g in _SWEPT_GROUPS}
        return replace(self, options=options, runs=earlier.runs | self.runs)


def stored_sweeps(store: Store, cells: Sequence[StoredCell]) -> list[Sweep]:
    """The sweeps that together plan these cells, the largest first."""
    sweeps: list[Sweep] = []
    for sweep in _sweeps_of_runs(store, cells):
        sweeps = [*(each for each in sweeps if not sweep.covers(each)), sweep]
    while _join_two(sweeps):
        pass
    sweeps = [a for a in sweeps if not any(b.covers(a) and not a.covers(b) for b in sweeps)]
    return sorted(sweeps, key=lambda each: (each.limit is not None, -len(each.runs)))


def _join_two(sweeps: list[Sweep]) -> bool:
    for (place, earlier), (later_place, later) in combinations(enumerate(sweeps), 2):
        if joined := later.joined(earlier):
            sweeps[later_place] = joined
            del sweeps[place]
            return True
    return False


def _sweeps_of_runs(store: Store, cells: Sequence[StoredCell]) -> Iterator[Sweep]:
    """One sweep for each run and benchmark, the oldest first."""
    gradings, task_ids = last_gradings(store), defaultdict(set)
    for task in store.table("tasks", ["dataset_id", "task_id"]).to_pylist():
        task_ids[task["dataset_id"]].add(task["task_id"])
    for run in map(current_config, store.runs()):
        by_dataset = defaultdict(list)
        for cell in cells:
            if cell.cell_id in run["cells"]:
                by_dataset[cell.dataset_id].append(cell)
        settings = run["settings"]
        for dataset_id, own in by_dataset.items():
            graded = {group: gradings[dataset_id][group] for group in ("benchmark", "judge")}
            configs = [run["cells"][cell.cell_id] | graded for cell in own]
            options = {group: _distinct(config.get(group) for config in configs) for group in _SWEPT_GROUPS}
            official = run.get("official_budgets", {}).get(dataset_id)
            if options["budget"] == _distinct([official]):
                options["budget"] = ()
            tasks = settings["tasks"] and tuple(sorted(task_ids[dataset_id].intersection(settings["tasks"])))
            patterns = settings.get("exclude_tasks", ())
            excluded = frozenset(each for each in task_ids[dataset_id] if matches(each, patterns))
            runs = dict.fromkeys(own, run)
            yield Sweep(options, settings["repeats"], settings["limit"], tasks, excluded, runs, run)


def _distinct(configs: Any) -> tuple[bytes, ...]:
    return tuple(dict.fromkeys(orjson.dumps(config) for config in configs if config))
