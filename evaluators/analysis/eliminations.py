"""The record of the cells that a race stopped."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import pyarrow as pa

from evaluators.store import Store


@dataclass(frozen=True)
class Elimination:
    """Where a cell was stopped, and why."""

    round: int
    tasks: int
    tasks_in_race: int
    metric: str
    # The cell's score on those tasks, with any missing episode counted as right.
    score: float
    # The cell that led then, and its score on the same tasks, with any missing episode counted as wrong.
    leader_cell_id: str
    leader: str
    leader_score: float
    error_rate: float


def read_eliminations(stores: Sequence[Store]) -> dict[str, Elimination]:
    """By cell id. A cell's latest row holds, and one with no round says that the cell runs again."""
    rows = pa.concat_tables(store.table("eliminations") for store in stores).sort_by("decided_at")
    return {
        cell_id: Elimination(**{field.name: row[field.name] for field in fields(Elimination)})
        for cell_id, row in {row["cell_id"]: row for row in rows.to_pylist()}.items()
        if row["round"] is not None
    }
