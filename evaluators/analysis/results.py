"""Joins each cell's planned episodes to their outcomes and grades. Every table starts from here."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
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
from evaluators.analysis.departures import with_departures
from evaluators.analysis.eliminations import ELIMINATED, Elimination, mark_eliminated, read_eliminations
from evaluators.store import Store, missing_tasks
from harness_core.errors import BadInput, nearest
from harness_core.outcomes import FINAL_OUTCOMES

SUPERSEDED = "superseded"
NOT_STARTED, NOT_GRADED, GRADING_FAILED = "not started", "not graded", "grading failed"
# What the grader said of an episode. It may quote the answer key.
GRADE_REASON = "grade_reason"
_EPISODE_COLUMNS = (
    *("outcome", "turns", "input_tokens", "cached_tokens", "output_tokens"),
    *("cost_usd", "estimated_cost_usd", "model_versions", "result_id", "remedy", "cut_replies"),
)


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
    # Beside columns of `planned/`, `episodes/` and `tasks/`: `store` (an index), `task` and `cluster`
    # (numbers that all cells share), `scored`, `missing` (why it is not), and `metric:NAME`.
    # `corrections.py` adds `withdrawal`, `person_reason` and `grader_scores`.
    rows: pa.Table
    # With the same columns: tries that another has replaced. They count in the spend alone.
    set_aside: pa.Table
    # Scored episodes that were passed over, because an earlier store has them too.
    copies: int = 0
    # Why a race stopped the cell before its end.
    elimination: Elimination | None = None
    # The metrics that were asked for, if not all.
    only: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def all_rows(self) -> pa.Table:
        return pa.concat_tables([self.rows, self.set_aside])

    def column(self, name: str) -> NDArray[Any]:
        """Nulls in a column of numbers are NaN."""
        values: NDArray[Any] = self.rows[name].to_numpy()
        return values

    def scores(self, metric: str) -> NDArray[np.float64]:
        """NaN where an episode is not scored, or the metric does not apply to its task."""
        return self.column(f"metric:{metric}")

    @cached_property
    def metrics(self) -> tuple[str, ...]:
        """The grader's own, then any further ones that this cell's grades hold, such as `superseded`."""
        names = [
            name.removeprefix("metric:") for name in self.rows.column_names if name.startswith("metric:")
        ]
        further = [name for name in names if not np.isnan(self.scores(name)).all()]
        own = tuple(dict.fromkeys([*self.grading.metrics, *further]))
        return tuple(metric for metric in self.only or own if metric in own)

    @cached_property
    def missing(self) -> dict[str, int]:
        return dict(sorted(Counter(self.rows["missing"].drop_null().to_pylist()).items()))

    @property
    def scored(self) -> int:
        return len(self) - sum(self.missing.values())

    @property
    def failed(self) -> int:
        """Ended by something other than the model, or given no verdict by the grader."""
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
        # A map's own `keys` ignore that it is a slice.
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
    """`episodes` keeps only these of each cell. `columns` are more of `episodes/`, or `GRADE_REASON`."""
    if not cells:
        return []
    gradings = _choose_graders(stores, cells, grader)
    tasks = read_tasks(stores, ["key_id", "categories", "cluster"])
    plan = pa.table(
        {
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
        columns = [*columns, GRADE_REASON]  # It tells of a sandbox that was not what the task asked for.
    parts = []
    for index, store in enumerate(stores):
        part = _join(store, plan, tasks, sorted(metrics), columns)
        parts.append(part.append_column("store", pa.array(np.full(len(part), index))))
    rows = pa.concat_tables(parts)
    withdrawals = read_withdrawals(stores)
    if episodes is not None:
        episodes = {cell_id: withdrawals.with_relatives(ids) for cell_id, ids in episodes.items()}
        wanted = [f"{cell_id}\0{episode}" for cell_id, ids in episodes.items() for episode in ids]
        rows = rows.filter(pc.is_in(_key(rows, "cell_id", "episode_id"), pa.array(wanted, pa.string())))
    copies = _scored_by_cell(rows, len(cells))
    if len(stores) > 1:
        # The same episode in two stores counts once: a scored one first, then by the order of the stores.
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
    starts = np.searchsorted(rows["cell"].to_numpy(), np.arange(len(cells) + 1))
    return [
        Results(
            _marked(cell, rows.slice(start, end - start)),
            gradings[cell.dataset_id],
            rows.slice(start, end - start),
            set_aside.filter(pc.equal(set_aside["cell_id"], cell.cell_id)),
            int(count),
            eliminations[cell.cell_id] if cell.cell_id in stopped else None,
        )
        for cell, count, (start, end) in zip(cells, copies, pairwise(starts), strict=True)
        if end > start
    ]


def _marked(cell: StoredCell, rows: pa.Table) -> StoredCell:
    return with_departures(cell, rows["task_id"], rows[GRADE_REASON]) if "sandbox" in cell.settings else cell


def _scored_by_cell(rows: pa.Table, cells: int) -> NDArray[Any]:
    return np.bincount(rows["cell"].filter(rows["scored"]).to_numpy(), minlength=cells)


def read_tasks(stores: Sequence[Store], columns: Sequence[str]) -> pa.Table:
    """Where stores disagree on a task's key, it is that of the one where its data set was last graded."""
    parts = []
    for store in stores:
        tasks = store.table("tasks", ["dataset_id", "task_id", *columns])
        used = store.table("graders", ["dataset_id", "used_at"]).sort_by([("used_at", "descending")])
        parts.append(tasks.append_column("used_at", look_up(tasks, used, "dataset_id")["used_at"]))
    tasks = pa.concat_tables(parts).sort_by(
        [("dataset_id", "ascending"), ("task_id", "ascending"), ("used_at", "descending")]
    )
    return first_of_each(tasks, "dataset_id", "task_id").drop_columns("used_at")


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
        if len({(row["dataset_id"], row["grader_id"]) for row in named}) > len(
            {r["dataset_id"] for r in named}
        ):
            choices = dict.fromkeys(labels[row["grader_id"]] for row in named)
            raise BadInput(f"'{wanted}' matches several graders. Name one by its id: {', '.join(choices)}.")
        used += named
    for recency, row in enumerate(used):
        metrics = tuple(metric for metric in row["metrics"] if metric != SUPERSEDED)
        chosen[row["dataset_id"]] = ChosenGrader(row["grader_id"], row["label"], metrics, recency)
    return chosen


