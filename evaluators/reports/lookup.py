"""Finds episodes of a store: one by its id or by its task and cell, or all of some cells."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from evaluators.analysis.cells import StoredCell, read_cells, select, telling_keys
from evaluators.analysis.corrections import read_withdrawals
from evaluators.analysis.joins import GRADE_REASON
from evaluators.analysis.results import Results, read_results
from evaluators.reports.tables import one_line
from evaluators.store import Store
from harness_core.errors import BadInput, nearest

# The extra columns to ask `read_results` for.
EPISODE_COLUMNS = ("answer", "reason", "citations", "searches", "read_tokens", "attempts", GRADE_REASON)
# A shorter prefix of an episode id is more likely a mistyped task id.
_SHORTEST_PREFIX = 4
_LISTED = 20
_REPEAT = re.compile(r"(?:^|[,\s])repeat=(\d{1,9})(?=$|[,\s])")


@dataclass(frozen=True)
class FoundEpisode:
    results: Results
    # The settings that tell its cell apart from the store's other cells.
    telling_keys: Sequence[str]
    # Its row of `Results`, with `EPISODE_COLUMNS`.
    row: dict[str, Any]
    # Its row of `tasks/`.
    task: dict[str, Any]

    @property
    def id(self) -> str:
        return str(self.row["episode_id"])

    @property
    def cell(self) -> StoredCell:
        return self.results.cell

    @property
    def metrics(self) -> tuple[str, ...]:
        """The metrics of the grader that tables use."""
        return self.results.grading.metrics


def find_episode(store: Store, name: str, selectors: Sequence[str]) -> FoundEpisode:
    episode_id, cell = find_planned(store, name, selectors)
    (results,) = read_results([store], [cell], episodes={cell.cell_id: [episode_id]}, columns=EPISODE_COLUMNS)
    (row,) = results.all_rows.filter(pc.field("episode_id") == episode_id).to_pylist()
    is_task = (pc.field("dataset_id") == cell.dataset_id) & (pc.field("task_id") == row["task_id"])
    task = store.table("tasks").filter(is_task).to_pylist()[0]
    return FoundEpisode(results, telling_keys(read_cells(store)), row, task)


def find_planned(
    store: Store, name: str, selectors: Sequence[str], *, withdrawn: bool = False
) -> tuple[str, StoredCell]:
    """Returns an episode's id and cell. If the task was withdrawn and redone, `withdrawn` picks which try."""
    cells = read_cells(store)
    by_id = {cell.cell_id: cell for cell in cells}
    rows = _selected(_planned_as(store, name), cells, selectors).to_pylist()
    if not rows:
        raise BadInput(
            f"'{name}' has no episode with {' '.join(selectors)}. Leave out the selectors to list them."
        )
    withdrawals = read_withdrawals([store])
    if len({(row["cell_id"], row["task_id"], row["repeat"]) for row in rows}) == 1:
        rows = [row for row in rows if (row["episode_id"] in withdrawals) == withdrawn] or rows
    # An episode that two cells share counts as one match.
    matches = {row["episode_id"]: row for row in rows}
    if len(matches) > 1:
        keys = telling_keys(cells)
        lines = [
            one_line(
                f"  {episode_id}  {by_id[row['cell_id']].benchmark} {row['task_id']}  "
                f"{by_id[row['cell_id']].describe(keys)}  repeat={row['repeat']}"
                + "  (withdrawn)"
                * (episode_id in withdrawals)
            )
            for episode_id, row in list(matches.items())[:_LISTED]
        ]
        advice = f"'{name}' has {len(matches)} episodes. Give an id, or add selectors such as harness=NAME:"
        raise BadInput("\n".join([advice, *lines, *["  ..."] * (len(matches) > _LISTED)]))
    ((episode_id, planned),) = matches.items()
    return episode_id, by_id[planned["cell_id"]]


def planned_in_cells(store: Store, selectors: Sequence[str]) -> list[str]:
    """The ids of all episodes that these cells have planned, whether or not they have started."""
    rows = _selected(store.table("planned"), read_cells(store), selectors)
    if not rows:
        raise BadInput(f"There is no episode with {' '.join(selectors)}.")
    ids: list[str] = rows["episode_id"].unique().to_pylist()
    return ids


def _selected(planned: pa.Table, cells: Sequence[StoredCell], selectors: Sequence[str]) -> pa.Table:
    """Filters planned episodes by selectors, which may name a repeat as well as labels and settings."""
    repeats = [int(repeat) for term in selectors for repeat in _REPEAT.findall(term)]
    terms = [rest for term in selectors if (rest := _REPEAT.sub("", term).strip(", ")) or not term]
    chosen = pa.array([cell.cell_id for cell in select(cells, terms)], pa.string())
    planned = planned.filter(pc.is_in(planned["cell_id"], chosen))
    return planned.filter(pc.is_in(planned["repeat"], pa.array(repeats))) if repeats else planned


def _planned_as(store: Store, name: str) -> pa.Table:
    planned = store.table("planned")
    name = name.encode(errors="replace").decode()  # Arrow takes only valid UTF-8.
    rows = planned.filter(pc.equal(planned["task_id"], name))
    if not rows and len(name) >= _SHORTEST_PREFIX:
        rows = planned.filter(pc.starts_with(planned["episode_id"], name))
    if not rows:
        hint = nearest(name, planned["task_id"].unique().to_pylist()) if planned else "The store has none."
        if "=" in name:
            hint = f"To choose cells, write --where {name}."
        raise BadInput(one_line(f"No task or episode has the id '{name}'. {hint}"))
    return rows
