"""Everything that the page can request, computed from one reading of the stores.

A request (a "question") is a name with arguments, such as `["grid", "revisions"]`. `view` answers each as it
arrives, and `report` writes all the answers into the file.
"""

import base64
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evaluators.analysis.agreement import agreements
from evaluators.analysis.cells import NOT_APPLICABLE
from evaluators.analysis.corrections import states
from evaluators.analysis.failures import FailureKind, Failures, KnownKinds, failure_kinds
from evaluators.analysis.joins import read_tasks
from evaluators.analysis.results import Results
from evaluators.reports.agreement import agreement_notes, agreement_records, agreement_tables
from evaluators.reports.board import Board, Row, with_baseline
from evaluators.reports.budgets import budget_records, budget_tables
from evaluators.reports.curves import CURVE_NOTES, curve_records, curve_tables, measure_curves
from evaluators.reports.failures import FAILURE_NOTES, failure_records, failure_tables, kind_name
from evaluators.reports.formats import Records, render
from evaluators.reports.leaderboard import by_benchmark, cell_tables, paper_tables, ranking_metrics
from evaluators.reports.lookup import EPISODE_COLUMNS, FoundEpisode
from evaluators.reports.notes import board_notes, marked_label
from evaluators.reports.page.baselines import against_cell, selector_baselines
from evaluators.reports.page.episode import EpisodeWriter, Json
from evaluators.reports.page.search import search
from evaluators.reports.running import as_it_stands
from evaluators.reports.tables import Table, one_line
from evaluators.reports.terms import TERMS_COLUMNS, TERMS_NOTES, terms_records, terms_tables
from evaluators.store import Store
from harness_core.errors import BadInput

# The extra columns to ask `read_results` for.
PAGE_COLUMNS = tuple(dict.fromkeys((*TERMS_COLUMNS, *EPISODE_COLUMNS, "roles")))
# Each plot, and whether it depends on the metric.
PLOTS = {
    "scores": True,
    "score-against-cost": True,
    "score-against-budget": True,
    "solved-within": True,
    "turns": False,
    "tokens-by-role": False,
    "failure-kinds": True,
}
# A report holds a table for each baseline, so its size would grow with the square of the number of cells.
_MOST_CELL_BASELINES = 64
_QUESTION_CHARACTERS = 200
_NO_BASELINE = "none"


