"""Joins a store's planned episodes to their tasks, outcomes and grades."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from evaluators.store import Store, missing_tasks
from harness_core.outcomes import FINAL_OUTCOMES

NOT_STARTED, NOT_GRADED, GRADING_FAILED = "not started", "not graded", "grading failed"
# The column with the grader's reason for a grade. It may quote the answer key.
GRADE_REASON = "grade_reason"
_GRADE_KEY = ("episode_id", "grader_id", "key_id", "result_id")
_EPISODE_COLUMNS = (
    *("episode_id", "outcome", "turns", "input_tokens", "cached_tokens", "output_tokens"),
    *("cost_usd", "estimated_cost_usd", "model_versions", "result_id", "remedy", "cut_replies"),
)


def join_results(
    store: Store, cells: pa.Table, tasks: pa.Table, metrics: Sequence[str], columns: Sequence[str]
) -> pa.Table:
    """Returns a row for each episode that these cells planned, as `Results.rows` describes it."""
    rows = store.table("planned").join(cells, "cell_id", join_type="inner", use_threads=False)
    rows = left_join(rows, tasks, "dataset_id", "task_id")
    if rows["task"].null_count:
        raise missing_tasks(store)
    wanted = [name for name in dict.fromkeys([*_EPISODE_COLUMNS, *columns]) if name != GRADE_REASON]
    rows = left_join(rows, store.table("episodes", wanted), "episode_id")
    names = {"grade_id": "grade_id", "metrics": "metrics", "cost_usd": "judge_cost_usd"}
    names |= {"cut_replies": "judge_cut_replies"}
    names |= {"reason": GRADE_REASON} if GRADE_REASON in columns else {}
    rows = left_join(rows, store.table("grades", [*_GRADE_KEY, *names]).rename_columns(names), *_GRADE_KEY)

    is_final, has_grade = pc.is_in(rows["outcome"], pa.array(FINAL_OUTCOMES)), rows["grade_id"].is_valid()
    scored = pc.and_(is_final, rows["metrics"].is_valid())
    why = pc.if_else(is_final, pc.if_else(has_grade, GRADING_FAILED, NOT_GRADED), rows["outcome"])
    derived = {
        "started": rows["outcome"].is_valid(),
        "scored": scored,
        "missing": pc.if_else(scored, None, why.fill_null(NOT_STARTED)),
        "judge_cost_usd": pc.if_else(has_grade, rows["judge_cost_usd"], 0.0),
        "cut_replies": pc.add(rows["cut_replies"].fill_null(0), rows["judge_cut_replies"].fill_null(0)),
    }
    for name in metrics:
        derived[f"metric:{name}"] = pc.if_else(scored, pc.map_lookup(rows["metrics"], name, "first"), None)
    return with_columns(rows, derived).drop_columns(
        ["dataset_id", "grader_id", "key_id", "grade_id", "metrics", "judge_cut_replies"]
    )


def read_tasks(stores: Sequence[Store], columns: Sequence[str]) -> pa.Table:
    """Returns each task once. If stores disagree on one, the store that last graded its data set wins."""
    parts = [
        left_join(
            store.table("tasks", ["dataset_id", "task_id", *columns]),
            store.table("graders", ["dataset_id", "used_at"]).sort_by([("used_at", "descending")]),
            "dataset_id",
        )
        for store in stores
    ]
    order = [("dataset_id", "ascending"), ("task_id", "ascending"), ("used_at", "descending")]
    return first_of_each(pa.concat_tables(parts).sort_by(order), "dataset_id", "task_id").drop_columns(
        "used_at"
    )


def numbered_tasks(stores: Sequence[Store]) -> pa.Table:
    """Numbers the tasks in the order of `read_tasks`, and each cluster by its first task."""
    tasks = read_tasks(stores, ["key_id", "categories", "cluster"])
    numbers = pa.arange(0, len(tasks))
    clusters = _key(tasks, ("dataset_id", "cluster"))
    # A task without a cluster forms a cluster of its own.
    firsts = pc.if_else(tasks["cluster"].is_valid(), pc.index_in(clusters, clusters), numbers)
    return with_columns(tasks, {"task": numbers, "cluster": firsts})


def left_join(left: pa.Table, right: pa.Table, *keys: str) -> pa.Table:
    """Adds to each row of `left` the first row of `right` with the same keys. Null keys match each other.

    `Table.join` refuses map and list columns, and never matches the null result ids of store format 1.
    """
    found = right.drop_columns(list(keys)).take(pc.index_in(_key(left, keys), _key(right, keys)))
    return with_columns(left, dict(zip(found.column_names, found.columns, strict=True)))


def first_of_each(table: pa.Table, *keys: str) -> pa.Table:
    joined = _key(table, keys)
    return table.take(pc.index_in(joined, joined).unique())


def with_columns(table: pa.Table, columns: dict[str, pa.Array]) -> pa.Table:
    """Replaces the columns that the table has, and appends the others."""
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | columns)


def _key(table: pa.Table, names: Sequence[str]) -> pa.ChunkedArray:
    return pc.binary_join_element_wise(*(table[name] for name in names), "\0", null_handling="replace")
