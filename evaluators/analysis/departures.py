"""Adds to a cell the marks and notes that were found only while its episodes ran, such as a rebuilt image."""

from collections import defaultdict
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from evaluators.analysis.cells import StoredCell
from evaluators.analysis.joins import GRADE_REASON

# A grader reports a departure by starting its reason with this. The departure ends at the first semicolon.
UNOFFICIAL = "unofficial: "
# These begin later parts of a reason. The first is followed by the ids of the images, the second by paths.
IMAGES = "ran in image "
CHANGED_PROGRAMS = "the agent added or replaced programs that the tests name: "
_MOST_NAMED = 5


def tasks_with_several_images(rows: pa.Table) -> pa.Array:
    """The numbers of the tasks whose episodes, in any of these rows' cells, ran in different images."""
    if GRADE_REASON not in rows.column_names:
        return rows["task"][:0].combine_chunks()
    images = pc.struct_field(pc.extract_regex(rows[GRADE_REASON], f"; {IMAGES}(?P<ids>[^;]+)"), "ids")
    counts = (
        pa.table({"task": rows["task"], "ids": images})
        .group_by("task")
        .aggregate([("ids", "count_distinct")])
    )
    return counts["task"].filter(pc.greater(counts["ids_count_distinct"], 1)).combine_chunks()


def with_departures(cell: StoredCell, rows: pa.Table, several_images: pa.Array) -> StoredCell:
    if "sandbox" not in cell.settings:
        return cell
    task_ids, reasons = rows["task_id"], rows[GRADE_REASON]
    departs = pc.starts_with(reasons, UNOFFICIAL)
    tasks = defaultdict(set)
    for task, reason in zip(*(each.filter(departs).to_pylist() for each in (task_ids, reasons)), strict=True):
        tasks[reason.removeprefix(UNOFFICIAL).partition(";")[0]].add(task)
    marks = [f"{departure}, for {_named(sorted(names))}" for departure, names in tasks.items()]
    doubts = {
        "The episodes of {} did not all run in the same image. Each grade's reason gives the image's id.": (
            pc.is_in(rows["task"], several_images)
        ),
        "On {}, an agent scored after it added or replaced a program that the tests name. Read the trace.": (
            pc.match_substring(reasons, f"; {CHANGED_PROGRAMS}")
        ),
    }
    notes = [
        text.format(_named(sorted(names)))
        for text, applies in doubts.items()
        if (names := task_ids.filter(applies).unique().to_pylist())
    ]
    if not (marks or notes):
        return cell
    return replace(cell, unofficial=list(dict.fromkeys(cell.unofficial + marks)), notes=cell.notes + notes)


def _named(tasks: list[str]) -> str:
    more = len(tasks) - _MOST_NAMED
    return ", ".join(tasks[:_MOST_NAMED]) + f" and {more} more" * (more > 0)
