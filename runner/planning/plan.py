"""A grid and its data become a plan: the episodes of each cell, with their ids."""

import dataclasses
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from evaluators.analysis.corrections import read_withdrawals
from evaluators.benchmarks.benchmark import Benchmark, Dataset, Item
from evaluators.scoring.grading import Grading
from evaluators.store import Store
from harness_core.digests import digest
from harness_core.dotted import Data, flatten
from harness_core.errors import BadInput
from harness_core.file_watch import Reader
from runner.config.mistakes import Mistakes
from runner.config.settings import RunSettings
from runner.planning.cell import Cell, distinct
from runner.planning.grid import Grid
from runner.planning.selection import check_task_names, sandbox_departures, select

MOST_EPISODES = 2_000_000


class NoData(BadInput):
    """A benchmark's tasks could not be downloaded or read."""


@dataclass(frozen=True, eq=False)
class LoadedBenchmark:
    benchmark: Benchmark
    dataset: Dataset
    selected: list[Item]
    # A sentence on each task that was asked for and is not run.
    left_out: list[str]

    @cached_property
    def task_digests(self) -> dict[str, str]:
        return {item.task.id: _task_digest(self.benchmark, item) for item in self.dataset.items}

    @cached_property
    def terms(self) -> Data:
        return self.benchmark.identity() | {"content": digest(self.task_digests)[:8]}

    @cached_property
    def id(self) -> str:
        return digest([self.benchmark.name, self.benchmark.identity(), self.task_digests])


@dataclass(frozen=True, slots=True)
class PlannedEpisode:
    id: str
    item: Item
    repeat: int


@dataclass(frozen=True, eq=False)
class PlannedCell:
    id: str
    cell: Cell
    data: LoadedBenchmark
    # The cell's terms and its benchmark's, by dotted key.
    settings: Data
    episodes: list[PlannedEpisode]
    unofficial: list[str]

    @cached_property
    def readers(self) -> list[Reader]:
        """The user's code that runs during its episodes."""
        items = self.data.selected if self.cell.benchmark.episode_code else []
        readers = [self.cell.reader, *map(self.cell.benchmark.reader, items)]
        return list({each.id: each for each in readers if each}.values())

    @property
    def notes(self) -> list[str]:
        caveats = [backbone.caveat for backbone in self.cell.backbones if backbone.caveat]
        return list(dict.fromkeys([*caveats, *self.data.dataset.notes, *self.data.left_out]))


@dataclass(frozen=True)
class Plan:
    grid: Grid
    cells: list[PlannedCell]
    benchmarks: list[LoadedBenchmark]
    gradings: list[Grading]
    # The benchmarks that need a judge and have none. Only `plan` allows that, and mentions them.
    lacking_judge: list[str]

    @property
    def episode_ids(self) -> dict[str, list[str]]:
        """By the id of their cell."""
        return {cell.id: [episode.id for episode in cell.episodes] for cell in self.cells}

    def pays_a_judge(self, cell: PlannedCell) -> bool:
        """Whether a judge grades this cell's episodes, and is not known to be free."""
        judges = [each.judge for each in self.gradings if each.dataset_id == cell.data.id and each.judge]
        return not all(judge.rates.input == judge.rates.output == 0 for judge in judges)


def load_benchmarks(grid: Grid) -> list[LoadedBenchmark]:
    benchmarks = distinct(cell.benchmark for cell in grid.cells)
    try:
        datasets = gather(benchmark.checked_dataset for benchmark in benchmarks)
    except BadInput as error:
        raise NoData(str(error)) from None
    check_task_names(grid.settings, datasets)
    return gather(partial(_select, *pair, grid) for pair in zip(benchmarks, datasets, strict=True))


