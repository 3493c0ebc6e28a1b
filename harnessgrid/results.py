"""A store's results as Arrow tables."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from evaluators.analysis.agreement import agreements
from evaluators.analysis.cells import read_cells, select, telling_keys
from evaluators.analysis.comparison import compare, selected_pairs
from evaluators.analysis.power import need_records
from evaluators.analysis.results import Results, keep_metrics, read_results
from evaluators.reports.agreement import agreement_records
from evaluators.reports.board import Board, make_board
from evaluators.reports.budgets import budget_records, swept_key
from evaluators.reports.comparison import comparison_records
from evaluators.reports.curves import curve_records, measure_curves
from evaluators.reports.frames import EPISODE_COLUMNS, episode_frame, event_frame, records_frame
from evaluators.reports.leaderboard import cell_tables
from evaluators.reports.notes import board_notes
from evaluators.reports.published import read_published
from evaluators.reports.tables import as_html, as_text
from evaluators.store import Store
from harness_core.errors import BadInput

Texts = str | Sequence[str]


def load(store: str | os.PathLike[str], *more_stores: str | os.PathLike[str]) -> "SweepResults":
    """Opens the results in a store, which is the `output_dir` of earlier runs. It calls no model.

    For example: `load("outputs/store").leaderboard().to_pylist()`. Several stores are read as one.
    """
    return SweepResults([Store(Path(folder)) for folder in (store, *more_stores)])


class SweepResults:
    """What `run`, `score` and `load` return. Printing it shows the leaderboard.

    Its methods return Arrow tables, which have `to_pylist()` and, if you install pandas, `to_pandas()`. Each
    call reads the store again, so it also works while a sweep is running. These arguments mean the same in
    every method:

    - `where` selects cells, as in `"harness=react,codex"`. With a list, a cell must meet every condition.
    - `metric` keeps only this metric, or this list of metrics.
    - `grader` picks one of the graders that have graded the store. The default is the one used last.
    """

    def __init__(self, stores: Sequence[Store], planned: Mapping[str, Collection[str]] | None = None) -> None:
        self._stores = stores
        # The episode ids of each cell that `run` planned. Whatever else the store holds is then left out.
        self._planned = planned

    @property
    def store(self) -> Path:
        """The store's folder."""
        return self._stores[0].folder

    @property
    def complete(self) -> bool:
        """Whether every cell has all its scores or was stopped by a race. If not, run the sweep again."""
        return self._board().complete

    def leaderboard(
        self,
        where: Texts = (),
        *,
        metric: Texts = (),
        grader: str | None = None,
        by: str | None = None,
        baseline: str | None = None,
        pass_k: int | None = None,
    ) -> pa.Table:
        """One row for each cell, with the columns of `harnessgrid leaderboard --format json`.

        Scores are shares from 0 to 1. `by` splits the rows by a category of the tasks. `baseline`, as in
        `"harness=react"`, adds each cell's paired difference from that cell. `pass_k` adds the chance that
        any, and that all, of k repeats are right.
        """
        board = make_board(self._read(where, metric, grader), category=by, baseline=baseline, pass_k=pass_k)
        return records_frame(board.records())

    def compare(
        self,
        a: str,
        b: str,
        where: Texts = (),
        *,
        metric: Texts = (),
        grader: str | None = None,
        equal_cost: bool = False,
    ) -> pa.Table:
        """Tests the difference A minus B task by task, as in `compare("harness=codex", "harness=react")`.

        There is one row for each pair of cells and each metric, with `difference`, its interval from `low` to
        `high`, and `p_value`. `equal_cost` first limits the costlier cell to the cheaper one's mean cost.
        """
        pairs, keys = selected_pairs(self._read(where, metric, grader), a, b)
        return records_frame(comparison_records(compare(pairs, equal_cost), keys))

    def curves(
        self, within: Texts = (), where: Texts = (), *, metric: Texts = (), grader: str | None = None
    ) -> pa.Table:
        """The share of tasks that each cell solved within a given spend.

        `within` names a measure and optionally its levels, as in `"usd"` or `"turns=5,10"`. An episode that
        spent more counts as unsolved. This is an estimate, because the agent was not told of that limit. To
        measure it, sweep a budget and use `budgets`.
        """
        board = make_board(self._read(where, metric, grader))
        return records_frame(curve_records(board, measure_curves(board, _listed(within))))

    def budgets(
        self, against: str | None = None, where: Texts = (), *, metric: Texts = (), grader: str | None = None
    ) -> pa.Table:
        """The leaderboard of a sweep over a budget, for plotting scores against that budget.

        `against` is the swept key, as in `"budget.turns"`, and can be left out if only one was swept. Each
        row also has that key's value in `against_value`, and the mean cost of an episode.
        """
        board = make_board(self._read(where, metric, grader))
        return records_frame(budget_records(board, swept_key(board, against)))

    def agreement(self, where: Texts = (), *, metric: Texts = ()) -> pa.Table:
        """How well the graders agree with one another, and with the grades that people gave.

        Each row has Cohen's kappa for one pair, and the episodes on which the two differ.
        """
        results = self._read(where, metric)
        keys = telling_keys([each.cell for each in results])
        return records_frame(agreement_records(agreements(self._stores, results), keys))

    def repeats_to_detect(
        self, points: float, where: Texts = (), *, metric: Texts = (), grader: str | None = None
    ) -> pa.Table:
        """How many repeats of each whole benchmark, at what cost, would detect a difference of this size.

        `points` is in percentage points. The estimate rests on the stored episodes, so run a pilot first.
        """
        return records_frame(need_records(self._stores, self._read(where, metric, grader), points))

    def episodes(self, where: Texts = (), *, grader: str | None = None) -> pa.Table:
        """One row for each episode that was started: its cell's settings, its task and its current grade."""
        return episode_frame(self._stores, self._read(where, (), grader, EPISODE_COLUMNS))

    def events(self, where: Texts = (), *, episode_id: Texts = ()) -> pa.Table:
        """The traces, with one row for each event. `episode_id` keeps only this episode, or this list."""
        return event_frame(self._stores, self._read(where), _listed(episode_id))

    def bundle(self, folder: str | os.PathLike[str], where: Texts = ()) -> list[str]:
        """Writes a config folder from which anyone can run these cells, and returns any notes for you."""
        # This import loads Hydra, which reading results does not otherwise need.
        from runner.bundling.bundle import write_bundle

        if len(self._stores) > 1:
            raise BadInput("A bundle cannot cover several stores. Load only the one that you want to bundle.")
        return write_bundle(self._stores[0], [each.cell for each in self._read(where)], Path(folder))

    def __repr__(self) -> str:
        board = self._board()
        return as_text(cell_tables(board), board_notes(board))

    def _repr_html_(self) -> str:
        board = self._board()
        # Notebooks would set the text between two dollar signs as a formula.
        tables = as_html(cell_tables(board), board_notes(board))
        return f'<div class="tex2jax_ignore mathjax_ignore">{tables}</div>'

    def _board(self) -> Board:
        return make_board(self._read(), published=read_published(self._stores))

    def _read(
        self, where: Texts = (), metric: Texts = (), grader: str | None = None, columns: Sequence[str] = ()
    ) -> list[Results]:
        cells = read_cells(*self._stores)
        cells = select(
            [each for each in cells if not self._planned or each.cell_id in self._planned], _listed(where)
        )
        results = read_results(self._stores, cells, grader=grader, episodes=self._planned, columns=columns)
        return keep_metrics(results, _listed(metric)) if metric else results


def _listed(texts: Texts) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)