def _join(
    store: Store, plan: pa.Table, tasks: pa.Table, metrics: Sequence[str], columns: Sequence[str]
) -> pa.Table:
    planned = store.table("planned")
    planned = planned.append_column("cell", pc.index_in(planned["cell_id"], plan["cell_id"]))
    planned = planned.filter(planned["cell"].is_valid())
    rows = {name: planned[name] for name in planned.column_names}
    rows |= {name: plan[name].take(rows["cell"]) for name in ("dataset_id", "grader_id")}

    rows["task"] = pc.index_in(_key(rows, "dataset_id", "task_id"), _key(tasks, "dataset_id", "task_id"))
    if rows["task"].null_count:
        raise missing_tasks(store)
    rows |= {name: tasks[name].take(rows["task"]) for name in ("key_id", "categories")}
    # A cluster is known by the number of its first task, so a task in none is a cluster of its own.
    clusters = _key(tasks, "dataset_id", "cluster")
    first_task = pc.index_in(clusters, clusters, skip_nulls=True)
    rows["cluster"] = pc.coalesce(first_task.take(rows["task"]), rows["task"])

    names = [name for name in dict.fromkeys([*_EPISODE_COLUMNS, *columns]) if name != GRADE_REASON]
    ended = look_up(rows, store.table("episodes", ["episode_id", *names]), "episode_id")
    rows |= {name: ended[name] for name in names}
    keys = ("episode_id", "grader_id", "key_id", "result_id")
    reason = ["reason"] if GRADE_REASON in columns else []
    grades = store.table("grades", [*keys, "metrics", "cost_usd", *reason])
    # Results and grades of format 1 have no result id, and match each other.
    grades = grades.take(
        pc.index_in(_key(rows, *keys, nulls="replace"), _key(grades, *keys, nulls="replace"))
    )
    if reason:
        rows[GRADE_REASON] = grades["reason"]

    final = pc.is_in(rows["outcome"], pa.array(FINAL_OUTCOMES))
    has_grade = grades["episode_id"].is_valid()
    rows["started"] = rows["outcome"].is_valid()
    rows["scored"] = pc.and_(final, grades["metrics"].is_valid())
    why = pc.if_else(final, pc.if_else(has_grade, GRADING_FAILED, NOT_GRADED), rows["outcome"])
    rows["missing"] = pc.if_else(rows["scored"], None, why.fill_null(NOT_STARTED))
    rows["judge_cost_usd"] = pc.if_else(has_grade, grades["cost_usd"], 0.0)
    for metric in metrics:
        score = pc.map_lookup(grades["metrics"], metric, "first")
        rows[f"metric:{metric}"] = pc.if_else(rows["scored"], score, None)
    return pa.table(rows).drop_columns(["dataset_id", "grader_id", "key_id"])


def _key(table: Any, *names: str, nulls: str = "emit_null") -> pa.ChunkedArray:
    return pc.binary_join_element_wise(*(table[name] for name in names), "\0", null_handling=nulls)


def look_up(left: Any, right: pa.Table, *names: str) -> pa.Table:
    """For each row of `left`, the first of `right` with the same key, or nulls.

    Arrow's own join does not keep the order and cannot carry maps or lists.
    """
    return right.take(pc.index_in(_key(left, *names), _key(right, *names)))


def first_of_each(table: pa.Table, *names: str) -> pa.Table:
    keys = _key(table, *names)
    return table.take(pc.index_in(keys, keys).unique())


def keep_metrics(results: Sequence[Results], metrics: Sequence[str]) -> list[Results]:
    """In the order given. Cells that have none of them are left out."""
    known = {metric for each in results for metric in each.metrics}
    for metric in metrics:
        if metric not in known:
            raise BadInput(f"These cells have no metric '{metric}'. {nearest(metric, known)}")
    kept = [replace(each, only=tuple(dict.fromkeys(metrics))) for each in results]
    return [each for each in kept if each.metrics]


def split_by_category(results: Sequence[Results], name: str) -> list[tuple[str, Results]]:
    """Cells of a benchmark that has no such category are left out."""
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
