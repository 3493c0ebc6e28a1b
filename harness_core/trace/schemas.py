"""The Parquet data sets of a store, by folder. The comments here become the manual's reference of them."""

import pyarrow as pa

from harness_core.trace.events import FORMAT_VERSION

FORMAT_KEY = b"harnessgrid_format"


def _schema(**columns: pa.DataType) -> pa.Schema:
    return pa.schema(columns, metadata={FORMAT_KEY: str(FORMAT_VERSION)})


_TEXT, _COUNT, _NUMBER = pa.string(), pa.int64(), pa.float64()
_TIME = pa.timestamp("us", tz="UTC")
_SPEND = {
    # Tokens sent to the model, including the cached ones.
    "input_tokens": _COUNT,
    # The input tokens that the provider served from its cache.
    "cached_tokens": _COUNT,
    # Tokens that the model wrote, including its reasoning.
    "output_tokens": _COUNT,
    # The cost in US dollars, or null if a price is unknown.
    "cost_usd": _NUMBER,
}

# One row for each episode that was ever started. Tokens and cost cover all of its attempts, and the other
# columns describe the last attempt.
EPISODES = _schema(
    # The episode's id: a hash of everything that can change its result.
    episode_id=_TEXT,
    # The benchmark's label.
    benchmark=_TEXT,
    # The backbone's label.
    backbone=_TEXT,
    # The harness's label.
    harness=_TEXT,
    # The benchmark's own id for the task.
    task_id=_TEXT,
    # The repeat number, counted from 0.
    repeat=_COUNT,
    # How the episode ended.
    outcome=_TEXT,
    # The final answer, or null unless the outcome is `answered`.
    answer=_TEXT,
    # Why the episode ended without an answer.
    reason=_TEXT,
    # The number of model replies, over all roles.
    turns=_COUNT,
    # The number of tool calls in those replies.
    tool_calls=_COUNT,
    # Tool calls that an outside agent's own permission checks refused.
    denied_calls=_COUNT,
    # Replies that were asked for again, because the cap, the window or `call_seconds` had cut them off.
    cut_replies=_COUNT,
    # The number of searches.
    searches=_COUNT,
    # The tokens that the `read` tool returned.
    read_tokens=_COUNT,
    **_SPEND,
    # The part of `cost_usd` that is an estimate, because the provider never reported those calls' usage.
    estimated_cost_usd=_NUMBER,
    # What counts against `max_cost_usd`. Calls that brought no reply count at their highest possible cost.
    charged_usd=_NUMBER,
    # The turns, tokens and cost of each role, such as LongHorizon's manager.
    roles=pa.list_(pa.struct({"role": _TEXT, "turns": _COUNT, **_SPEND})),
    # Each model version that the server named in a reply.
    model_versions=pa.list_(pa.struct({"role": _TEXT, "version": _TEXT})),
    # How many times the episode was started from the beginning.
    attempts=_COUNT,
    # The working time, without waits for the provider's queue or for retries.
    seconds=_NUMBER,
    # When the episode ended.
    ended_at=_TIME,
    # JSON: the evidence and sources that the answer cites.
    citations=_TEXT,
    # JSON: what the benchmark's `collect` method returned.
    collected=_TEXT,
    # The name of the folder in `artifacts/` that holds the files that `collect` saved, if it saved any.
    artifacts=_TEXT,
    # If a server's settings caused the ending, how to correct them.
    remedy=_TEXT,
    # After a context overflow, the window at the time. The episode runs again once the window is larger.
    overflowed_window=_COUNT,
    # Tells apart two runs of the same episode, as when two stores are merged.
    journal_id=_TEXT,
    # Identifies this result. A grade holds only for the result that it names.
    result_id=_TEXT,
)

# The traces, with one row for each event of an episode.
EVENTS = _schema(
    episode_id=_TEXT,
    # The attempt that the event belongs to, counted from 1.
    attempt=_COUNT,
    # The event's position in the episode, counted from 0.
    sequence=_COUNT,
    # The number of model replies in the attempt so far, including this event.
    turn=_COUNT,
    # The kind of event, which decides what `name`, `key`, `text` and `data` hold.
    kind=_TEXT,
    # The role that the event belongs to. It is `agent` in a harness with one role.
    role=_TEXT,
    # What the event is about, such as a message's speaker or an effect's tool.
    name=_TEXT,
    # The id of a message or of a set of tools, or the hash of a request.
    key=_TEXT,
    # The text of the message, reply or result.
    text=pa.large_string(),
    # JSON: the event's further details.
    data=pa.large_string(),
    **_SPEND,
    # How long the call or effect took.
    seconds=_NUMBER,
    # When the event was recorded.
    time=_TIME,
)

# One row for each task, as it was last loaded. This folder holds the answer keys.
TASKS = _schema(
    # A hash of the benchmark's content. Editing the tasks or documents gives a new one.
    dataset_id=_TEXT,
    benchmark=_TEXT,
    task_id=_TEXT,
    # The question or instruction.
    question=_TEXT,
    # The right answer.
    answer=_TEXT,
    # The answer that outdated figures lead to, if the benchmark has one.
    superseded_answer=_TEXT,
    # JSON: the whole answer key.
    key=_TEXT,
    # A hash of the answer key.
    key_id=_TEXT,
    # The task's value in each of the benchmark's categories.
    categories=pa.map_(_TEXT, _TEXT),
    # A label shared by tasks that are not independent of each other.
    cluster=_TEXT,
    # A hash of the question and its documents, by which `score` finds it again in a corrected file.
    subject_id=_TEXT,
    # When the task was last loaded.
    loaded_at=_TIME,
)

