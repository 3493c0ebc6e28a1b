"""The table of failure kinds."""

from collections import Counter
from typing import Any

from evaluators.analysis.failures import FailureKind, Failures, counted_metric
from evaluators.reports.board import Board, Row
from evaluators.reports.leaderboard import Column, by_benchmark, count_columns, name_columns, tabulate
from evaluators.reports.notes import corrections
from evaluators.reports.tables import Table

FAILURE_NOTES = (
    "Each episode without the full score is counted once, under the first that applies: how it ended, what "
    "it answered, or whether it found and read the sources that the answer key names.",
    "Unknown: the key names no source, or the agent had a shell and its output never showed the needed rows.",
)


def kind_name(kind: FailureKind) -> str:
    return kind.replace("_", " ").replace("5pct", "5%")


def failures_of(row: Row, kinds: Failures) -> dict[str, FailureKind]:
    """Returns the row's failures by episode id. A row may cover just one category of its cell."""
    own = kinds[row.cell]
    return {episode: own[episode] for episode in row.standing.results.column("episode_id") if episode in own}


def failure_records(board: Board, kinds: Failures, metric: str | None = None) -> list[dict[str, Any]]:
    records = []
    for row in board.rows:
        episodes = failures_of(row, kinds)
        counts = Counter(episodes.values())
        records.append(
            board.labels(row)
            | {"metric": counted_metric(row.standing.results, metric)}
            | {"wrong": len(episodes), **{kind.value: counts[kind] for kind in FailureKind}}
            | {"episodes": episodes}
        )
    return records


def failure_tables(board: Board, kinds: Failures, metric: str | None = None) -> list[Table]:
    counts = {row: Counter(failures_of(row, kinds).values()) for row in board.rows}

    def column(kind: FailureKind) -> Column:
        return kind_name(kind), lambda row: str(counts[row][kind])

    tables = []
    for title, rows in by_benchmark(board).items():
        names = name_columns(board, rows)
        columns = [*names, *count_columns(rows, marked=True), ("wrong", lambda row: str(counts[row].total()))]
        columns += [column(kind) for kind in FailureKind if any(counts[row][kind] for row in rows)]
        counted = counted_metric(rows[0].standing.results, metric)
        heading = f"Why it failed: {title}" + (f", by {counted}" if counted else "")
        tables.append(tabulate(heading, columns, rows, len(names), corrections(board, rows)))
    return tables
