"""Overrides become a grid: every cell composed, validated and frozen before anything runs."""

import itertools
import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from dotenv import load_dotenv

from evaluators.benchmarks.benchmark import Benchmark
from evaluators.reports.published import parse_published
from harness_core.backbones.backbone import Backbone
from harness_core.budget import Budget
from harness_core.corpus.retrievers.retriever import Retriever
from harness_core.errors import BadInput
from harness_core.harnesses.harness import Harness
from harness_core.sandboxes.sandbox import SandboxBackend
from harness_core.secrets import keep_environment_secret
from runner.config.dotted import Data
from runner.config.library import Library
from runner.config.objects import given_axes
from runner.config.overrides import MOST_CELLS, Axis
from runner.config.settings import Executor, RunSettings
from runner.config.source import GROUPS, ConfigSource
from runner.config.user_modules import importing_from
from runner.config.variants import Variants, build
from runner.planning.cell import Cell

_QUICKSTART_HARNESSES = ("direct", "react", "longharness")
_CORPUS_SANDBOX = "bubblewrap" if sys.platform == "linux" else "docker"


@dataclass(frozen=True)
class Grid:
    source: ConfigSource
    settings: RunSettings
    executor: Executor
    cells: list[Cell]
    judges: list[Backbone]
    # Pairs of harness and benchmark that do not go together, each with the reason.
    skipped: list[str]
    experiment: str | None
    published: list[Data]


@contextmanager
def open_library(source: ConfigSource) -> Iterator[Library]:
    try:
        load_dotenv(".env", encoding="utf-8-sig")
    except ValueError:
        raise BadInput(".env is not UTF-8 text. Save it as UTF-8.") from None
    keep_environment_secret()
    with importing_from(source.import_paths):
        yield Library(source)


def compose_grid(source: ConfigSource) -> Grid:
    with open_library(source) as library:
        return _compose(source, library)


def _compose(source: ConfigSource, library: Library) -> Grid:
    given = given_axes(source)
    experiment = _single(given.pop("experiment", Axis("experiment", (None,))))
    root = library.root(experiment)
    axes = {axis.key: axis for axis in root.axes} | given
    _refuse_huge(math.prod(len(axis.values) for key, axis in axes.items() if not key.endswith("tasks")))

    settings = run_settings(axes)
    chosen = {
        group: [value for value in axes.pop(group).values if value] for group in GROUPS if group in axes
    }
    if lacking := [
        group for group in ("backbone", "benchmark", "retriever", "executor") if not chosen[group]
    ]:
        raise BadInput(f"A run needs a {lacking[0]}. Add {lacking[0]}=NAME.")
    variants = Variants(library, list(axes.values()))
    backbones = variants.of("backbone", chosen["backbone"], Backbone)
    harnesses = variants.of("harness", chosen.get("harness") or _QUICKSTART_HARNESSES, Harness)  # type: ignore[type-abstract]
    benchmarks = variants.of("benchmark", chosen["benchmark"], Benchmark)  # type: ignore[type-abstract]
    retrievers = variants.of("retriever", chosen["retriever"], Retriever)  # type: ignore[type-abstract]
    judges = variants.of("judge", chosen.get("judge", []), Backbone)
    executors = variants.of("executor", chosen["executor"], Executor)

    cells: list[Cell] = []
    skipped = []
    for benchmark in (each.with_judges(judges) for each in benchmarks):
        budgets = variants.of("budget", chosen.get("budget") or [benchmark.default_budget], Budget)
        official = build("budget", library.option("budget", benchmark.default_budget), Budget)
        sandbox_options = chosen.get("sandbox") or [benchmark.default_sandbox or _CORPUS_SANDBOX]
        sandboxes = variants.of("sandbox", sandbox_options, SandboxBackend)  # type: ignore[type-abstract]
        for harness in harnesses:
            if not harness.works_in(benchmark.world):
                reason = f"it cannot work on {benchmark.world} tasks"
                if benchmark.world == "closed_book":
                    reason = "it needs a corpus or a sandbox, and these questions are closed-book"
                skipped.append(f"{harness.name} x {benchmark.name}: {reason}")
                continue
            for backbone, budget, retriever, sandbox in itertools.product(
                backbones, budgets, retrievers, sandboxes
            ):
                cells.append(
                    Cell(
                        backbone,
                        harness,
                        benchmark,
                        budget,
                        retriever,
                        sandbox,
                        official,
                        "sandbox" in chosen,
                    )
                )
    variants.raise_problems([*GROUPS, *RunSettings.model_fields, "experiment"])
    _refuse_huge(len(cells))
    if len(executors) != 1:
        raise BadInput("A run has one executor; it cannot be swept.")
    if not cells:
        raise BadInput("\n".join(["No cell is left to run. Choose another harness.", *skipped]))
    parse_published(root.published)  # Or else a mistake in it would show only after the run.
    executors[0].check_reach([*judges, *(backbone for cell in cells for backbone in cell.backbones)])
    return Grid(
        source,
        settings,
        executors[0],
        cells,
        judges,
        list(dict.fromkeys(skipped)),
        experiment,
        root.published,
    )


def run_settings(all_axes: dict[str, Axis]) -> RunSettings:
    """Takes its own keys out of the axes."""
    axes = {key: all_axes.pop(key) for key in RunSettings.model_fields}
    tasks = axes.pop("tasks").values
    common = {"tasks": None if tasks == (None,) else list(_leaves(tasks))}
    common["exclude_tasks"] = [name for name in _leaves(axes.pop("exclude_tasks").values) if name is not None]
    # The episodes of a smaller `limit` or fewer `repeats` are among those of the largest.
    for key in ("limit", "repeats"):
        if all(isinstance(value, int) for value in axes[key].values):
            axes[key] = Axis(key, (max(axes[key].values),))
    return build("", common | {key: _single(axis) for key, axis in axes.items()}, RunSettings)


def _leaves(values: Any) -> Iterator[Any]:
    for value in values:
        yield from value if isinstance(value, list) else [value]


def _single(axis: Axis) -> Any:
    if len(axis.values) > 1:
        raise BadInput(
            f"'{axis.key}' holds for a whole run and cannot be swept. "
            f"If the comma is part of the value, write: '{axis.key}=\"{','.join(map(str, axis.values))}\"'"
        )
    return axis.values[0]


def _refuse_huge(cells: int) -> None:
    if cells > MOST_CELLS:
        raise BadInput(f"The grid has more than the limit of {MOST_CELLS:,} cells. Split the sweep.")
