"""The Parquet data sets of a store, by folder. Columns marked JSON hold JSON text."""

import pyarrow as pa

from harness_core.trace.events import FORMAT_VERSION

FORMAT_KEY = b"harnessgrid_format"


def _schema(**columns: pa.DataType) -> pa.Schema:
    return pa.schema(columns, metadata={FORMAT_KEY: str(FORMAT_VERSION)})


_TEXT, _COUNT, _NUMBER = pa.string(), pa.int64(), pa.float64()
_TIME = pa.timestamp("us", tz="UTC")
_SPEND = {"input_tokens": _COUNT, "cached_tokens": _COUNT, "output_tokens": _COUNT, "cost_usd": _NUMBER}

# One row an episode that was ever started. Tokens and cost cover every attempt; the rest, the last one.
EPISODES = _schema(
    episode_id=_TEXT,
    benchmark=_TEXT,
    backbone=_TEXT,
    harness=_TEXT,
    task_id=_TEXT,
    repeat=_COUNT,
    outcome=_TEXT,
    answer=_TEXT,
    reason=_TEXT,
    turns=_COUNT,
    tool_calls=_COUNT,
    # Calls that an outside agent's own permission checks refused.
    denied_calls=_COUNT,
    searches=_COUNT,
    read_tokens=_COUNT,
    **_SPEND,
    # The part of `cost_usd` that stands for calls whose usage was never reported.
    estimated_cost_usd=_NUMBER,
    # What counts against `max_cost_usd`: lost calls at their highest cost, and unpriced ones at nothing.
    charged_usd=_NUMBER,
    roles=pa.list_(pa.struct({"role": _TEXT, "turns": _COUNT, **_SPEND})),
    # Each model version that the server named in a reply of the last attempt.
    model_versions=pa.list_(pa.struct({"role": _TEXT, "version": _TEXT})),
    attempts=_COUNT,
    seconds=_NUMBER,
    ended_at=_TIME,
    citations=_TEXT,  # JSON
    collected=_TEXT,  # JSON: what the benchmark's `collect` returned
    # For an ending that the set-up caused: how to put it right.
    remedy=_TEXT,
    # For an overflow: the window at the time. A larger one has the episode run again.
    overflowed_window=_COUNT,
    # Two runs of one episode, as in two stores, have different journals and different results.
    journal_id=_TEXT,
    result_id=_TEXT,
)

# One row an `Event`. `turn` counts the replies of the attempt up to and including this row.
EVENTS = _schema(
    episode_id=_TEXT,
    attempt=_COUNT,
    sequence=_COUNT,
    turn=_COUNT,
    kind=_TEXT,
    role=_TEXT,
    name=_TEXT,
    key=_TEXT,
    text=pa.large_string(),
    data=pa.large_string(),  # JSON
    **_SPEND,
    seconds=_NUMBER,
    time=_TIME,
)

# One row a task of each data set, as it was last loaded. A data set is one content of a benchmark.
TASKS = _schema(
    dataset_id=_TEXT,
    benchmark=_TEXT,
    task_id=_TEXT,
    question=_TEXT,
    answer=_TEXT,
    superseded_answer=_TEXT,
    key=_TEXT,  # JSON: the whole `Key`
    key_id=_TEXT,
    categories=pa.map_(_TEXT, _TEXT),
    cluster=_TEXT,
    # A hash of the question and its documents, by which `score` knows it again in a corrected file.
    subject_id=_TEXT,
    loaded_at=_TIME,
)

# One row for each episode, grader and key. `metrics` is null where grading failed.
GRADES = _schema(
    grade_id=_TEXT,
    episode_id=_TEXT,
    grader_id=_TEXT,
    key_id=_TEXT,
    metrics=pa.map_(_TEXT, _NUMBER),
    reason=_TEXT,
    **_SPEND,
    charged_usd=_NUMBER,
    # The result that was graded, as in `episodes/`. The grade holds for no other.
    result_id=_TEXT,
    journal_id=_TEXT,
)

# One row for each grader that was used on a data set. Tables take the one last used.
GRADERS = _schema(
    dataset_id=_TEXT,
    grader_id=_TEXT,
    label=_TEXT,
    metrics=pa.list_(_TEXT),
    settings=_TEXT,  # JSON, with the judge's model and prompt
    used_at=_TIME,
)

# One row a cell that was ever planned, in the order of first planning.
CELLS = _schema(
    cell_id=_TEXT,
    dataset_id=_TEXT,
    benchmark=_TEXT,
    backbone=_TEXT,
    harness=_TEXT,
    budget=_TEXT,
    # JSON: each setting that applies to the cell and can change a result, by dotted key.
    settings=_TEXT,
    # JSON: the resolved config of each group.
    config=_TEXT,
    # The budget keys that the harness is held to.
    enforced=pa.list_(_TEXT),
    # Why the score does not compare with the benchmark's published ones; empty if it does.
    unofficial=pa.list_(_TEXT),
    # What a reader of any table with this cell should be told.
    notes=pa.list_(_TEXT),
    # The number of tasks in the whole data set.
    tasks_in_benchmark=_COUNT,
    gated=pa.bool_(),
)

# One row for each episode that a cell ever planned. Two cells share an episode if its task is the same.
PLANNED = _schema(cell_id=_TEXT, episode_id=_TEXT, task_id=_TEXT, repeat=_COUNT)

# People's decisions, a row for each episode. Rows are only added, and the one with the highest number holds.
_DECISION = {
    "decision_id": _TEXT,
    "number": _COUNT,
    "reason": _TEXT,
    "undone": pa.bool_(),
    "decided_at": _TIME,
}
WITHDRAWALS = _schema(episode_id=_TEXT, **_DECISION)
# `metric` is null where the score is for all of the grader's metrics.
PERSON_GRADES = _schema(episode_id=_TEXT, score=_NUMBER, metric=_TEXT, result_id=_TEXT, **_DECISION)

# One row each time that a race stops a cell, or a stopped cell runs again: then only the first two are set.
ELIMINATIONS = _schema(
    cell_id=_TEXT,
    decided_at=_TIME,
    round=_COUNT,
    tasks=_COUNT,
    tasks_in_race=_COUNT,
    metric=_TEXT,
    score=_NUMBER,
    leader_cell_id=_TEXT,
    leader=_TEXT,
    leader_score=_NUMBER,
    error_rate=_NUMBER,
)

SCHEMAS = {
    "episodes": EPISODES,
    "events": EVENTS,
    "tasks": TASKS,
    "grades": GRADES,
    # A model judge's conversations; `episode_id` holds the `grade_id`.
    "judge_events": EVENTS,
    "graders": GRADERS,
    "cells": CELLS,
    "planned": PLANNED,
    "eliminations": ELIMINATIONS,
    "withdrawals": WITHDRAWALS,
    "person_grades": PERSON_GRADES,
}