class Content:
    def __init__(
        self,
        stores: Sequence[Store],
        board: Board,
        baseline: str | None,
        *,
        with_gated: bool,
        known_kinds: KnownKinds | None = None,
    ) -> None:
        """`baseline` is the selector that the page opens with."""
        self.stores = stores
        self._board_against = cache(partial(with_baseline, board))
        self._baseline = baseline
        self._with_gated = with_gated
        self._known_kinds = {} if known_kinds is None else known_kinds
        self._finding_kinds = threading.Lock()
        self.board = board
        if baseline:
            self._board_against(baseline)  # Reject a bad selector now, rather than in the browser.
        self.benchmarks = dict(by_benchmark(self.board))

    def answer(self, name: str, *arguments: str) -> Any:
        answers: dict[str, Callable[..., Any]] = {
            "overview": self.overview,
            "leaderboard": self._leaderboard,
            "paper": self._paper,
            "terms": self._terms,
            "curves": self._curves,
            "budgets": self._budgets,
            "agreement": self._agreement,
            "failures": self._failures,
            "kinds": self._kind_names,
            "grid": self._grid,
            "plot": self._plot,
            "episode": self._episode,
            "place": self._place,
            "search": self._search,
        }
        return answers[name](*arguments)

    def questions(self) -> Iterator[tuple[str, ...]]:
        """Yields every request that a report must answer, except those for single episodes and searches."""
        yield from (("overview",), ("paper",))
        for benchmark in self.overview()["benchmarks"]:
            title = benchmark["title"]
            yield from ((name, title) for name in ("terms", "curves", "budgets", "agreement", "grid"))
            yield from (("leaderboard", title, baseline) for baseline, _ in benchmark["baselines"])
            for metric in benchmark["metrics"] or [""]:
                yield from (("failures", title, metric), ("kinds", title, metric))
            for plot, by_metric in PLOTS.items():
                yield from (
                    ("plot", title, plot, each) for each in (benchmark["metrics"] if by_metric else [""])
                )

    def is_open(self, row: Row) -> bool:
        return self._with_gated or not row.cell.gated

    @cached_property
    def tasks(self) -> pa.Table:
        return read_tasks(self.stores, ["question", "answer", "superseded_answer"])

    def overview(self) -> Json:
        benchmarks = []
        for title, rows in self.benchmarks.items():
            baselines = self._baselines(rows)
            benchmarks.append(
                {
                    "title": title,
                    "withheld": not all(map(self.is_open, rows)),
                    "metrics": _metrics(rows),
                    "baselines": list(baselines.items()),
                    "cells": [self._cell(row) for row in rows],
                }
            )
        return {"benchmarks": benchmarks, "plots": PLOTS, "kinds": list(map(kind_name, FailureKind))}

    def _cell(self, row: Row) -> Json:
        backbone, label = row.cell.backbone, marked_label(row, self.board.keys)
        counts = {"planned": row.standing.planned, "scored": row.standing.scored}
        names = {"label": label, "backbone": backbone, "harness": label.removeprefix(f"{backbone} / ")}
        # The harness goes first, since a narrow drop-down list would show only the model's long name.
        names["choice"] = f"{names['harness']}, with {backbone}"
        return {"id": row.cell.cell_id, **names, **counts}

    def _baselines(self, rows: Sequence[Row]) -> dict[str, str]:
        """Returns the baselines' descriptions by selector. The first is the page's default."""
        found = {self._baseline: self._baseline} if self._baseline else {}
        found |= selector_baselines(self.board, rows)
        if len(rows) > 1:
            found |= {
                f"cell={row.cell.cell_id}": self._cell(row)["choice"] for row in rows[:_MOST_CELL_BASELINES]
            }
        return found | {_NO_BASELINE: "none"}

    def _part(self, title: str, baseline: str | None = None) -> Board:
        board = self._board_against(baseline)
        return replace(board, rows=dict(by_benchmark(board))[title])

    def _tables(self, title: str, tables: Sequence[Table], notes: Sequence[str], records: Records) -> Json:
        """Packs tables for the page, with their text in each format that the reader can copy or save."""
        if title:
            # Restore the full title, since a board of one benchmark omits the settings that identify it.
            name = self.benchmarks[title][0].cell.benchmark
            tables = [replace(table, title=table.title.replace(name, title, 1)) for table in tables]
        return {
            "tables": [
                asdict(each) | {"rows": [list(map(one_line, row)) for row in each.rows]} for each in tables
            ],
            "notes": notes,
            "formats": {form: render(form, records, tables, notes) for form in ("md", "latex", "csv")},
        }

    def _leaderboard(self, title: str, baseline: str) -> Json:
        board = self._part(title)
        if base := next((row for row in board.rows if baseline == f"cell={row.cell.cell_id}"), None):
            board = against_cell(board, base)
        elif baseline != _NO_BASELINE:
            board = self._part(title, baseline)
        board = replace(board, with_p_values=True)
        best = {metric: _best_rows(board.rows, metric) for metric in _metrics(board.rows)}
        return self._tables(title, cell_tables(board), board_notes(board), board.records()) | {"best": best}

    def _paper(self) -> Json:
        board = replace(self._board_against(self._baseline), brief=True)
        return self._tables("", paper_tables(board), board_notes(board), board.records())

    def _terms(self, title: str) -> Json:
        board = self._part(title)
        return self._tables(title, terms_tables(board), TERMS_NOTES, terms_records(board))

    def _curves(self, title: str) -> Json:
        board = self._part(title)
        curves = measure_curves(board, [])
        return self._tables(title, curve_tables(board, curves), CURVE_NOTES, curve_records(board, curves))

    def _budgets(self, title: str) -> Json:
        board, keys = self._part(title), self._swept_budgets(title)
        tables = [table for key in keys for table in budget_tables(board, key)]
        records = [record for key in keys for record in budget_records(board, key)]
        return self._tables(title, tables, board_notes(board) if keys else [], records)

    def _swept_budgets(self, title: str) -> list[str]:
        return [
            key
            for key in self.board.keys
            if key.partition(".")[0] == "budget"
            and len({row.cell.value(key) for row in self.benchmarks[title]} - {NOT_APPLICABLE}) > 1
        ]

    def _agreement(self, title: str) -> Json:
        keys = self.board.keys
        found = agreements(self.stores, [row.standing.results for row in self.benchmarks[title]])
        return self._tables(
            "", agreement_tables(found, keys), agreement_notes(found), agreement_records(found, keys)
        )

    def _kinds(self, title: str, metric: str) -> Failures:
        results = [row.standing.results for row in self.benchmarks[title]]
        with self._finding_kinds:
            return failure_kinds(self.stores, results, metric, self._known_kinds)

    def _failures(self, title: str, metric: str) -> Json:
        board, kinds = self._part(title), self._kinds(title, metric)
        records = failure_records(board, kinds, metric)
        for record in records:
            del record["episodes"]
        return self._tables(title, failure_tables(board, kinds, metric), FAILURE_NOTES, records)

    def _kind_names(self, title: str, metric: str) -> dict[str, str]:
        kinds = self._kinds(title, metric).values()
        return {episode: kind_name(kind) for own in kinds for episode, kind in own.items()}

    def _grid(self, title: str) -> Json:
        """Returns the grid of episodes as columns, which is far smaller than a record for each episode."""
        rows = self.benchmarks[title]
        parts = [row.standing.results.all_rows for row in rows]
        episodes = pa.concat_tables(parts)
        numbers, places = np.unique(episodes["task"].to_numpy(), return_inverse=True)
        tasks = self.tasks.take(numbers)
        questions = pc.utf8_slice_codeunits(tasks["question"], 0, _QUESTION_CHARACTERS).to_pylist()
        return {
            "tasks": tasks["task_id"].to_pylist(),
            "questions": questions if all(map(self.is_open, rows)) else [],
            "id": episodes["episode_id"].to_pylist(),
            "task": places.tolist(),
            "cell": np.repeat(np.arange(len(rows)), list(map(len, parts))).tolist(),
            "repeat": episodes["repeat"].to_numpy().tolist(),
            "state": states(episodes, pc.coalesce(episodes["missing"], episodes["outcome"])).to_pylist(),
            "byPerson": pc.indices_nonzero(episodes["person_reason"].is_valid()).to_pylist(),
            "scores": {
                metric: pc.if_else(episodes["counts"], episodes[f"metric:{metric}"], None).to_pylist()
                for metric in _metrics(rows)
            },
        }

    def plot_file(self, title: str, name: str, metric: str, form: str) -> bytes | None:
        """Returns a plot's file, or None if there is nothing to draw."""
        from evaluators.reports.plots.charts import Charts

        rows = [row for row in self.benchmarks[title] if row.standing.scored]
        kinds = self._kinds(title, metric) if name == "failure-kinds" else None
        budgets = [key for key in self._swept_budgets(title) if key != "budget"]
        if not rows or (name == "score-against-budget" and not budgets):
            return None
        return Charts(title, rows, metric, self.board.keys, kinds, next(iter(budgets), "")).saved(name, form)

    def _plot(self, title: str, name: str, metric: str, form: str = "svg") -> str | None:
        """Returns a plot's file in base64."""
        file = self.plot_file(title, name, metric, form)
        return None if file is None else base64.b64encode(file).decode()

    def _find(self, episode_id: str) -> tuple[str, Results, Json]:
        for title, rows in self.benchmarks.items():
            for results in (row.standing.results for row in rows):
                if (place := pc.index(results.all_rows["episode_id"], episode_id).as_py()) >= 0:
                    return title, results, results.all_rows.slice(place, 1).to_pylist()[0]
        raise BadInput(f"There is no episode {episode_id}.")

    def _place(self, episode_id: str) -> str:
        return self._find(episode_id)[0]

    def _episode(self, episode_id: str) -> Json:
        _, results, row = self._find(episode_id)
        store = self.stores[row["store"]]
        episode = FoundEpisode(results, self.board.keys, row, self.tasks.slice(row["task"], 1).to_pylist()[0])
        return EpisodeWriter(store).written(*as_it_stands(store, episode))

    def _search(self, title: str, phrase: str) -> list[str]:
        return search(
            self.stores, [row.standing.results for row in self.benchmarks[title]], self.tasks, phrase
        )


def _metrics(rows: Sequence[Row]) -> list[str]:
    """Returns the metrics that the reader can choose. There is one even before any episode is graded."""
    return ranking_metrics(rows) or list(rows[0].standing.results.grading.metrics[:1])


def _best_rows(rows: Sequence[Row], metric: str) -> list[int]:
    """Returns the positions of the best rows. Cells that a race stopped have no interval, and are skipped."""
    scores = [row.standing.scores.get(metric) for row in rows]
    means = {place: own.mean for place, own in enumerate(scores) if own and own.mean and own.low is not None}
    best = [place for place, mean in means.items() if mean > max(means.values()) - 1e-12]
    return best if len(best) < len(rows) else []
