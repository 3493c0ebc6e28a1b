"""A monthly trade report on invented towns, in which later issues revise earlier figures.

Months and issues are counted from 0, and issue n is the first to print month n. Each row's figures come from
a hash of the seed and the row's position. So answers can be computed without writing the corpus, and are the
same on every version of Python.
"""

import hashlib
import struct
from collections import deque
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from evaluators.benchmarks.generated import GOODS, TOWNS, document_name, month_name

# Increase this whenever the generated text changes, since corpora are cached.
TEXT_VERSION = 1

_FLOWS = ("exports", "imports", "sales", "deliveries")
MOST_TABLES = len(TOWNS) * len(_FLOWS)

_REVISED_SHARE = 0.35
_REVISED_TWICE_SHARE = 0.07
# OfficeQA's rules treat numbers from 1,900 to 2,100 as years, so figures stay well above that range.
_LEVELS = range(5_000, 60_000)
_DRAWS_PER_FIGURE = 6


class Print(NamedTuple):
    """One value of a figure, and the issue that first printed it."""

    issue: int
    value: int


def town_and_flow(table: int) -> tuple[str, str]:
    return TOWNS[table // len(_FLOWS)], _FLOWS[table % len(_FLOWS)]


class Reports(NamedTuple):
    seed: int
    documents: int
    tables: int
    columns: int
    # How many months each table shows, and so for how long a figure is reprinted and can be revised.
    months: int

    def prints(self, table: int, month: int) -> list[list[Print]]:
        """For each column, the values that the figure takes in these issues, oldest first."""
        levels = self._draws(f"{table}", self.columns)
        draws = self._draws(f"{table}/{month}", self.columns * _DRAWS_PER_FIGURE)
        figures = []
        for column, level in enumerate(levels):
            noise, chance, *changes = draws[column * _DRAWS_PER_FIGURE : (column + 1) * _DRAWS_PER_FIGURE]
            issue, value = month, int(_LEVELS[int(level * len(_LEVELS))] * (0.8 + 0.4 * noise))
            history = [Print(issue, value)]
            for share, delay, size in ((_REVISED_SHARE, *changes[:2]), (_REVISED_TWICE_SHARE, *changes[2:])):
                reprints_left = month + self.months - 1 - issue
                issue += 1 + int(delay * reprints_left)
                if chance >= share or not reprints_left or issue >= self.documents:
                    break
                # Up to 12% either way, so that some stale answers pass at 5% and some do not.
                value += int(value * 0.24 * (size - 0.5)) or 1
                history.append(Print(issue, value))
            figures.append(history)
        return figures

    def row(self, table: int, month: int, issue: int) -> str:
        return _row(month, self.prints(table, month), issue)

    def write(self, folder: Path) -> None:
        # For each table, the rows that are currently printed. Each maps an issue to the row's text there.
        shown: list[deque[dict[int, str]]] = [deque(maxlen=self.months) for _ in range(self.tables)]
        heads = [self._head(table) for table in range(self.tables)]
        issues = range(self.documents)
        for issue in tqdm(issues, "Writing reports", unit="issue", delay=2, leave=False, disable=None):
            parts = [f"# Trade Report, {month_name(issue + 1)}"]
            for table, rows in enumerate(shown):
                rows.append(self._reprints(table, issue))
                parts.append("\n".join([heads[table], *(row[issue] for row in rows)]))
            parts.append("r Revised. It replaces the figure in earlier issues.\n")
            (folder / document_name(issue)).write_bytes("\n\n".join(parts).encode())

    def _head(self, table: int) -> str:
        town, flow = town_and_flow(table)
        names = " | ".join(good.capitalize() for good in GOODS[: self.columns])
        title = f"Table {table + 1}. {flow.capitalize()} of {town}"
        return f"{title}\n\n(In tonnes)\n\n| Month | {names} |\n|{' --- |' * (self.columns + 1)}"

    def _reprints(self, table: int, month: int) -> dict[int, str]:
        figures = self.prints(table, month)
        revising = {revision.issue for history in figures for revision in history[1:]}
        rows = {month: _row(month, figures, month)}
        for issue in range(month + 1, month + self.months):
            changed = issue in revising or issue - 1 in revising
            rows[issue] = _row(month, figures, issue) if changed else rows[issue - 1]
        return rows

    def _draws(self, place: str, count: int) -> list[float]:
        stream = hashlib.shake_128(f"{self.seed}/{place}".encode()).digest(2 * count)
        return [draw / 65_536 for draw in struct.unpack(f"<{count}H", stream)]


def _row(month: int, figures: list[list[Print]], issue: int) -> str:
    """Formats a row. As in real periodicals, only the issue that makes a revision marks it with `r`."""
    cells = [month_name(month)]
    for history in figures:
        for since, value in reversed(history):
            if since <= issue:
                cells.append(f"{value:,} r" if month < since == issue else f"{value:,}")
                break
    return f"| {' | '.join(cells)} |"
