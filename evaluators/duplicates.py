"""Decides which row counts when a data set has several for one thing.

That happens when people duplicate a store's files, or copy one store into another. The choice depends on the
rows alone, so it is the same whichever store was copied into which.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from harness_core.outcomes import FINAL_OUTCOMES, Outcome
from harness_core.trace.schemas import SCHEMAS

Row = dict[str, Any]


@dataclass(frozen=True)
class Rule:
    # The columns that identify a row.
    key: tuple[str, ...]
    # The further columns that `choose` reads.
    reads: tuple[str, ...] = ()
    # Picks one of the rows that share a key. They come in the order of their files.
    choose: Callable[[Sequence[Row]], Row | None] = lambda rows: rows[0]

    @property
    def columns(self) -> list[str]:
        return [*self.key, *self.reads]

    def has_duplicates(self, table: pa.Table) -> bool:
        return len(table.select(self.key).group_by(self.key, use_threads=False).aggregate([])) < len(table)

    def counts(self, table: pa.Table) -> NDArray[np.bool_]:
        """For each row, whether it is the one that counts."""
        groups = defaultdict(list)
        for place, row in enumerate(table.select(self.columns).to_pylist()):
            groups[tuple(row[name] for name in self.key)].append(row | {"place": place})
        chosen = (rows[0] if len(rows) == 1 else self.choose(rows) for rows in groups.values())
        mask = np.zeros(len(table), bool)
        mask[[row["place"] for row in chosen if row]] = True
        return mask


def _first_to_finish(rows: Sequence[Row]) -> Row:
    """Picks the result that finished first, so that a rerun cannot give the best of two."""

    def was_redone(row: Row) -> bool:
        later = (each for each in rows if each["attempts"] > row["attempts"])
        return row["outcome"] == Outcome.CONTEXT_OVERFLOW and any(
            each["journal_id"] == row["journal_id"] for each in later
        )

    current = [row for row in rows if not was_redone(row)]
    if finished := [row for row in current if row["outcome"] in FINAL_OUTCOMES]:
        return min(finished, key=lambda row: row["ended_at"])
    return max(current, key=lambda row: (row["attempts"], row["turns"], row["ended_at"]))


def _first_verdict(rows: Sequence[Row]) -> Row | None:
    verdicts = [row for row in rows if row["metrics"] is not None]
    if not verdicts:
        return max(rows, key=lambda row: row["charged_usd"] or 0)
    # A grade of format 1 does not say which result it is for. If two disagree, neither can be trusted.
    if verdicts[0]["result_id"] is None and any(row["metrics"] != verdicts[0]["metrics"] for row in verdicts):
        return None
    return verdicts[0]


def _latest(column: str) -> Callable[[Sequence[Row]], Row]:
    return lambda rows: max(rows, key=lambda row: row[column].timestamp() if row[column] else 0)


_RULES = {
    "episodes": Rule(
        ("episode_id",), ("outcome", "attempts", "turns", "ended_at", "journal_id"), _first_to_finish
    ),
    "grades": Rule(("grade_id", "grader_id"), ("metrics", "result_id", "charged_usd"), _first_verdict),
    "tasks": Rule(("dataset_id", "task_id"), ("loaded_at",), _latest("loaded_at")),
    "graders": Rule(("dataset_id", "grader_id"), ("used_at",), _latest("used_at")),
    "cells": Rule(("cell_id",)),
    "planned": Rule(("cell_id", "episode_id")),
}


def rule_for(name: str) -> Rule:
    """Returns a data set's rule. Without a rule of its own, only identical rows are duplicates."""
    plain_columns = tuple(field.name for field in SCHEMAS[name] if not pa.types.is_nested(field.type))
    return _RULES.get(name) or Rule(plain_columns)
