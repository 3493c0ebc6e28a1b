"""Marks a score unofficial for reasons found only while an episode ran, such as a rebuilt image."""

from collections import defaultdict
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from evaluators.analysis.cells import StoredCell
from evaluators.analysis.joins import GRADE_REASON

# A grader reports a departure by starting its reason with this. The departure ends at the first semicolon.
UNOFFICIAL = "unofficial: "
_MOST_NAMED = 5


def with_departures(cell: StoredCell, rows: pa.Table) -> StoredCell:
    if "sandbox" not in cell.settings:
        return cell
    task_ids, reasons = rows["task_id"], rows[GRADE_REASON]
    departs = pc.starts_with(reasons, UNOFFICIAL)
    tasks = defaultdict(set)
    for task, reason in zip(*(each.filter(departs).to_pylist() for each in (task_ids, reasons)), strict=True):
        tasks[reason.removeprefix(UNOFFICIAL).partition(";")[0]].add(task)
    marks = [f"{departure}, for {_named(sorted(names))}" for departure, names in tasks.items()]
    return replace(cell, unofficial=list(dict.fromkeys(cell.unofficial + marks))) if marks else cell


def _named(tasks: list[str]) -> str:
    more = len(tasks) - _MOST_NAMED
    return ", ".join(tasks[:_MOST_NAMED]) + f" and {more} more" * (more > 0)
