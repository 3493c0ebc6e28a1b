"""Results as Arrow tables, for notebooks."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evaluators.analysis.cells import LABELS, StoredCell, shown
from evaluators.analysis.corrections import states
from evaluators.analysis.joins import GRADE_REASON, first_of_each, read_tasks
from evaluators.analysis.results import Results
from evaluators.reports.board import setting_values
from evaluators.store import Store
from harness_core.dotted import dotted_keys
from harness_core.errors import BadInput

# What `episode_frame` needs beyond the usual columns.
EPISODE_COLUMNS = (
    *("answer", "reason", "tool_calls", "searches", "read_tokens", "attempts", "seconds", "ended_at"),
    GRADE_REASON,
)
_FOR_TABLES_ALONE = {"cell", "task", "cluster", "store", "started", "counts", "categories", "grader_scores"}


def records_frame(records: Sequence[Mapping[str, Any]]) -> pa.Table:
    names = dict.fromkeys(name for record in records for name in record)
    return pa.table({name: _column([record.get(name) for record in records]) for name in names})


def episode_frame(stores: Sequence[Store], results: Sequence[Results]) -> pa.Table:
    if not results:
        return pa.table({"episode_id": pa.array([], pa.string())})
    # Cells share episodes if a benchmark grew between runs. The most recently graded cell provides the row.
    ranked = sorted(results, key=lambda each: each.grading.recency, reverse=True)
    rows = pa.concat_tables(each.all_rows for each in ranked)
    owner = np.repeat(np.arange(len(ranked)), [len(each.all_rows) for each in ranked])
    rows = rows.append_column("owner", pa.array(owner)).filter(rows["started"])
    rows = first_of_each(rows, "episode_id").sort_by(
        [(name, "ascending") for name in ("cell", "task", "repeat")]
    )

    keys = _setting_keys(each.cell for each in results)
    cells = records_frame(
        [
            setting_values(each.cell, keys)
            | {"grader": each.grading.label, "dataset_id": each.cell.dataset_id}
            for each in ranked
        ]
    ).take(rows["owner"])
    tasks = read_tasks(stores, ["question", "answer", "cluster"]).take(rows["task"])

    frame = {"episode_id": rows["episode_id"], **{name: cells[name] for name in LABELS}}
    frame |= {name: rows[name] for name in ("task_id", "repeat", "outcome", "answer")}
    frame |= {"answer_key": tasks["answer"]}
    taken = {*frame, *rows.column_names, *cells.column_names, "question"}
    # A try that was replaced gets no score here, so that a mean over this table agrees with the leaderboard.
    counts = rows["counts"]
    for metric in (metric for each in results for metric in each.metrics):
        scores = pc.if_else(counts, rows[f"metric:{metric}"], None)
        frame[f"metric.{metric}" if metric in taken else metric] = scores
    frame |= {"question": tasks["question"], "cluster": tasks["cluster"]}
    for name in sorted(set().union(*(each.category_names() for each in results))):
        frame[f"category.{name}"] = pc.map_lookup(rows["categories"], name, "first")
    others = (name for name in rows.column_names if name not in {*_FOR_TABLES_ALONE, "owner"})
    frame |= {name: rows[name] for name in others if not name.startswith("metric:")}
    frame["scored"] = pc.and_(counts, rows["scored"])
    frame["missing"] = states(rows, rows["missing"])
    return pa.table(frame | {name: cells[name] for name in cells.column_names})


def event_frame(stores: Sequence[Store], results: Sequence[Results], only: Sequence[str]) -> pa.Table:
    """Returns the events of these cells, or of the episodes in `only`, from the store whose result counts."""
    ids_by_store: list[set[str]] = [set() for _ in stores]
    for each in results:
        for row in each.all_rows.select(["episode_id", "store"]).to_pylist():
            ids_by_store[row["store"]].add(row["episode_id"])
    if unknown := set(only).difference(*ids_by_store):
        raise BadInput(f"These cells have no episode '{min(unknown)}'.")
    wanted = [sorted(ids.intersection(only) if only else ids) for ids in ids_by_store]
    return pa.concat_tables(
        store.table("events", episode_ids=ids) for store, ids in zip(stores, wanted, strict=True)
    )


def _setting_keys(cells: Iterable[StoredCell]) -> list[str]:
    """Returns every setting that has a value in some cell, including defaults."""
    keys: dict[str, None] = dict.fromkeys([*LABELS, "budget"])
    for cell in cells:
        for key in [*cell.settings, *dotted_keys(cell.config)]:
            is_bookkeeping = key.endswith("_") or key.partition(".")[2] == "name"
            if key not in keys and not is_bookkeeping:
                [value] = setting_values(cell, [key]).values()
                keys |= {} if value is None or isinstance(value, dict) else {key: None}
    return list(keys)


def _column(values: list[Any]) -> pa.Array:
    """Builds a column. Values of mixed types, as a setting may have in two harnesses, become text."""
    if all(value is None for value in values):
        return pa.nulls(len(values), pa.float64())
    if all(value in (None, {}) for value in values):  # Parquet cannot hold a struct with no field.
        return pa.array(values, pa.map_(pa.string(), pa.int64()))
    try:
        return pa.array(values)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return pa.array([None if value is None else shown(value) for value in values])
