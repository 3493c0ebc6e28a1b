"""Each cell's episodes with their outcomes and grades. Every table starts from here."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from evaluators.analysis.cells import StoredCell
from evaluators.analysis.corrections import (
    WITHDRAWN,
    apply_person_grades,
    read_person_grades,
    read_withdrawals,
)
from evaluators.analysis.departures import tasks_with_several_images, with_departures
from evaluators.analysis.eliminations import ELIMINATED, Elimination, mark_eliminated, read_eliminations
from evaluators.analysis.joins import (
    GRADE_REASON,
    NOT_GRADED,
    NOT_STARTED,
    first_of_each,
    join_results,
    numbered_tasks,
)
from evaluators.analysis.statistics import Scores, TaskScores
from evaluators.store import Store
from harness_core.errors import BadInput, nearest

SUPERSEDED = "superseded"


@dataclass(frozen=True)
class ChosenGrader:
    """The one grader that a table uses for a data set."""

    grader_id: str
    label: str
    metrics: tuple[str, ...]
    # Higher for a data set that was graded later.
    recency: int = -1


@dataclass(frozen=True, eq=False)
class Results:
    """One cell's planned episodes, a row each, in the order of task and repeat."""

    cell: StoredCell
    grading: ChosenGrader
    # Columns from `planned/`, `episodes/` and `tasks/`, plus: `store` and `cell` (positions in the lists that
    # were read), `task` and `cluster` (numbers that all cells share), `scored`, `missing` (why it is not
    # scored) and `metric:NAME`. `corrections.py` adds `withdrawal`, `counts`, `person_reason` and
    # `grader_scores`.
    rows: pa.Table
    # Tries that were replaced by another, with the same columns. They count only towards the spend.
    set_aside: pa.Table
    # The number of scored episodes that were ignored because an earlier store has them too.
    copies: int = 0
    # Why a race stopped the cell before its end.
    elimination: Elimination | None = None
    # The metrics that were asked for, if not all.
    only: tuple[str, ...] = ()
    # A report has a table for each baseline, and each of them reads the same columns and task scores.
    _columns: dict[str, NDArray[Any]] = field(default_factory=dict, init=False, repr=False)
    _by_task: dict[str, TaskScores] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def all_rows(self) -> pa.Table:
        return pa.concat_tables([self.rows, self.set_aside])

    def column(self, name: str) -> NDArray[Any]:
        """Returns a column as a NumPy array, which callers share. Null numbers become NaN."""
        if name not in self._columns:
            self._columns[name] = self.rows[name].to_numpy()
        return self._columns[name]

    def scores(self, metric: str) -> Scores:
        """Returns each episode's score: NaN if it is not scored, or the metric does not apply to it."""
        return self.column(f"metric:{metric}")

    def by_task(self, metric: str) -> TaskScores:
        if metric not in self._by_task:
            self._by_task[metric] = self.averaged_by_task(self.scores(metric))
        return self._by_task[metric]

    def averaged_by_task(self, scores: Scores) -> TaskScores:
        return TaskScores.of(scores, self.column("task"), self.column("cluster"))

    def tally(self, name: str) -> dict[str, int]:
        """Counts the values of a text column, in alphabetical order. Nulls are left out."""
        counts = self.rows[name].drop_null().value_counts().to_pylist()
        return dict(sorted((each["values"], each["counts"]) for each in counts))

    @property
    def ranking_metrics(self) -> tuple[str, ...]:
        """The metrics in which a higher score is better."""
        return tuple(metric for metric in self.metrics if metric != SUPERSEDED)

    @cached_property
    def metrics(self) -> tuple[str, ...]:
        """The grader's metrics, then any others that this cell's grades hold, such as `superseded`."""
        names = [
            name.removeprefix("metric:") for name in self.rows.column_names if name.startswith("metric:")
        ]
        further = [name for name in names if not np.isnan(self.scores(name)).all()]
        own = tuple(dict.fromkeys([*self.grading.metrics, *further]))
        return tuple(metric for metric in self.only or own if metric in own)

    @cached_property
    def missing(self) -> dict[str, int]:
        return self.tally("missing")

    @property
    def scored(self) -> int:
        return len(self) - sum(self.missing.values())

    @property
    def failed(self) -> int:
        """The number of episodes that something other than the model ended, or whose grading failed."""
        no_failures = (NOT_STARTED, NOT_GRADED, WITHDRAWN, ELIMINATED)
        return sum(count for why, count in self.missing.items() if why not in no_failures)

    def by_category(self, name: str) -> dict[str, "Results"]:
        values, of_set_aside = (
            pc.map_lookup(rows["categories"], name, "first").fill_null("(none)")
            for rows in (self.rows, self.set_aside)
        )
        return {
            value: replace(
                self,
                rows=self.rows.filter(pc.equal(values, value)),
                set_aside=self.set_aside.filter(pc.equal(of_set_aside, value)),
            )
            for value in sorted(values.unique().to_pylist(), key=_numbers_by_value)
        }

    def category_names(self) -> set[str]:
        # `MapArray.keys` ignores slicing, so the map is cast to a list first.
        pairs = self.rows["categories"].cast(pa.list_(pa.struct({"key": pa.string(), "value": pa.string()})))
        return set(pc.struct_field(pc.list_flatten(pairs), "key").unique().to_pylist())


