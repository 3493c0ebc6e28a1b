"""The terms on which each cell ran: the budgets it was given, which were enforced, and what it used."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from evaluators.analysis.cells import StoredCell, shown
from evaluators.analysis.results import Results
from evaluators.reports import figures
from evaluators.reports.agent_tools import OURS, denied_calls, tools_of
from evaluators.reports.board import Board, Row, setting_values
from evaluators.reports.leaderboard import Column, by_benchmark, count_columns, name_columns, tabulate
from evaluators.reports.notes import corrections
from evaluators.reports.tables import Table

# Each budget key, and the columns of `episodes/` that add up to its use.
_USES = {
    "turns": ("turns",),
    "tool_calls": ("tool_calls",),
    "searches": ("searches",),
    "read_tokens": ("read_tokens",),
    "total_tokens": ("input_tokens", "output_tokens"),
    "usd": ("cost_usd",),
    "task_seconds": ("seconds",),
}
# The extra columns to ask `read_results` for.
TERMS_COLUMNS = ("tool_calls", "denied_calls", "searches", "read_tokens", "seconds")
_SURROUNDINGS = ("backbone.context_window", "retriever", "sandbox")
TERMS_NOTES = (
    "'Used' is the median / the maximum over the scored episodes, with all roles added up.",
    "A limit in brackets is part of the budget, but is not enforced on that harness.",
    "total_tokens, usd and task_seconds cover all roles together, and the other limits each role alone. "
    "Where task_seconds has no limit, a task's own applies.",
)


@dataclass(frozen=True)
class Term:
    limit: float | None
    enforced: bool
    median: float | None = None
    most: float | None = None


def _term(results: Results, key: str) -> Term:
    term = Term(results.cell.config.get("budget", {}).get(key), key in results.cell.enforced)
    used = np.sum([results.column(name) for name in _USES[key]], axis=0)[results.column("scored")]
    # An outside agent's use of its own tools is not counted, so it is shown as unknown rather than as zero.
    if not len(used) or np.isnan(used).any() or not (term.enforced or used.any()):
        return term
    return replace(term, median=float(np.median(used)), most=float(used.max()))


def terms_records(board: Board) -> list[dict[str, Any]]:
    return [
        board.labels(row)
        | {
            f"{key}_{name}": value
            for key in _USES
            for name, value in asdict(_term(row.standing.results, key)).items()
        }
        | setting_values(row.cell, _SURROUNDINGS)
        | {"harness_limits": _harness_limits(row.cell)}
        | {"tools": tools_of(row.cell), "denied_calls": denied_calls(row.standing.results)}
        for row in board.rows
    ]


def terms_tables(board: Board) -> list[Table]:
    tables = []
    for title, rows in by_benchmark(board).items():
        names, counts = name_columns(board, rows), count_columns(rows, marked=True)
        budgets = [column for key in _USES for column in _budget_columns(key)]
        rest = [
            _setting_column(key) for key in _SURROUNDINGS if any(key in row.cell.settings for row in rows)
        ]
        rest += _tool_columns(rows)
        table = tabulate(
            f"Terms: {title}",
            [*names, *counts, *budgets, *rest],
            rows,
            len(names),
            [*_own_limits(rows), *corrections(board, rows)],
        )
        groups = [""] * len(names + counts) + [key for key in _USES for _ in range(2)] + [""] * len(rest)
        tables.append(replace(table, groups=groups))
    return tables


def _tool_columns(rows: Sequence[Row]) -> list[Column]:
    """Returns columns on tools only if some row has an outside agent or an MCP server."""
    columns: list[Column] = []
    if any(tools_of(row.cell) != OURS for row in rows):
        columns.append(("tools", lambda row: tools_of(row.cell)))
    if any(denied_calls(row.standing.results) is not None for row in rows):
        columns.append(("denied calls", lambda row: figures.quantity(denied_calls(row.standing.results))))
    return columns


def _own_limits(rows: Sequence[Row]) -> list[str]:
    notes = []
    for cell in (row.cell for row in rows):
        if limits := [f"{key}={shown(value)}" for key, value in _harness_limits(cell).items()]:
            notes.append(f"{cell.harness} has limits of its own: {', '.join(limits)}.")
    return list(dict.fromkeys(notes))


def _harness_limits(cell: StoredCell) -> dict[str, Any]:
    """Returns the limits in the harness's own settings, such as LongHorizon's rounds and roles' budgets."""
    limits = {}
    for name, value in cell.config.get("harness", {}).items():
        if name in ("rounds", "patience", "most_tokens"):
            limits[name] = value
        elif isinstance(value, dict) and isinstance(budget := value.get("budget"), dict):
            limits |= {f"{name}.budget.{key}": limit for key, limit in budget.items() if key != "name"}
    return {f"harness.{key}": limit for key, limit in limits.items() if limit is not None}


def _budget_columns(key: str) -> list[Column]:
    def limit(row: Row) -> str:
        term = _term(row.standing.results, key)
        if term.limit is None:
            return "none"
        return f"{term.limit:,.12g}" if term.enforced else f"({term.limit:,.12g})"

    def used(row: Row) -> str:
        term = _term(row.standing.results, key)
        if term.most is None:
            return figures.NOTHING
        written = figures.dollars if key == "usd" else figures.quantity
        return f"{written(term.median)} / {written(term.most)}"

    return [("limit", limit), ("used", used)]


def _setting_column(key: str) -> Column:
    return key.removeprefix("backbone."), lambda row: shown(row.cell.value(key))
