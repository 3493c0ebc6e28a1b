"""Turns a store's runs into as few grids as plan the same episodes.

A store can hold any set of cells, but each run was a grid. So a run that another covers is left out, and
runs that differ in one group alone are joined.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import orjson

from evaluators.analysis.cells import StoredCell
from evaluators.store import Store
from runner.config.dotted import Data
from runner.storage.migration import current_config, last_gradings

_SWEPT_GROUPS = ("backbone", "harness", "benchmark", "budget", "retriever", "sandbox", "judge")


@dataclass(frozen=True)
class Sweep:
    # The configs of each group, as JSON text.
    options: dict[str, tuple[bytes, ...]]
    repeats: int
    limit: int | None
    tasks: tuple[str, ...] | None
    # For each cell, the record of the latest run that planned it.
    runs: dict[StoredCell, Data]
    # The record of the latest of its runs.
    latest: Data

    def covers(self, other: "Sweep") -> bool:
        has_limit = self.limit is not None and (other.limit is None or other.limit > self.limit)
        has_tasks = (self.tasks is None and self.limit is None) or (
            self.tasks == other.tasks and not has_limit
        )
        return has_tasks and self.repeats >= other.repeats and self.runs.keys() >= other.runs.keys()

    def joined(self, earlier: "Sweep") -> "Sweep | None":
        differing = [
            group for group in _SWEPT_GROUPS if set(self.options[group]) != set(earlier.options[group])
        ]
        # With no option, a group has its default, which cannot stand in a list.
        if len(differing) > 1 or not all(self.options[g] and earlier.options[g] for g in differing):
            return None
        if (self.repeats, self.limit, self.tasks) != (earlier.repeats, earlier.limit, earlier.tasks):
            return None
        if differing == ["judge"]:
            return None
        options = {g: tuple(dict.fromkeys(earlier.options[g] + self.options[g])) for g in _SWEPT_GROUPS}
        return replace(self, options=options, runs=earlier.runs | self.runs)


def stored_sweeps(store: Store, cells: Sequence[StoredCell]) -> list[Sweep]:
    """The largest first."""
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
    """One for each run and benchmark, the oldest first."""
    gradings, task_ids = last_gradings(store), defaultdict(set)
    for task in store.table("tasks", ["dataset_id", "task_id"]).to_pylist():
        task_ids[task["dataset_id"]].add(task["task_id"])
    for path in sorted((store.folder / "runs").glob("[!.]*.json")):
        run = current_config(orjson.loads(path.read_bytes())) | {"name": path.stem}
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
            yield Sweep(options, settings["repeats"], settings["limit"], tasks, dict.fromkeys(own, run), run)


def _distinct(configs: Any) -> tuple[bytes, ...]:
    return tuple(dict.fromkeys(orjson.dumps(config) for config in configs if config))