def _numbers_by_value(text: str) -> tuple[float, str]:
    return float(text) if text.replace(".", "", 1).isdecimal() else math.inf, text


def read_results(
    stores: Sequence[Store],
    cells: Sequence[StoredCell],
    *,
    grader: str | None = None,
    episodes: Mapping[str, Collection[str]] | None = None,
    columns: Sequence[str] = (),
    with_person_grades: bool = True,
) -> list[Results]:
    """Reads the results of these cells. Cells without any planned episode are left out.

    `episodes` limits each cell, by its id, to these episodes. `columns` adds columns of `episodes/`, or
    `GRADE_REASON`.
    """
    if not cells:
        return []
    gradings = _choose_graders(stores, cells, grader)
    tasks = numbered_tasks(stores)
    plan = pa.table(
        {
            "cell": pa.arange(0, len(cells)),
            "cell_id": [cell.cell_id for cell in cells],
            "dataset_id": [cell.dataset_id for cell in cells],
            "grader_id": [gradings[cell.dataset_id].grader_id for cell in cells],
        }
    )
    metrics = {SUPERSEDED, *(metric for grading in gradings.values() for metric in grading.metrics)}
    for store in stores:
        for chunk in store.all_rows("grades", ["metrics"])["metrics"].chunks:
            metrics.update(chunk.keys.unique().to_pylist())
    if any("sandbox" in cell.settings for cell in cells):
        columns = [*columns, GRADE_REASON]  # It reports a sandbox that differed from the task's.
    parts = []
    for index, store in enumerate(stores):
        part = join_results(store, plan, tasks, sorted(metrics), columns)
        parts.append(part.append_column("store", pa.array(np.full(len(part), index))))
    rows = pa.concat_tables(parts)
    withdrawals = read_withdrawals(stores)
    if episodes is not None:
        wanted = {
            (cell_id, each) for cell_id, ids in episodes.items() for each in withdrawals.with_relatives(ids)
        }
        pairs = zip(rows["cell_id"].to_pylist(), rows["episode_id"].to_pylist(), strict=True)
        rows = rows.filter(pa.array([pair in wanted for pair in pairs], pa.bool_()))
    copies = _scored_by_cell(rows, len(cells))
    if len(stores) > 1:
        # An episode that is in two stores counts once. A scored copy wins, and then the earlier store's.
        rows = rows.sort_by([("scored", "descending"), ("started", "descending"), ("store", "ascending")])
        rows = first_of_each(rows, "cell_id", "episode_id")
    copies -= _scored_by_cell(rows, len(cells))
    graded = {cell.cell_id: gradings[cell.dataset_id].metrics for cell in cells}
    rows = apply_person_grades(rows, read_person_grades(stores) if with_person_grades else {}, graded)
    eliminations = read_eliminations(stores)
    rows = withdrawals.apply(mark_eliminated(rows, eliminations))
    stopped = set(rows["cell_id"].filter(pc.equal(rows["missing"], ELIMINATED)).unique().to_pylist())
    rows = rows.sort_by([(name, "ascending") for name in ("cell", "task", "repeat")]).combine_chunks()
    set_aside = rows.filter(pc.invert(rows["counts"]))
    rows = rows.filter(rows["counts"]) if set_aside else rows
    several_images = tasks_with_several_images(rows)
    starts = np.searchsorted(rows["cell"].to_numpy(), np.arange(len(cells) + 1))
    return [
        Results(
            with_departures(cell, rows.slice(start, end - start), several_images),
            gradings[cell.dataset_id],
            rows.slice(start, end - start),
            set_aside.filter(pc.equal(set_aside["cell_id"], cell.cell_id)),
            int(count),
            eliminations[cell.cell_id] if cell.cell_id in stopped else None,
        )
        for cell, count, (start, end) in zip(cells, copies, pairwise(starts), strict=True)
        if end > start
    ]


