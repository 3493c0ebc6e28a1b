"""On a terminal, a line for each cell above the progress bar: done, running, score, spend and any warning."""

import shutil
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass

from rich.cells import cell_len, set_cell_size
from tqdm import tqdm

from evaluators.analysis.cells import read_cells, row_keys, telling_keys
from evaluators.analysis.corrections import WITHDRAWN
from evaluators.analysis.results import read_results
from evaluators.reports import figures
from evaluators.reports.endings import answers_without_a_call
from evaluators.reports.tables import one_line
from evaluators.store import Store
from harness_core.secrets import redact
from runner.execution.pool.jobs import EpisodeJob, Job
from runner.execution.pool.protocol import Finished
from runner.execution.scheduling.scheduler import Scheduler
from runner.execution.scheduling.supervisor import Supervisor
from runner.planning.forecast import Outlook

# The terminal's lines that the heading, the progress bar and the cursor take.
_OTHER_LINES = 4
_LEAST_NAME_WIDTH = 20


@dataclass
class _Line:
    name: str
    planned: int
    done: int
    is_priced: bool
    # What earlier runs spent on it.
    spent_before: float = 0.0
    score: str = figures.NOTHING
    failed: int = 0
    warning: str = ""
    # Why its remaining episodes will not run.
    stop: str = ""


@contextmanager
def cell_lines(store: Store, ahead: Sequence[Outlook]) -> Iterator[Supervisor]:
    """Anywhere but on a terminal, the supervisor does nothing."""
    if sys.stderr.isatty():
        with closing(_CellLines(store, ahead)) as lines:
            yield lines
    else:
        yield Supervisor()


class _CellLines(Supervisor):
    def __init__(self, store: Store, ahead: Sequence[Outlook]) -> None:
        self._store = store
        self._episodes = {
            each.planned.id: [episode.id for episode in each.planned.episodes] for each in ahead
        }
        self._ids = {each.planned.cell: each.planned.id for each in ahead}
        self._cells = [cell for cell in read_cells(store) if cell.cell_id in self._episodes]
        self._lines = self._first_lines(ahead)
        # Reading scores from the store is too slow for the scheduler's event loop, so a thread does it.
        self._reader = ThreadPoolExecutor(1)
        self._reading: Future[None] | None = None
        self._has_news = False
        rows = min(len(ahead), max(shutil.get_terminal_size().lines - _OTHER_LINES, 2))
        self._bars = [tqdm(bar_format="{desc}", leave=False, dynamic_ncols=True) for _ in range(rows + 1)]
        self._read_store(is_first=True)

    def close(self) -> None:
        self._reader.shutdown(cancel_futures=True)
        for bar in reversed(self._bars):
            bar.close()

    def job_ended(self, scheduler: Scheduler, job: Job, finished: Finished) -> None:
        if not isinstance(job, EpisodeJob):
            return
        line = self._lines[self._ids[job.cell]]
        if finished.outcome.is_final:
            line.done += 1
        elif finished.was_stopped:
            # If set-up faults stopped the cell, the warning already shows the remedy.
            line.stop = "stopped" if line.warning and finished.reason != WITHDRAWN else finished.reason
        else:
            line.failed += 1
            line.warning = f"{line.failed} failed: {finished.remedy or finished.reason}"

    def results_stored(self, scheduler: Scheduler) -> None:
        self._has_news = True

    def tick(self, scheduler: Scheduler) -> None:
        if self._has_news and (self._reading is None or self._reading.done()):
            self._has_news, self._reading = False, self._reader.submit(self._read_store)
        running = Counter(self._ids[job.cell] for job in scheduler.running if isinstance(job, EpisodeJob))
        spent = {cell_id: scheduler.spent_by_kind[cell] for cell, cell_id in self._ids.items()}
        for bar, text in zip(self._bars, self._texts(running, spent), strict=True):
            if text != bar.desc:
                bar.set_description_str(text)

    def _first_lines(self, ahead: Sequence[Outlook]) -> dict[str, _Line]:
        keys, cells = telling_keys(self._cells), {cell.cell_id: cell for cell in self._cells}
        backbones, benchmarks = (
            {getattr(cell, label) for cell in self._cells} for label in ("backbone", "dataset_id")
        )
        lines = {}
        for each in ahead:
            cell, planned = cells[each.planned.id], len(each.planned.episodes)
            name = cell.describe(keys if len(benchmarks) > 1 else row_keys(keys))
            name = name.removeprefix(f"{cell.backbone} / ") if len(backbones) == 1 else name
            name += f" on {cell.benchmark}" * (len(benchmarks) > 1)
            is_priced = all(backbone.rates.is_known for backbone in each.planned.cell.backbones)
            lines[cell.cell_id] = _Line(one_line(name), planned, planned - len(each.new), is_priced)
        return lines

    def _read_store(self, is_first: bool = False) -> None:
        for results in read_results([self._store], self._cells, episodes=self._episodes):
            line = self._lines[results.cell.cell_id]
            for metric in results.metrics[:1]:
                means = results.by_task(metric).means
                line.score = figures.percent(float(means.mean()) if len(means) else None)
            if not line.warning and (unmetered := answers_without_a_call(results)):
                line.warning = f"{figures.counted(unmetered, 'answer')} with no recorded model call"
            if is_first:
                line.spent_before = sum(results.all_rows["cost_usd"].drop_null().to_pylist())

    def _texts(self, running: Counter[str], spent: dict[str, float]) -> list[str]:
        room, shown = len(self._bars) - 1, list(self._lines)
        if len(shown) > room:
            # Not all cells fit, so show those with warnings first, then those that are running.
            urgent = sorted(shown, key=lambda each: (not self._lines[each].warning, not running[each]))[
                : room - 1
            ]
            shown = [each for each in shown if each in urgent]
        rows = [("cell", "done", "running", "score", "spent", "")]
        for cell_id in shown:
            line = self._lines[cell_id]
            cost = figures.dollars(line.spent_before + spent[cell_id] if line.is_priced else None)
            warning = one_line(redact("; ".join(filter(None, [line.stop, line.warning]))))
            rows.append(
                (line.name, f"{line.done}/{line.planned}", str(running[cell_id]), line.score, cost, warning)
            )
        more = [f"and {len(self._lines) - len(shown)} more cells"] * (len(shown) < len(self._lines))
        return [*_aligned(rows), *more]


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """The first column is cut in the middle if the terminal is narrow, since names differ at both ends."""
    columns = shutil.get_terminal_size().columns - 1
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    others = sum(width + 2 for width in widths[1:-1]) + min(widths[-1] + 2, columns // 3) * bool(widths[-1])
    width = min(widths[0], max(columns - others, _LEAST_NAME_WIDTH))
    lines = []
    for name, *numbers, warning in rows:
        if cell_len(name) > width:
            name = f"{name[: (width - 1) // 2]}…{name[-(width // 2) :]}"
        cells = [set_cell_size(name, width), *map(str.rjust, numbers, widths[1:]), warning]
        lines.append(set_cell_size("  ".join(cells), columns).rstrip())
    return lines
