"""The baselines that a reader of the page can pick."""

from collections.abc import Sequence
from dataclasses import replace

from evaluators.analysis.cells import row_keys
from evaluators.analysis.comparison import compare, pair_up
from evaluators.reports.board import Board, Row


def selector_baselines(board: Board, rows: Sequence[Row]) -> dict[str, str]:
    """Returns selectors such as `harness=react` that give each row its own baseline, with descriptions."""
    results = [row.standing.results for row in board.rows]
    found = {}
    for key, other in (("harness", "backbone"), ("backbone", "harness")):
        values = [row.cell.value(key) for row in rows]
        for value in dict.fromkeys(value for value in values if values.count(value) > 1):
            bases = [each for each in results if each.cell.value(key) == value]
            paired = [a for a, _ in pair_up([each for each in results if each not in bases], bases, {key})]
            if len(paired) == len(set(paired)) and any(row.standing.results in paired for row in rows):
                found[f"{key}={value}"] = f"{value}, with each row's own {other}"
    return found


def against_cell(board: Board, base: Row) -> Board:
    """Compares every row of one benchmark's board with `base`, however they differ."""
    others = [row.standing.results for row in board.rows if row is not base]
    comparisons = compare([(each, base.standing.results) for each in others])
    rows = [
        replace(
            row,
            is_baseline=row is base,
            against_baseline={each.metric: each for each in comparisons if each.a is row.standing.results},
        )
        for row in board.rows
    ]
    return replace(board, rows=rows, baseline=base.cell.describe(row_keys(board.keys)))
