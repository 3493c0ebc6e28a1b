"""The content of a leaderboard, before it is given a layout and a format."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from evaluators.analysis.attempts import Attempts, k_attempts
from evaluators.analysis.cells import LABELS, NOT_APPLICABLE, StoredCell, named_keys, select, telling_keys
from evaluators.analysis.comparison import Comparison, compare, pair_up
from evaluators.analysis.results import SUPERSEDED, Results, split_by_category
from evaluators.analysis.standing import Score, Standing, standing
from evaluators.reports.corrections import correction_fields
from evaluators.reports.endings import ending_fields
from evaluators.reports.published import Published
from harness_core.errors import BadInput

# Every record has these fields, null if need be, so that scripts can treat all benchmarks alike.
METRICS = ("exact_match", "within_5pct", "accuracy", "success", "pass_rate", "overall", "binary", "partial")


@dataclass(frozen=True, eq=False)
class Row:
    standing: Standing
    # The value of the category that the board is broken down by.
    category: str | None
    # Whether the whole cell has fewer tasks than its benchmark.
    subset: bool
    cell_tasks: int
    is_baseline: bool
    # These three are keyed by metric.
    against_baseline: dict[str, Comparison]
    published: dict[str, list[Published]]
    attempts: dict[str, Attempts]

    @property
    def cell(self) -> StoredCell:
        return self.standing.results.cell


@dataclass(frozen=True)
class Board:
    rows: list[Row]
    # The settings that tell its cells apart.
    keys: list[str]
    category: str | None = None
    baseline: str | None = None
    # Whether tables leave out counts and spend. Marks and notes stay.
    brief: bool = False
    # Whether tables show each difference's p-values as well as its stars.
    with_p_values: bool = False
    # The k of pass@k and pass^k, if they were asked for.
    pass_k: int | None = None
    # The cells in the order of first planning, which `version=latest` relies on.
    cells: Sequence[StoredCell] = ()

    @property
    def complete(self) -> bool:
        """Whether every cell is complete. A cell that a race eliminated counts as complete."""
        return not any(row.standing.incomplete for row in self.rows)

    def records(self) -> list[dict[str, Any]]:
        """Returns one flat record for each row, for JSON and CSV."""
        metrics = list(dict.fromkeys(metric for row in self.rows for metric in row.standing.scores))
        return [self._record(row, metrics) for row in self.rows]

    def labels(self, row: Row) -> dict[str, Any]:
        """Returns the fields that begin each record of a row: which cell it is, and how complete it is."""
        cell, own = row.cell, row.standing
        record = setting_values(cell, [*LABELS, "budget", *self.keys])
        if self.category:
            record |= {"category": self.category, "category_value": row.category}
        record |= {name: getattr(own, name) for name in ("planned", "scored", "failed", "complete")}
        why = own.results.elimination
        record |= {"status": own.status, "eliminated": own.eliminated, "elimination": why and asdict(why)}
        record |= {"subset": row.subset, "tasks": own.tasks, "tasks_in_benchmark": cell.tasks_in_benchmark}
        record |= {"repeats": own.repeats, "most_repeats": own.most_repeats}
        record |= correction_fields(own.results) | ending_fields(own.results)
        return record | {"unofficial": cell.unofficial, "cell_id": cell.cell_id}

    def _record(self, row: Row, metrics: Sequence[str]) -> dict[str, Any]:
        cell, own, record = row.cell, row.standing, self.labels(row)
        for metric in metrics:
            score = asdict(own.scores.get(metric, Score()))
            record[metric] = score.pop("mean")
            record |= {f"{metric}_{name}": value for name, value in score.items()}
            if self.pass_k and metric != SUPERSEDED:
                attempts = row.attempts.get(metric, Attempts(Score(), Score(), 0))
                record |= attempts.best.fields(f"{metric}_pass_at_k")
                record |= attempts.worst.fields(f"{metric}_pass_all_k")
                record |= {f"{metric}_pass_k_tasks": attempts.tasks, "pass_k": self.pass_k}
            if self.baseline:
                record |= _difference_fields(metric, row.against_baseline.get(metric))
        record |= {metric: None for metric in (*METRICS, SUPERSEDED) if metric not in metrics}
        spend = ("median_turns", "mean_tokens", "input_tokens", "cached_tokens", "output_tokens", "cost_usd")
        record |= {name: getattr(own, name) for name in (*spend, "estimated_cost_usd", "judge_cost_usd")}
        if self.baseline:
            record["is_baseline"] = row.is_baseline
        return record | {
            "missing": own.results.missing,
            "published": [asdict(figure) for figures in row.published.values() for figure in figures],
            "grader": own.results.grading.label,
            "grader_id": own.results.grading.grader_id,
            "notes": cell.notes,
        }


def setting_values(cell: StoredCell, keys: Sequence[str]) -> dict[str, Any]:
    return {key: None if (value := cell.value(key)) == NOT_APPLICABLE else value for key in keys}


def _difference_fields(metric: str, comparison: Comparison | None) -> dict[str, float | None]:
    result = comparison.result if comparison else None
    return {
        f"{metric}_difference": result.difference if result else None,
        f"{metric}_difference_low": result.low if result else None,
        f"{metric}_difference_high": result.high if result else None,
        f"{metric}_difference_tasks": comparison.tasks if comparison else None,
        f"{metric}_p_value": result.p_value if result else None,
        f"{metric}_p_holm": comparison.p_holm if comparison else None,
    }


def make_board(
    results: Sequence[Results],
    *,
    category: str | None = None,
    baseline: str | None = None,
    published: Sequence[Published] = (),
    brief: bool = False,
    pass_k: int | None = None,
) -> Board:
    if pass_k is not None and results:
        most = max(int(each.column("repeat").max()) + 1 for each in results)
        if not 1 <= pass_k <= most:
            raise BadInput(f"--pass-k must be from 1 to the number of repeats, which is {most} here.")
    cells = [each.cell for each in results]
    keys = telling_keys(cells)
    parts: Sequence[tuple[str | None, Results]] = (
        split_by_category(results, category) if category else [(None, each) for each in results]
    )
    tasks = {each.cell: len(each.rows["task"].unique()) for each in results}
    rows = [
        Row(
            standing(part),
            value,
            tasks[part.cell] < part.cell.tasks_in_benchmark,
            tasks[part.cell],
            False,
            {},
            {} if category else _published_for(part.cell, published),
            {m: k_attempts(part, m, pass_k) for m in part.ranking_metrics if pass_k},
        )
        for value, part in parts
    ]
    first_seen = {
        label: {name: rank for rank, name in enumerate(dict.fromkeys(cell.value(label) for cell in cells))}
        for label in LABELS
    }
    rows.sort(key=lambda row: [first_seen[label][row.cell.value(label)] for label in LABELS])
    return with_baseline(Board(rows, keys, category, brief=brief, pass_k=pass_k, cells=cells), baseline)


def with_baseline(board: Board, selector: str | None) -> Board:
    """Adds each row's difference from the selected cell that matches it in all other settings."""
    if not selector:
        return board
    baselines = set(select(board.cells, [selector]))
    parts = [(row.category, row.standing.results) for row in board.rows]
    found = _against_baselines(parts, baselines, selector, board.keys)
    rows = [
        replace(row, is_baseline=row.cell in baselines, against_baseline=found.get(row.standing.results, {}))
        for row in board.rows
    ]
    return replace(board, rows=rows, baseline=selector)


