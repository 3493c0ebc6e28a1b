"""The record of the cells that a race stopped."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields

import pyarrow as pa
import pyarrow.compute as pc

from evaluators.analysis.joins import with_columns
from evaluators.store import Store
from harness_core.outcomes import Outcome

# Why an episode of a stopped cell has no score.
ELIMINATED = "eliminated"


@dataclass(frozen=True)
class Elimination:
    """Where a cell was stopped, and why."""

    round: int
    tasks: int
    tasks_in_race: int
    metric: str
    # The cell's score on those tasks, with any missing episode counted as right.
    score: float
    # The leading cell, and its score on the same tasks, with any missing episode counted as wrong.
    leader_cell_id: str
    leader: str
    leader_score: float
    error_rate: float


def read_eliminations(stores: Sequence[Store]) -> dict[str, Elimination]:
    """Returns eliminations by cell id. A cell's latest row counts, and a row with no round lifts it again."""
    rows = pa.concat_tables(store.table("eliminations") for store in stores).sort_by("decided_at")
    return {
        cell_id: Elimination(**{field.name: row[field.name] for field in fields(Elimination)})
        for cell_id, row in {row["cell_id"]: row for row in rows.to_pylist()}.items()
        if row["round"] is not None
    }


def mark_eliminated(rows: pa.Table, cell_ids: Collection[str]) -> pa.Table:
    """Sets `missing` to `ELIMINATED` for the episodes that these cells did not start, or did not finish."""
    is_left = pc.and_(rows["missing"].is_valid(), pc.invert(rows["started"]))
    is_left = pc.or_(is_left, pc.is_in(rows["missing"], pa.array([Outcome.INTERRUPTED], pa.string())))
    is_stopped = pc.is_in(rows["cell_id"], pa.array(list(cell_ids), pa.string()))
    return with_columns(
        rows, {"missing": pc.if_else(pc.and_(is_left, is_stopped), ELIMINATED, rows["missing"])}
    )
