"""One HTML file that works offline: tables, plots, and a grid of episodes that opens their traces."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
import orjson
from tqdm import tqdm

from evaluators.analysis.cells import row_keys
from evaluators.analysis.failures import FailureKind, Failures, failure_kinds
from evaluators.analysis.results import GRADE_REASON, read_tasks
from evaluators.reports.board import Board, Row
from evaluators.reports.failures import FAILURE_NOTES, failure_tables, kind_name
from evaluators.reports.formats import PAGE_FILES
from evaluators.reports.leaderboard import by_benchmark, cell_tables
from evaluators.reports.notes import MARKS, board_notes, flags
from evaluators.reports.plots import draw_plots
from evaluators.reports.tables import as_html
from evaluators.reports.terms import TERMS_COLUMNS, TERMS_NOTES, terms_tables
from evaluators.reports.trace_data import packed_trace
from evaluators.store import Store
from evaluators.traces import read_traces
from harness_core.sandboxes.output import shortened

# For `read_results`, beside those that it always reads.
REPORT_COLUMNS = (*TERMS_COLUMNS, "answer", "roles", GRADE_REASON)
# Traces that together are larger go into files beside the page, so that it opens at once.
MOST_INLINE_BYTES = 20 << 20
_SIDE_FILE_BYTES = 1 << 20
_MOST_TEXT_BYTES = 4000


@dataclass(frozen=True)
class Report:
    stores: Sequence[Store]
    board: Board
    # Whether a gated benchmark's questions, answers and traces go in.
    with_gated: bool = False

    def write(self, page: Path, plot_folder: Path | None = None, plot_form: str = "pdf") -> list[Path]:
        """Returns all that it wrote."""
        board = self.board
        kinds = failure_kinds(self.stores, [row.standing.results for row in board.rows])
        benchmarks = by_benchmark(board)
        plots = self._plots(benchmarks, kinds, plot_folder, plot_form)
        side_folder = page.with_name(f"{page.stem}_traces")
        traces, places = self._place_traces(side_folder)
        tasks = read_tasks(self.stores, ["question", "answer"]).to_pylist()
        data = {
            "grids": [self._grid(title, rows, tasks, kinds, places) for title, rows in benchmarks.items()],
            "kinds": [kind_name(kind) for kind in FailureKind],
            "traceFolder": quote(side_folder.name),
        }
        pages = jinja2.Environment(
            loader=jinja2.FileSystemLoader(PAGE_FILES), autoescape=True, undefined=jinja2.StrictUndefined
        )
        html = pages.get_template("report.html").render(
            episodes=sum(row.standing.planned for row in board.rows),
            cells=len(board.rows),
            leaderboard=as_html(cell_tables(board), board_notes(board)),
            failures=as_html(failure_tables(board, kinds), FAILURE_NOTES),
            terms=as_html(terms_tables(board), TERMS_NOTES),
            plots=plots,
            # Without "<", no text can end the script element that holds it.
            data=orjson.dumps(data).decode().replace("<", "\\u003c"),
            traces=traces,
        )
        page.write_text(html, encoding="utf-8")
        return [page, *[side_folder] * bool(places), *filter(None, [plot_folder])]

    def _is_open(self, row: Row) -> bool:
        return self.with_gated or not row.cell.gated

    def _label(self, row: Row) -> str:
        name = row.cell.describe(row_keys(self.board.keys))
        return f"{name} {''.join(MARKS[flag] for flag in flags(row))}".strip()

    def _plots(
        self, benchmarks: Mapping[str, list[Row]], kinds: Failures, folder: Path | None, form: str
    ) -> dict[str, list[str]]:
        """Each benchmark's, as SVG elements. They are saved in `folder` too."""
        elements = defaultdict(list)
        for title, rows in benchmarks.items():
            forms = list(dict.fromkeys(["svg", form] if folder else ["svg"]))
            with warnings.catch_warnings():
                if "pdf" not in forms:
                    # An SVG's text is drawn by its viewer, with the viewer's fonts.
                    warnings.filterwarnings("ignore", "Glyph .* missing")
                drawn = draw_plots({row: self._label(row) for row in rows}, kinds, forms)
            for name, contents in drawn.items():
                svg = contents["svg"].decode()
                elements[title].append(svg[svg.index("<svg") :])
                if folder:
                    stem = re.sub(r"\W+", "_", title)[:150]
                    (folder / f"{stem}-{name}.{form}").write_bytes(contents[form])
        return elements

    def _packed_traces(self) -> Iterator[tuple[str, str]]:
        wanted: dict[int, set[str]] = defaultdict(set)
        for row in filter(self._is_open, self.board.rows):
            results = row.standing.results
            started = results.column("started")
            for place, episode in zip(
                *(results.column(name)[started] for name in ("store", "episode_id")), strict=True
            ):
                wanted[place].add(episode)
        total = sum(map(len, wanted.values()))
        with tqdm(total=total, desc="Traces", delay=2, leave=False, disable=None) as progress:
            for place, episodes in wanted.items():
                for trace in read_traces(self.stores[place], list(episodes)):
                    yield trace.episode_id, packed_trace(self.stores[place], trace)
                    progress.update()

    def _place_traces(self, folder: Path) -> tuple[dict[str, str], dict[str, int]]:
        """The traces that go into the page, or else the number of the side file that holds each."""
        # An earlier report's files may hold what this one must leave out.
        for old in folder.glob("traces-*.js"):
            old.unlink()
        if folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()
        traces = self._packed_traces()
        first = _take(traces, MOST_INLINE_BYTES)
        if (one_more := next(traces, None)) is None:
            return first, {}
        folder.mkdir(exist_ok=True)
        traces = chain(first.items(), [one_more], traces)
        places: dict[str, int] = {}
        for number, batch in enumerate(iter(lambda: _take(traces, _SIDE_FILE_BYTES), {})):
            # A script, since a page that is opened from disk may not fetch files.
            (folder / f"traces-{number}.js").write_bytes(b"addTraces(%b);\n" % orjson.dumps(batch))
            places |= dict.fromkeys(batch, number)
        return {}, places

    def _grid(
        self,
        title: str,
        rows: Sequence[Row],
        tasks: Sequence[Mapping[str, Any]],
        kinds: Failures,
        places: Mapping[str, int],
    ) -> dict[str, Any]:
        is_open = all(map(self._is_open, rows))

        def text(value: str | None) -> str | None:
            return shortened(value, _MOST_TEXT_BYTES) if is_open and value is not None else None

        by_task: dict[int, list[list[list[Any]]]] = defaultdict(lambda: [[] for _ in rows])
        for column, row in enumerate(rows):
            results = row.standing.results
            headline = f"metric:{results.grading.metrics[0]}" if results.grading.metrics else "missing"
            for each in results.rows.drop_columns(["roles", "categories"]).to_pylist():
                episode, kind = each["episode_id"], kinds[row.cell].get(each["episode_id"])
                score = each[headline] if each["scored"] else None
                # In the order in which grid.js names them.
                by_task[each["task"]][column].append(
                    [
                        *(episode, each["repeat"], score, each["missing"] or each["outcome"]),
                        *(kind and kind_name(kind), text(each["answer"]), each["turns"], each["cost_usd"]),
                        *(places.get(episode), text(each[GRADE_REASON])),
                    ]
                )
        return {
            "title": title,
            "withheld": not is_open,
            "cells": [self._label(row) for row in rows],
            "tasks": [
                {"id": task["task_id"], "question": text(task["question"]), "answer": text(task["answer"])}
                | {"cells": by_task[number]}
                for number in sorted(by_task)
                if (task := tasks[number])
            ],
        }


def _take(traces: Iterator[tuple[str, str]], size: int) -> dict[str, str]:
    taken = {}
    for episode, packed in traces:
        taken[episode] = packed
        if (size := size - len(packed)) <= 0:
            break
    return taken