def _against_baselines(
    parts: Sequence[tuple[str | None, Results]],
    baselines: set[StoredCell],
    selector: str,
    keys: Sequence[str],
) -> Mapping[Results, dict[str, Comparison]]:
    free = named_keys(selector)
    pairs: dict[Results, Results] = {}
    for value in dict.fromkeys(value for value, _ in parts):
        group = [part for own, part in parts if own == value]
        others = [part for part in group if part.cell not in baselines]
        for part, base in pair_up(others, [part for part in group if part.cell in baselines], free):
            if pairs.setdefault(part, base) is not base:
                choices = " and ".join(each.cell.describe(keys) for each in (pairs[part], base))
                raise BadInput(
                    f"--baseline {selector} gives {part.cell.describe(keys)} two baselines: {choices}. "
                    "Add the setting that tells them apart, after a comma."
                )
    found: dict[Results, dict[str, Comparison]] = defaultdict(dict)
    for comparison in compare(list(pairs.items())):
        found[comparison.a][comparison.metric] = comparison
    return found


def _published_for(cell: StoredCell, published: Sequence[Published]) -> dict[str, list[Published]]:
    found = defaultdict(list)
    for figure in dict.fromkeys(published):
        if figure.belongs_to(cell):
            found[figure.metric].append(figure)
    return dict(found)
