"""Opens a store for writing, and records plans in it."""

import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import filelock
import orjson
import pyarrow.compute as pc

from evaluators.analysis.cells import read_cells
from evaluators.benchmarks.benchmark import Item
from evaluators.duplicates import rule_for
from evaluators.reports.published import Published, parse_published
from evaluators.scoring.grader import Key, encode_key
from evaluators.scoring.grading import Grading
from evaluators.store import ARTIFACTS, DISPLACED, FORMAT_FILE, Store
from harness_core.backbones.backbone import Backbone
from harness_core.backbones.prices import Price
from harness_core.digests import digest
from harness_core.errors import BadInput
from harness_core.secrets import redact
from harness_core.trace.events import FORMAT_VERSION
from harness_core.trace.schemas import SCHEMAS
from runner.bundling.recording import SourceKeeper, versions
from runner.config.stored import stored
from runner.console import say
from runner.planning.comparable import comparable_figures
from runner.planning.plan import LoadedBenchmark, Plan, PlannedCell
from runner.storage.files import DRAFTS, new_part, replace_files, replacing, write_rows
from runner.storage.indexing_costs import indexing_spend
from runner.storage.migration import migrate, rename_old_artifacts, write_format
from runner.storage.recovery import Recovery
from runner.storage.shelf import episode_shelf, grade_shelf

_INSTANT = timedelta(microseconds=1)


class StoreWriter:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.episodes = episode_shelf(store)
        self.grades = grade_shelf(store)
        self._sources = SourceKeeper(store)

    def total_spend(self, backbones: Iterable[Backbone] = ()) -> float:
        """What counts against the cap, in USD.

        A call that was made before its price was known counts at the latest price that its backbone was
        given, in an earlier run or among `backbones`.
        """
        recorded = (pair for run in self.store.runs() for pair in run["prices"].items())
        given = [(name, Price.model_validate(record)) for name, record in recorded]
        given += [(backbone.name, backbone.rates) for backbone in backbones]
        prices = {name: price for name, price in given if price.is_known}
        calls = sum(
            shelf.charged_usd() + shelf.unpriced_usd(prices) for shelf in (self.episodes, self.grades)
        )
        return calls + indexing_spend(self.store.folder)

    def record_plan(self, plan: Plan) -> None:
        folder = self.store.folder
        for data in plan.benchmarks:
            self.record_tasks(data.id, _task_rows(data))
        marks = {cell.cell_id: cell.unofficial for cell in read_cells(self.store)}
        cells = [row | {"unofficial": marks[row["cell_id"]]} for row in self.store.table("cells").to_pylist()]
        self._rewrite("cells", cells + [_cell_row(cell, marks.get(cell.id, [])) for cell in plan.cells])
        self.record_gradings(plan.gradings)
        planned = self.store.table("planned", ["cell_id", "episode_id"]).to_pydict()
        known = set(zip(planned["cell_id"], planned["episode_id"], strict=True))
        new = [
            {
                "cell_id": cell.id,
                "episode_id": episode.id,
                "task_id": episode.item.task.id,
                "repeat": episode.repeat,
            }
            for cell in plan.cells
            for episode in cell.episodes
            if (cell.id, episode.id) not in known
        ]
        if len(self.store.all_rows("planned", ["cell_id"])) > len(known):
            self._rewrite("planned", self.store.table("planned").to_pylist() + new)
        elif new:
            write_rows(folder, "planned", new_part(), new)
        if figures := comparable_figures(plan):
            self._record_published(f"published/{plan.grid.experiment}.json", figures)
        self._write_json(
            f"runs/{datetime.now(UTC):%Y%m%dT%H%M%S.%f}.json", _run_record(plan) | self._sources.of_plan(plan)
        )

    def _record_published(self, name: str, figures: list[Published]) -> None:
        """Keeps the figures of the experiment's other cells, which earlier runs covered."""
        path, renewed = self.store.folder / name, {figure.cell for figure in figures}
        earlier = parse_published(orjson.loads(path.read_bytes())) if path.exists() else []
        self._write_json(name, [each for each in earlier if each.cell and each.cell not in renewed] + figures)

    def record_tasks(self, dataset_id: str, rows: list[dict[str, Any]]) -> None:
        loaded_at = self._next_time("tasks", "loaded_at")
        earlier = [path for path in self.store.files("tasks") if path.name.startswith(dataset_id)]
        rows = [row | {"loaded_at": loaded_at} for row in rows]
        replace_files(self.store.folder, "tasks", earlier, rows, prefix=dataset_id)

    def record_gradings(self, gradings: Sequence[Grading]) -> None:
        used_at = self._next_time("graders", "used_at")
        rows = [
            {
                "dataset_id": grading.dataset_id,
                "grader_id": grading.grader_id,
                "label": grading.label,
                "metrics": grading.grader.metrics,
                "settings": _json(grading.record() | self._sources.of_grading(grading)),
                "used_at": used_at + place * _INSTANT,
            }
            for place, grading in enumerate(gradings)
        ]
        self._rewrite("graders", self.store.table("graders").to_pylist() + rows)

    def reopen(self, episode_ids: Collection[str]) -> None:
        """Marks finished episodes to be run again. Their traces and their cost are kept."""
        if episode_ids:
            self.episodes.reopen(sorted(episode_ids))
            self.displace_stale_grades()

    def displace_stale_grades(self) -> None:
        """Moves the grades of results that no longer count out of `grades/`."""
        if displaced := self.store.all_rows(f"{DISPLACED}/episodes", ["result_id"])["result_id"]:
            current = self.store.table("episodes", ["result_id"])["result_id"]
            stale = displaced.filter(pc.invert(pc.is_in(displaced, current))).drop_null()
            self.grades.displace_where(["result_id"], lambda rows: pc.is_in(rows["result_id"], stale))

    def add_grades(self, rows: list[dict[str, Any]]) -> None:
        if rows:
            write_rows(self.store.folder, "grades", new_part(), rows)

    def _rewrite(self, name: str, rows: list[dict[str, Any]]) -> None:
        """Replaces a data set with these rows. Of several rows with the same key, the last is kept."""
        key = rule_for(name).key
        by_key = {tuple(row[column] for column in key): row for row in rows}
        replace_files(self.store.folder, name, self.store.files(name), list(by_key.values()))

    def _next_time(self, name: str, column: str) -> datetime:
        """The current time, or just after the latest stored one if the clock is behind it.

        Readers use these times to tell which record is the newest.
        """
        latest = pc.max(self.store.all_rows(name, [column])[column]).as_py()
        return max(datetime.now(UTC), latest + _INSTANT) if latest else datetime.now(UTC)

    def _write_json(self, relative_path: str, value: object) -> None:
        with replacing(self.store.folder, relative_path) as file:
            file.write(_json(value, orjson.OPT_INDENT_2).encode())


