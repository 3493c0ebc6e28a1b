"""Tables of the share solved within so many turns, tokens or dollars, from one run."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from evaluators.analysis.curves import MEASURES, cut_off, is_known, round_limits
from evaluators.analysis.standing import Score, estimate
from evaluators.reports import figures
from evaluators.reports.board import Board, Row
from evaluators.reports.leaderboard import (
    Column,
    by_benchmark,
    count_columns,
    leading_metrics,
    name_columns,
    tabulate,
)
from evaluators.reports.notes import marks, row_notes
from evaluators.reports.tables import Table
from harness_core.errors import BadInput

CURVE_NOTES = (
    "In percent [95% interval], from one run: an episode that spent more counts as wrong. This is not a run "
    "under that budget, in which the model would be told of the limit and might answer sooner.",
    "Tokens and dollars cover all of an episode's roles and attempts, but not the judge.",
)
# Scores by measure, limit, row and metric. A row whose spend is unknown has no scores.
Curves = dict[str, dict[float, dict[Row, dict[str, Score]]]]


def measure_curves(board: Board, terms: Sequence[str]) -> dict[str, Curves]:
    """Returns the curves by table title. `terms`, like `turns` or `usd=0.1,0.5`, choose measures."""
    limits = _parse_limits(terms)
    return {title: _curves(rows, limits) for title, rows in by_benchmark(board).items()}


def _parse_limits(terms: Sequence[str]) -> dict[str, list[float]]:
    limits = {}
    for term in terms or MEASURES:
        measure, _, numbers = term.partition("=")
        if measure not in MEASURES:
            raise BadInput(f"--within takes {', '.join(MEASURES)}, not '{measure}'.")
        try:
            limits[measure] = sorted({float(number) for number in numbers.split(",")}) if numbers else []
            if not all(0 <= limit < float("inf") for limit in limits[measure]):
                raise ValueError
        except ValueError:
            raise BadInput(f"'{term}' must list numbers from 0 up, as in {measure}=5,10,50.") from None
    return limits


def _curves(rows: Sequence[Row], limits: Mapping[str, Sequence[float]]) -> Curves:
    def scores(row: Row, measure: str, limit: float) -> dict[str, Score]:
        if not is_known(row.standing.results, measure):
            return {}
        cut = cut_off(row.standing.results, measure, limit)
        return {metric: estimate(cut, cut.by_task(metric)) for metric in cut.metrics}

    results = [row.standing.results for row in rows]
    return {
        measure: {
            limit: {row: scores(row, measure, limit) for row in rows}
            for limit in given or round_limits(results, measure)
        }
        for measure, given in limits.items()
    }


def curve_records(board: Board, curves: Mapping[str, Curves]) -> list[dict[str, Any]]:
    """Returns a record for each row, measure and limit."""
    records = []
    for title, rows in by_benchmark(board).items():
        for row in rows:
            labels = board.labels(row) | {"basis": "cut off from one run"}
            for measure, curve in curves[title].items():
                for limit, scores in curve.items():
                    record = labels | {"within": measure, "limit": limit}
                    for metric in row.standing.results.ranking_metrics:
                        record |= scores[row].get(metric, Score()).fields(metric)
                    records.append(record)
    return records


def curve_tables(board: Board, curves: Mapping[str, Curves]) -> list[Table]:
    def column(measure: str, limit: float, scores: Mapping[Row, dict[str, Score]], metric: str) -> Column:
        heading = f"{'$' * (measure == 'usd')}{limit:,.12g}"
        return heading, lambda row: figures.score_with_interval(scores[row].get(metric, Score()), marks(row))

    tables = []
    for title, rows in by_benchmark(board).items():
        names, counts = name_columns(board, rows), count_columns(rows, marked=False)
        for measure, curve in curves[title].items():
            unit = "dollars" if measure == "usd" else measure
            for metric in leading_metrics(rows):
                columns = [column(measure, limit, scores, metric) for limit, scores in curve.items()]
                heading = f"{title}: {metric} within so many {unit}, cut off from one run"
                notes = [] if columns else [f"No scored episode is known to have spent any {unit}."]
                tables.append(tabulate(heading, [*names, *columns, *counts], rows, len(names), notes))
        if tables:
            tables[-1] = replace(tables[-1], notes=[*tables[-1].notes, *row_notes(board, rows)])
    return tables
