"""The leaderboard's two layouts: one row for each cell, and the layout that papers use."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

from evaluators.analysis.cells import NOT_APPLICABLE, row_keys, shown, table_keys
from evaluators.analysis.results import SUPERSEDED
from evaluators.analysis.standing import Score
from evaluators.reports import figures
from evaluators.reports.board import Board, Row
from evaluators.reports.notes import flags, marks, row_notes
from evaluators.reports.tables import Table

Column = tuple[str, Callable[[Row], str]]


def cell_tables(board: Board) -> list[Table]:
    """Returns a table for each benchmark, since each has its own metrics and grader."""
    tables = []
    for title, rows in by_benchmark(board).items():
        names = name_columns(board, rows)
        shared = [flag for flag in ("subset", "unofficial") if all(flag in flags(row) for row in rows)]
        columns = [*names, *_figure_columns(board, rows, unmarked=shared)]
        title += f" ({', '.join(shared)})" if shared else ""
        tables.append(tabulate(title, columns, rows, len(names), row_notes(board, rows, unmarked=shared)))
    return tables


def paper_tables(board: Board) -> list[Table]:
    """Harnesses in rows, grouped by backbone. Benchmarks and metrics in columns."""
    names, shared = _differing(name_columns(board, board.rows), board.rows)
    labels = {row: tuple(text(row) for _, text in names) for row in board.rows}
    firsts = list(dict.fromkeys(label[0] for label in labels.values()))
    order = sorted(dict.fromkeys(labels.values()), key=lambda label: firsts.index(label[0]))
    lines = {label: list(label) for label in order}
    groups, header, notes = [""] * len(names), [name for name, _ in names], []
    for title, rows in by_benchmark(board).items():
        columns = _figure_columns(board, rows)
        groups += [title] * len(columns)
        header += [name for name, _ in columns]
        own = {labels[row]: row for row in rows}
        for label, line in lines.items():
            line += [text(own[label]) if label in own else "" for _, text in columns]
        notes += [f"{title}: {note}" for note in row_notes(board, rows)]
    title = f"Leaderboard: {', '.join(shared)}" if shared else "Leaderboard"
    blocks = len(names) > 1 and names[0][0] == "backbone"
    return [Table(title, header, list(lines.values()), len(names), groups, blocks, notes)] if lines else []


def _differing(names: Sequence[Column], rows: Sequence[Row]) -> tuple[list[Column], list[str]]:
    """Returns the columns that tell rows apart (or else the harness), and the other columns' values."""
    kept = [column for column in names if len({column[1](row) for row in rows}) > 1] or [names[1]]
    return kept, [column[1](row) for column in names if column not in kept for row in rows[:1]]


def by_benchmark(board: Board) -> dict[str, list[Row]]:
    """Groups rows by table title. Variants of a benchmark get separate tables, since their tasks differ."""
    keys = table_keys(board.keys)
    groups: dict[str, list[Row]] = defaultdict(list)
    for row in board.rows:
        groups[row.cell.benchmark].append(row)
    titled: dict[str, list[Row]] = defaultdict(list)
    for rows in groups.values():
        differing = [key for key in keys if len({shown(row.cell.value(key)) for row in rows}) > 1]
        for row in rows:
            titled[row.cell.describe_benchmark(differing)].append(row)
    return titled


def name_columns(board: Board, rows: Sequence[Row]) -> list[Column]:
    def setting(key: str) -> Column:
        return key, lambda row: shown(row.cell.value(key))

    keys = [
        key
        for key in row_keys(board.keys)
        if any(row.cell.value(key) not in (None, NOT_APPLICABLE) for row in rows)
    ]
    columns = [setting(key) for key in ("backbone", "harness", *keys)]
    return [*columns, (board.category, lambda row: row.category or "")] if board.category else columns


def ranking_metrics(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(metric for row in rows for metric in row.standing.results.ranking_metrics))


def leading_metrics(rows: Sequence[Row]) -> list[str]:
    """Returns the metrics for a table with little room: those that were asked for, or else the first."""
    return ranking_metrics(rows)[: None if rows[0].standing.results.only else 1]