@contextmanager
def writing(folder: Path, runs_episodes: bool = False) -> Iterator[StoreWriter]:
    """Creates or opens the store, locks it, and recovers whatever an interrupted run left behind."""
    is_new = not (folder / FORMAT_FILE).exists()
    if is_new and any((folder / name).exists() for name in (*SCHEMAS, "journals", ARTIFACTS)):
        raise BadInput(
            f"{folder} is not a store, but has folders whose names a store uses. Choose another output_dir."
        )
    try:
        (folder / DRAFTS).mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise BadInput(f"Another run is using {folder}. Wait for it, or choose another output_dir.") from None
    except OSError as error:
        raise BadInput(f"output_dir cannot be written: {error}") from None
    with lock:
        shutil.rmtree(folder / DRAFTS)
        (folder / DRAFTS).mkdir()
        if is_new:
            write_format(folder)
        writer = StoreWriter(Store(folder))
        migrate(writer.store)
        for shelf, will_add in ((writer.episodes, runs_episodes), (writer.grades, True)):
            for repair in Recovery(shelf).run(will_add):
                say(repair)
        writer.displace_stale_grades()
        rename_old_artifacts(writer.store)
        yield writer


def _json(value: object, option: int = 0) -> str:
    return redact(orjson.dumps(stored(value), option=option).decode())


def key_columns(key: Key) -> dict[str, Any]:
    encoded, key_id = encode_key(key)
    return {
        "answer": key.answer,
        "superseded_answer": key.superseded_answer,
        "key": encoded,
        "key_id": key_id,
    }


def subject_of(item: Item) -> str:
    return digest([item.task.question, item.corpus and item.corpus.digest, item.content])


def _task_rows(data: LoadedBenchmark) -> list[dict[str, Any]]:
    return [
        {
            "dataset_id": data.id,
            "benchmark": data.benchmark.name,
            "task_id": item.task.id,
            "question": item.task.question,
            **key_columns(item.key),
            "subject_id": subject_of(item),
            "categories": list(item.categories.items()),
            "cluster": item.cluster,
        }
        for item in data.dataset.items
    ]


def _cell_row(planned: PlannedCell, unofficial_before: list[str]) -> dict[str, Any]:
    cell = planned.cell
    return {
        "cell_id": planned.id,
        "dataset_id": planned.data.id,
        **cell.labels,
        "budget": cell.budget.name,
        "settings": _json(planned.settings),
        "config": _json(cell.config()),
        "enforced": cell.enforced,
        # Earlier runs' tasks still count in the score, so their reasons for being unofficial are kept.
        "unofficial": list(dict.fromkeys(unofficial_before + planned.unofficial)),
        "notes": planned.notes,
        "tasks_in_benchmark": len(planned.data.dataset.items),
        "gated": cell.benchmark.gated or planned.data.dataset.gated,
    }


def _run_record(plan: Plan) -> dict[str, Any]:
    backbones = [
        *(backbone for planned in plan.cells for backbone in planned.cell.backbones),
        *plan.grid.judges,
    ]
    return {
        "format": FORMAT_VERSION,
        "versions": versions(),
        "settings": plan.grid.settings.record(),
        "executor": plan.grid.executor.record(),
        "cells": {planned.id: planned.cell.config() for planned in plan.cells},
        "gradings": [grading.record() for grading in plan.gradings],
        "prices": {backbone.name: backbone.rates.record() for backbone in backbones},
        "checksums": {data.id: data.dataset.checksums for data in plan.benchmarks},
    }
