"""The table of scores under each value of a swept budget. Each column comes from a separate run."""

from collections.abc import Sequence
from typing import Any

from evaluators.analysis.cells import NOT_APPLICABLE, row_keys, shown
from evaluators.analysis.standing import Score
from evaluators.reports import figures
from evaluators.reports.board import Board, Row
from evaluators.reports.leaderboard import by_benchmark, leading_metrics, name_columns
from evaluators.reports.notes import marks, row_notes
from evaluators.reports.tables import Table
from harness_core.errors import BadInput, nearest


def swept_key(board: Board, wanted: str | None) -> str:
    """The setting to put in the columns: by default the one budget key that was swept."""
    keys = row_keys(board.keys)
    if wanted and wanted not in keys:
        raise BadInput(f"These cells do not differ in '{wanted}'. {nearest(wanted, keys) if keys else ''}")
    swept = [wanted] if wanted else [key for key in keys if key.partition(".")[0] == "budget"]
    if not swept:
        raise BadInput(
            "These cells have one budget. Sweep one, as in budget.turns=10,25,50, or see --table curves."
        )
    if len(swept) > 1:
        raise BadInput(f"Several budget keys were swept. Choose one with --against: {', '.join(swept)}.")
    return swept[0]


def _values(rows: Sequence[Row], key: str) -> list[Any]:
    """Numbers in rising order, then names, then no limit, then `n/a`."""
    values = {shown(value): value for row in rows for value in [row.cell.value(key)]}.values()
    return sorted(
        values, key=lambda v: (0, v) if isinstance(v, int | float) else (1, (v == NOT_APPLICABLE, v is None))
    )


def budget_records(board: Board, key: str) -> list[dict[str, Any]]:
    """Returns the leaderboard's records, plus the swept setting under the fixed name `against`."""
    return [
        record | {"against": key, "against_value": record[key], "mean_cost_usd": row.standing.mean_cost_usd}
        for row, record in zip(board.rows, board.records(), strict=True)
    ]


def budget_tables(board: Board, key: str) -> list[Table]:
    tables = []
    for title, rows in by_benchmark(board).items():
        names = [column for column in name_columns(board, rows) if column[0] != key]
        values = [shown(value) for value in _values(rows, key)]
        lines: dict[tuple[str, ...], dict[str, Row]] = {}
        for row in rows:
            lines.setdefault(tuple(text(row) for _, text in names), {})[shown(row.cell.value(key))] = row
        metrics = leading_metrics(rows)
        tables.append(
            Table(
                f"{title}: a run under each {key}",
                [*(name for name, _ in names), *[*metrics, "episode cost"] * len(values)],
                [
                    [*label, *(text for value in values for text in _budget_figures(own.get(value), metrics))]
                    for label, own in lines.items()
                ],
                len(names),
                [""] * len(names) + [f"{key}={value}" for value in values for _ in range(len(metrics) + 1)],
                notes=row_notes(board, rows),
            )
        )
    return tables


def _budget_figures(row: Row | None, metrics: Sequence[str]) -> list[str]:
    if row is None:
        return [""] * (len(metrics) + 1)
    own = row.standing
    scores = [figures.score_with_interval(own.scores.get(metric, Score()), marks(row)) for metric in metrics]
    return [*scores, figures.dollars(own.mean_cost_usd) if own.scored else figures.NOTHING]