def make_plan(grid: Grid) -> Plan:
    loaded = load_benchmarks(grid)
    data_of = {id(data.benchmark): data for data in loaded}
    if (
        sum(len(data_of[id(cell.benchmark)].selected) for cell in grid.cells) * grid.settings.repeats
        > MOST_EPISODES
    ):
        raise BadInput(f"The plan has more than the limit of {MOST_EPISODES:,} episodes. Split the sweep.")

    cells: dict[str, PlannedCell] = {}
    for cell in gather(
        partial(_plan_cell, cell, data_of[id(cell.benchmark)], grid.settings.repeats) for cell in grid.cells
    ):
        if cell.episodes:
            cells.setdefault(cell.id, cell)

    gradings, lacking_judge = [], []
    for data in loaded:
        if not data.benchmark.chosen_grader().needs_judge:
            gradings.append(Grading(data.id, data.benchmark, None))
        elif grid.judges:
            gradings += [Grading(data.id, data.benchmark, judge) for judge in grid.judges]
        else:
            lacking_judge.append(data.benchmark.name)
    readers = [reader for cell in cells.values() for reader in cell.readers]
    for reader in {each.id: each for each in [*readers, *(each.reader for each in gradings)]}.values():
        reader.check(grid.settings.output_dir)
    return Plan(grid, _with_redos(list(cells.values()), grid.settings), loaded, gradings, lacking_judge)


def _with_redos(cells: list[PlannedCell], settings: RunSettings) -> list[PlannedCell]:
    """An episode that was withdrawn from the store is planned again under a new id."""
    if not (settings.output_dir / "withdrawals").is_dir():
        return cells
    to_run = read_withdrawals([Store(settings.output_dir)]).to_run
    return [
        dataclasses.replace(
            cell, episodes=[dataclasses.replace(each, id=to_run(each.id)) for each in cell.episodes]
        )
        for cell in cells
    ]


def gather(steps: Iterable[Callable[[], Any]]) -> list[Any]:
    """Runs every step and returns their results. If any raise `BadInput`, it reports them all together."""
    results, mistakes = [], Mistakes()
    for step in steps:
        with mistakes.collecting():
            results.append(step())
    mistakes.raise_all()
    return results


def _select(benchmark: Benchmark, dataset: Dataset, grid: Grid) -> LoadedBenchmark:
    cells = [cell for cell in grid.cells if cell.benchmark is benchmark]
    return LoadedBenchmark(benchmark, dataset, *select(cells, dataset, grid.settings))


def _task_digest(benchmark: Benchmark, item: Item) -> str:
    environment = item.environment and _changed_fields(
        item.environment, "build_context", "variables", "machine", "compose_file", "compose_variables"
    )
    corpus = item.corpus and item.corpus.digest
    content = item.content + benchmark.episode_code
    return digest([type(benchmark).__name__, _changed_fields(item.task), corpus, environment, content])


def _changed_fields(value: Any, *left_out: str) -> Data:
    """The fields that differ from their defaults, so that adding a field changes no existing id."""
    return {
        field.name: getattr(value, field.name)
        for field in dataclasses.fields(value)
        if field.name not in left_out and getattr(value, field.name) != field.default
    }


def _plan_cell(cell: Cell, data: LoadedBenchmark, repeats: int) -> PlannedCell:
    terms = cell.terms()
    terms_id = digest(terms)
    cell_id, digests = digest([terms_id, data.id]), data.task_digests
    if "solution" in cell.uses:
        digests = {item.task.id: digests[item.task.id] + item.solution for item in data.dataset.items}
        terms["harness"]["solutions"] = digest(digests)[:8]
        cell_id = digest([cell_id, digests])
    episodes = [
        PlannedEpisode(digest(f"{terms_id} {digests[item.task.id]} {repeat}".encode()), item, repeat)
        for repeat in range(repeats)
        for item in data.selected
    ]
    settings = flatten(
        {group: values for group, values in (terms | {"benchmark": data.terms}).items() if values}
    )
    for group in {"retriever", "sandbox"} & set(terms):
        settings.pop(f"{group}.name", None)
        settings[group] = getattr(cell, group).name
    unofficial = [*cell.budget_departures(), *data.dataset.departures]
    unofficial += sandbox_departures(cell, data.selected)
    unofficial += cell.harness.departures(cell.backbone, [item.task for item in data.dataset.items])
    return PlannedCell(cell_id, cell, data, settings, episodes, unofficial)
