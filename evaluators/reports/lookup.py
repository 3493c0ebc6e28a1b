"""Finds one episode of a store, by its id or by its task and cell."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow.compute as pc

from evaluators.analysis.cells import StoredCell, read_cells, select, telling_keys
from evaluators.analysis.results import GRADE_REASON, read_results
from evaluators.reports.tables import one_line
from evaluators.store import Store
from harness_core.errors import BadInput, nearest

# Anything shorter is more likely a mistyped task id.
_SHORTEST_PREFIX = 4
_LISTED = 20
_REPEAT = re.compile(r"(?:^|[,\s])repeat=(\d{1,9})(?=$|[,\s])")


@dataclass(frozen=True)
class FoundEpisode:
    id: str
    cell: StoredCell
    # The settings that tell its cell from the store's others.
    telling_keys: list[str]
    # Its row of `Results`, with `answer`, `reason`, `citations`, `searches` and the like.
    row: dict[str, Any]
    # Its row of `tasks/`.
    task: dict[str, Any]
    grader: str
    # By the grader that tables use. Empty if it has no grade.
    scores: dict[str, float]


def find_episode(store: Store, name: str, selectors: Sequence[str]) -> FoundEpisode:
    cells = read_cells(store)
    keys = telling_keys(cells)
    repeats = [int(repeat) for term in selectors for repeat in _REPEAT.findall(term)]
    terms = [rest for term in selectors if (rest := _REPEAT.sub("", term).strip(", "))]
    chosen = {cell.cell_id: cell for cell in select(cells, terms)}
    # Two cells can share an episode, which is still one.
    matches = {
        row["episode_id"]: row
        for row in _planned_as(store, name)
        if row["cell_id"] in chosen and (not repeats or row["repeat"] in repeats)
    }
    if not matches:
        raise BadInput(f"'{name}' has no episode with {' '.join(selectors)}. Leave that out to list them.")
    if len(matches) > 1:
        lines = [
            one_line(
                f"  {episode_id}  {chosen[row['cell_id']].benchmark} {row['task_id']}  "
                f"{chosen[row['cell_id']].describe(keys)}  repeat={row['repeat']}"
            )
            for episode_id, row in list(matches.items())[:_LISTED]
        ]
        advice = f"'{name}' has {len(matches)} episodes. Give an id, or add selectors such as harness=NAME:"
        raise BadInput("\n".join([advice, *lines, *["  ..."] * (len(matches) > _LISTED)]))
    ((episode_id, planned),) = matches.items()
    return _read(store, episode_id, chosen[planned["cell_id"]], keys)


def _planned_as(store: Store, name: str) -> list[dict[str, Any]]:
    planned = store.table("planned")
    name = name.encode(errors="replace").decode()  # Arrow takes only valid UTF-8.
    rows = planned.filter(pc.equal(planned["task_id"], name))
    if not rows and len(name) >= _SHORTEST_PREFIX:
        rows = planned.filter(pc.starts_with(planned["episode_id"], name))
    if not rows:
        hint = nearest(name, planned["task_id"].unique().to_pylist()) if planned else "The store has none."
        raise BadInput(one_line(f"No task or episode has the id '{name}'. {hint}"))
    found: list[dict[str, Any]] = rows.to_pylist()
    return found


def _read(store: Store, episode_id: str, cell: StoredCell, keys: list[str]) -> FoundEpisode:
    columns = ("answer", "reason", "citations", "searches", "read_tokens", "attempts", GRADE_REASON)
    (results,) = read_results([store], [cell], episodes={cell.cell_id: [episode_id]}, columns=columns)
    (row,) = results.rows.to_pylist()
    if not row["started"]:
        raise BadInput(f"Episode {episode_id} is planned, but nothing of it is stored yet.")
    is_task = (pc.field("dataset_id") == cell.dataset_id) & (pc.field("task_id") == row["task_id"])
    (task,) = store.table("tasks").filter(is_task).to_pylist()
    scores = {name: score for name in results.metrics if (score := row[f"metric:{name}"]) is not None}
    return FoundEpisode(episode_id, cell, keys, row, task, results.grading.label, scores)