def tabulate(
    title: str, columns: Sequence[Column], rows: Sequence[Row], names: int, notes: Sequence[str] = ()
) -> Table:
    lines = [[text(row) for _, text in columns] for row in rows]
    return Table(title, [name for name, _ in columns], lines, names, notes=notes)


def count_columns(rows: Sequence[Row], marked: bool) -> list[Column]:
    """Returns the `scored` and `failed` columns. `marked` adds the row's flags, for tables without scores."""

    def scored(row: Row) -> str:
        words = f" ({', '.join(flags(row))})" if marked and flags(row) else ""
        return f"{row.standing.scored}/{row.standing.planned}{words}"

    if not any(row.standing.incomplete or row.standing.failed for row in rows):
        return [("scored", scored)]
    return [("scored", scored), ("failed", lambda row: str(row.standing.failed))]


def _figure_columns(board: Board, rows: Sequence[Row], unmarked: Collection[str] = ()) -> list[Column]:
    def cost(row: Row) -> str:
        # Before the first reply the cost is 0 even if the price is unknown, so none is shown.
        own = row.standing
        return figures.NOTHING if own.cost_usd == own.scored == 0 else figures.dollars(own.cost_usd)

    def status(row: Row) -> str:
        return row.standing.status if row.standing.incomplete or row.standing.eliminated else ""

    columns = []
    for rank, metric in enumerate(dict.fromkeys(metric for row in rows for metric in row.standing.scores)):
        columns += _score_columns(board, rows, metric, rank == 0, unmarked)
    if board.brief:
        return columns
    columns += count_columns(rows, marked=False)
    if any(map(status, rows)):
        columns.append(("status", status))
    return [
        *columns,
        ("turns", lambda row: figures.quantity(row.standing.median_turns)),
        *_published_columns(rows, "median_turns", "turns "),
        ("tokens", lambda row: figures.quantity(row.standing.mean_tokens)),
        ("cost", cost),
    ]


def _score_columns(
    board: Board, rows: Sequence[Row], metric: str, is_headline: bool, unmarked: Collection[str]
) -> list[Column]:
    is_aside = metric == SUPERSEDED and not is_headline

    def score(row: Row) -> str:
        own = row.standing.scores.get(metric, Score())
        return figures.score_with_interval(Score(own.mean) if is_aside else own, marks(row, unmarked))

    def of_k_attempts(sign: str, which: str) -> Column:
        return f"{prefix}pass{sign}{board.pass_k}", lambda row: figures.score_with_interval(
            getattr(row.attempts.get(metric), which, Score())
        )

    def possible(row: Row) -> str:
        return figures.bounds(row.standing.scores.get(metric, Score())) if row.standing.incomplete else ""

    def difference(row: Row) -> str:
        if found := row.against_baseline.get(metric):
            return figures.difference_with_interval(found.result) + figures.stars(found.p_holm)
        return "baseline" if row.is_baseline else figures.NOTHING

    def p_values(row: Row) -> str:
        found = row.against_baseline.get(metric)
        if not (found and found.result) or found.p_holm is None:
            return ""
        return f"{figures.probability(found.result.p_value)} ({figures.probability(found.p_holm)})"

    # A narrow terminal may separate a column from its metric, so the heading repeats the metric's name.
    prefix = "" if is_headline else f"{metric} "
    columns: list[Column] = [(metric, score)]
    if is_headline and metric != SUPERSEDED and any(row.standing.incomplete for row in rows):
        columns.append(("worst to best", possible))
    if board.pass_k and metric != SUPERSEDED:
        columns += [of_k_attempts("@", "best"), of_k_attempts("^", "worst")]
    if board.baseline and not is_aside:
        columns.append((f"{prefix}difference", difference))
        columns += [(f"{prefix}p (Holm)", p_values)] * board.with_p_values
    return columns + _published_columns(rows, metric, prefix)


def _published_columns(rows: Sequence[Row], metric: str, prefix: str) -> list[Column]:
    def published(row: Row) -> str:
        return "; ".join(dict.fromkeys(map(str, row.published.get(metric, ()))))

    return [(f"{prefix}published", published)] if any(metric in row.published for row in rows) else []
