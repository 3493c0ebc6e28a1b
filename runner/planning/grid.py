"""Overrides become a grid: every cell composed, validated and frozen before anything runs."""

import itertools
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from dotenv import load_dotenv

from evaluators.benchmarks.benchmark import Benchmark
from evaluators.reports.published import Published, parse_published
from harness_core.backbones.backbone import Backbone
from harness_core.budget import Budget
from harness_core.corpus.retrievers.retriever import Retriever
from harness_core.errors import BadInput
from harness_core.harnesses.harness import Harness
from harness_core.sandboxes.sandbox import SandboxBackend
from harness_core.secrets import keep_environment_secret
from runner.config.building import build
from runner.config.library import Library
from runner.config.mistakes import Mistakes
from runner.config.objects import given_axes
from runner.config.overrides import MOST_CELLS, Axis
from runner.config.run_keys import run_settings, single_value
from runner.config.settings import Executor, RunSettings
from runner.config.source import GROUPS, ConfigSource
from runner.config.user_modules import importing_from
from runner.config.variants import Variants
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
    published: list[Published]
    # The keys that the user set, and those that the experiment sweeps.
    varied_keys: set[str]


@dataclass(frozen=True)
class Draft:
    """As much of a grid as could be built, before its mistakes are raised. Some parts may be stand-ins."""

    settings: RunSettings | None
    backbones: list[Backbone]
    benchmarks: list[Benchmark]
    judges: list[Backbone]
    cells: list[Cell]
    mistakes: Mistakes


# Gives the further checks that a command needs. Each one may raise `BadInput`.
FirstChecks = Callable[[Draft], Iterable[Callable[[], object]]]


@contextmanager
def open_library(source: ConfigSource) -> Iterator[Library]:
    try:
        load_dotenv(".env", encoding="utf-8-sig")
    except ValueError:
        raise BadInput(".env is not UTF-8 text. Save it as UTF-8.") from None
    keep_environment_secret()
    with importing_from(source.import_paths):
        yield Library(source)


def compose_grid(source: ConfigSource, checks: FirstChecks = lambda _: ()) -> Grid:
    """Raises one `BadInput` that names every mistake in the settings, and all that `checks` find."""
    with open_library(source) as library:
        return _compose(source, library, checks)


def _compose(source: ConfigSource, library: Library, checks: FirstChecks) -> Grid:
    mistakes = Mistakes()
    given = given_axes(source, mistakes)
    experiment = single_value(given.pop("experiment", Axis("experiment", (None,))), mistakes)
    root = None
    with mistakes.collecting("experiment"):
        root = library.root(experiment)
    root = root or library.root(None)
    axes = {axis.key: axis for axis in root.axes} | given
    size = math.prod(len(axis.values) for key, axis in axes.items() if not key.endswith("tasks"))
    _refuse_huge(size, mistakes)

    settings = run_settings(axes, root.axes, mistakes)
    chosen = {
        group: [value for value in axes.pop(group).values if value] for group in GROUPS if group in axes
    }
    for group in ("backbone", "benchmark", "retriever", "executor"):
        if not chosen[group]:
            mistakes.add(f"No {group} is selected. Add {group}=NAME.")
    for group in chosen:
        # The default must not stand in for a choice that could not be read, or it would be blamed for keys.
        if group not in given and {group, "experiment"} & mistakes.unresolved:
            chosen[group] = []
    variants = Variants(library, list(axes.values()), mistakes)
    backbones = variants.of("backbone", chosen["backbone"], Backbone)
    harnesses = variants.of("harness", chosen.get("harness") or _QUICKSTART_HARNESSES, Harness)  # type: ignore[type-abstract]
    benchmarks = variants.of("benchmark", chosen["benchmark"], Benchmark)  # type: ignore[type-abstract]
    retrievers = variants.of("retriever", chosen["retriever"], Retriever)  # type: ignore[type-abstract]
    judges = variants.of("judge", chosen.get("judge", []), Backbone)
    executors = variants.of("executor", chosen["executor"], Executor)

    if len(executors) > 1:
        mistakes.add("A run has one executor; it cannot be swept.")
    if chosen.get("judge") and not judges:
        mistakes.unresolved.add("judge")
    if not benchmarks or "benchmark" in mistakes.unresolved:
        # A benchmark brings its own budget and sandbox, so those are unknown too unless the user chose them.
        mistakes.unresolved |= {"budget", "sandbox"} - chosen.keys()
        variants.of("budget", chosen.get("budget", []), Budget)
        variants.of("sandbox", chosen.get("sandbox", []), SandboxBackend)  # type: ignore[type-abstract]

    cells: list[Cell] = []
    skipped: list[str] = []
    for benchmark in benchmarks:
        budgets = variants.of("budget", chosen.get("budget") or [benchmark.default_budget], Budget)
        sandbox_options = chosen.get("sandbox") or [benchmark.default_sandbox or _CORPUS_SANDBOX]
        sandboxes = variants.of("sandbox", sandbox_options, SandboxBackend)  # type: ignore[type-abstract]
        able = [harness for harness in harnesses if harness.works_in(benchmark.world)]
        skipped += [_why_skipped(each, benchmark) for each in harnesses if not each.works_in(benchmark.world)]
        with mistakes.collecting():
            official = build("budget", library.option("budget", benchmark.default_budget), Budget, mistakes)
            judged = benchmark.with_judges(judges)
            cells += [
                Cell(backbone, harness, judged, budget, retriever, sandbox, official, "sandbox" in chosen)
                for harness, backbone, budget, retriever, sandbox in itertools.product(
                    able, backbones, budgets, retrievers, sandboxes
                )
                if official
            ]
    skipped = list(dict.fromkeys(skipped))
    with mistakes.collecting():
        published = parse_published(root.published)
    for executor in executors:
        with mistakes.collecting():
            executor.check_reach([*judges, *(backbone for cell in cells for backbone in cell.backbones)])
    variants.name_unused([*GROUPS, *RunSettings.model_fields, "experiment"])
    _refuse_huge(len(cells), mistakes)
    if not (cells or mistakes.messages):
        mistakes.add("\n".join(["No cell is left to run. Choose another harness.", *skipped]))
    for check in checks(Draft(settings, backbones, benchmarks, judges, cells, mistakes)):
        with mistakes.collecting():
            check()
    mistakes.raise_all()
    assert settings, "a wrong run-level key was among the mistakes"
    varied_keys = {*given, *(axis.key for axis in root.axes if len(axis.values) > 1)}
    return Grid(source, settings, executors[0], cells, judges, skipped, experiment, published, varied_keys)


def _why_skipped(harness: Harness, benchmark: Benchmark) -> str:
    reason = f"it cannot work on {benchmark.world} tasks"
    if benchmark.world == "closed_book":
        reason = "it cannot work on closed-book questions, which have no documents"
    return f"{harness.name} x {benchmark.name}: {reason}"


def _refuse_huge(cells: int, mistakes: Mistakes) -> None:
    """Stops at once, because looking for further mistakes in so many cells would take too long."""
    if cells > MOST_CELLS:
        mistakes.add(f"The grid has more than the limit of {MOST_CELLS:,} cells. Split the sweep.")
        mistakes.raise_all()