def _scored_by_cell(rows: pa.Table, cells: int) -> NDArray[Any]:
    return np.bincount(rows["cell"].filter(rows["scored"]).to_numpy(), minlength=cells)


def _choose_graders(
    stores: Sequence[Store], cells: Sequence[StoredCell], wanted: str | None
) -> dict[str, ChosenGrader]:
    table = pa.concat_tables(store.table("graders") for store in stores)
    table = table.sort_by([("used_at", "ascending"), ("grader_id", "ascending")]).drop_columns("used_at")
    chosen = {cell.dataset_id: ChosenGrader("", "none yet", ()) for cell in cells}
    used = [row for row in table.to_pylist() if row["dataset_id"] in chosen]
    if wanted is not None:
        named = [row for row in used if wanted == row["label"] or row["grader_id"].startswith(wanted)]
        named = named or [row for row in used if wanted in row["label"]]
        labels = {row["grader_id"]: f"'{row['label']}' (id {row['grader_id'][:8]})" for row in used}
        if not named:
            raise BadInput(f"No grader matches '{wanted}'. These were used: {', '.join(labels.values())}.")
        matches = {(row["dataset_id"], row["grader_id"]) for row in named}
        if len(matches) > len({dataset_id for dataset_id, _ in matches}):
            choices = dict.fromkeys(labels[row["grader_id"]] for row in named)
            raise BadInput(f"'{wanted}' matches several graders. Name one by its id: {', '.join(choices)}.")
        used += named
    for recency, row in enumerate(used):
        metrics = tuple(metric for metric in row["metrics"] if metric != SUPERSEDED)
        chosen[row["dataset_id"]] = ChosenGrader(row["grader_id"], row["label"], metrics, recency)
    return chosen


def keep_metrics(results: Sequence[Results], metrics: Sequence[str]) -> list[Results]:
    """Keeps only these metrics, in the given order. Cells that have none of them are left out."""
    known = {metric for each in results for metric in each.metrics}
    for metric in metrics:
        if metric not in known:
            raise BadInput(f"These cells have no metric '{metric}'. {nearest(metric, known)}")
    kept = [replace(each, only=tuple(dict.fromkeys(metrics))) for each in results]
    return [each for each in kept if each.metrics]


def split_by_category(results: Sequence[Results], name: str) -> list[tuple[str, Results]]:
    """Splits each cell by a category's values. Cells whose benchmark lacks the category are left out."""
    names = [each.category_names() for each in results]
    if not (known := set().union(*names)):
        raise BadInput("These benchmarks have no categories.")
    if name not in known:
        raise BadInput(f"There is no category '{name}'. {nearest(name, known)}")
    return [
        part
        for each, own in zip(results, names, strict=True)
        if name in own
        for part in each.by_category(name).items()
    ]