# One row for each combination of episode, grader and answer key that was graded.
GRADES = _schema(
    # The grade's id.
    grade_id=_TEXT,
    episode_id=_TEXT,
    # The grader's id, which follows its settings and code.
    grader_id=_TEXT,
    key_id=_TEXT,
    # Each metric as a share from 0 to 1, or null if grading failed.
    metrics=pa.map_(_TEXT, _NUMBER),
    # The grader's explanation, or why grading failed.
    reason=_TEXT,
    **_SPEND,
    charged_usd=_NUMBER,
    # Replies of the judge that were cut off and asked for again, as in `episodes/`.
    cut_replies=_COUNT,
    # The result that was graded, as in `episodes/`. The grade holds for no other.
    result_id=_TEXT,
    journal_id=_TEXT,
)

# The traces of model judges, with the columns of `events/`. Here `episode_id` holds the `grade_id`.
JUDGE_EVENTS = EVENTS

# One row for each grader that was used on a benchmark. Tables use the one that was used last.
GRADERS = _schema(
    dataset_id=_TEXT,
    grader_id=_TEXT,
    # The grader's name in tables.
    label=_TEXT,
    # The names of its metrics.
    metrics=pa.list_(_TEXT),
    # JSON: its settings, including a judge's model and prompts.
    settings=_TEXT,
    # When it was used.
    used_at=_TIME,
)

# One row for each cell that was ever planned, in the order of first planning.
CELLS = _schema(
    # The cell's id.
    cell_id=_TEXT,
    dataset_id=_TEXT,
    benchmark=_TEXT,
    backbone=_TEXT,
    harness=_TEXT,
    # The budget's label.
    budget=_TEXT,
    # JSON: each setting that applies to the cell and can change a result, by dotted key.
    settings=_TEXT,
    # JSON: the resolved config of each group.
    config=_TEXT,
    # The budget keys that the harness is held to.
    enforced=pa.list_(_TEXT),
    # Why the score does not compare with the benchmark's published ones. It is empty if it does.
    unofficial=pa.list_(_TEXT),
    # The notes that are printed under any table with this cell.
    notes=pa.list_(_TEXT),
    # The number of tasks in the whole benchmark.
    tasks_in_benchmark=_COUNT,
    # Whether access to the data is restricted, so that reports and exports leave its questions out.
    gated=pa.bool_(),
)

# One row for each episode that a cell ever planned. Two cells share an episode if its task is the same.
PLANNED = _schema(cell_id=_TEXT, episode_id=_TEXT, task_id=_TEXT, repeat=_COUNT)

_DECISION = {
    # The decision's id.
    "decision_id": _TEXT,
    # Rows are only added. Of an episode's rows, the one with the highest number holds.
    "number": _COUNT,
    # The reason that the person gave.
    "reason": _TEXT,
    # Whether this row takes an earlier decision back.
    "undone": pa.bool_(),
    # When the decision was made.
    "decided_at": _TIME,
}
# One row each time that `drop` withdraws or restores an episode.
WITHDRAWALS = _schema(episode_id=_TEXT, **_DECISION)
# One row each time that `grade` records or takes back a person's grade.
PERSON_GRADES = _schema(
    episode_id=_TEXT,
    # The person's score, from 0 to 1.
    score=_NUMBER,
    # The metric that the score is for, or null if it is for all of the grader's metrics.
    metric=_TEXT,
    result_id=_TEXT,
    **_DECISION,
)

# One row each time that a race stops a cell. If a stopped cell runs again, it gets a row with only `cell_id`
# and `decided_at`. A cell's latest row holds.
ELIMINATIONS = _schema(
    cell_id=_TEXT,
    decided_at=_TIME,
    # The round after which the cell was stopped.
    round=_COUNT,
    # The number of tasks that it had run.
    tasks=_COUNT,
    # The number of tasks in the whole race.
    tasks_in_race=_COUNT,
    # The metric that the race was decided by.
    metric=_TEXT,
    # The cell's score on the tasks that it ran.
    score=_NUMBER,
    # The id of the cell that was leading.
    leader_cell_id=_TEXT,
    # The label of that cell.
    leader=_TEXT,
    # That cell's score on the same tasks.
    leader_score=_NUMBER,
    # The `race_error_rate` that applied.
    error_rate=_NUMBER,
)

SCHEMAS = {
    "episodes": EPISODES,
    "events": EVENTS,
    "tasks": TASKS,
    "grades": GRADES,
    "judge_events": JUDGE_EVENTS,
    "graders": GRADERS,
    "cells": CELLS,
    "planned": PLANNED,
    "eliminations": ELIMINATIONS,
    "withdrawals": WITHDRAWALS,
    "person_grades": PERSON_GRADES,
}
