"""Builds a stored episode's job again: its settings from the store, and its code as it is now."""

from typing import Any

from evaluators.benchmarks.benchmark import Benchmark
from evaluators.reports.lookup import FoundEpisode
from harness_core.backbones.backbone import Backbone
from harness_core.budget import Budget
from harness_core.corpus.retrievers.retriever import Retriever
from harness_core.errors import BadInput
from harness_core.harnesses.harness import Harness
from harness_core.sandboxes.sandbox import SandboxBackend
from harness_core.settings import Settings
from runner.config.mistakes import Mistakes
from runner.config.objects import given_axes
from runner.config.source import ConfigSource
from runner.config.stored import restored
from runner.config.variants import Variants
from runner.execution.replay.replaying import ReplayJob
from runner.planning.cell import Cell
from runner.planning.grid import open_library
from runner.storage.indexing_costs import IndexingMeter
from runner.storage.migration import current_config

_GROUPS: dict[str, type[Settings]] = {
    "backbone": Backbone,
    "harness": Harness,
    "benchmark": Benchmark,
    "budget": Budget,
    "retriever": Retriever,
    "sandbox": SandboxBackend,
}


def rebuild(episode: FoundEpisode, source: ConfigSource) -> ReplayJob:
    """The source's overrides take the place of stored settings."""
    cell = _cell(episode, source)
    if cell.benchmark.world == "desktop":
        raise BadInput("A desktop's screen cannot be replayed. 'harnessgrid view' shows its screenshots.")
    if "sandbox" in cell.uses:
        raise BadInput(
            f"{cell.harness.name} runs a program in a sandbox, whose steps are not replayed. "
            "'harnessgrid show' prints its trace."
        )
    task_id = episode.row["task_id"]
    item = next((item for item in cell.benchmark.load().items if item.task.id == task_id), None)
    if item is None:
        raise BadInput(f"{cell.benchmark.name} no longer has the task {task_id}.")
    if cell.needs_sandbox:
        cell.sandbox.check_machine()
    index = cell.retriever.build(item.corpus, IndexingMeter()) if item.corpus else None
    return ReplayJob.for_task(episode.id, episode.row["repeat"], cell, item, index)


def _cell(episode: FoundEpisode, source: ConfigSource) -> Cell:
    mistakes = Mistakes()
    config, given = current_config(episode.cell.config), given_axes(source, mistakes)
    for axis in given.values():
        if axis.key.partition(".")[0] not in _GROUPS or len(axis.values) != 1:
            mistakes.add(
                f"--set takes one value for {', '.join(_GROUPS)} or a key of theirs, not '{axis.key}'."
            )
    mistakes.raise_all()
    with open_library(source) as library:
        variants = Variants(library, [axis for axis in given.values() if "." in axis.key], mistakes)
        options: dict[str, Any] = {}
        for group, kind in _GROUPS.items():
            # A cell that needs no sandbox has none stored. This placeholder is never started.
            stored = restored(config[group]) if group in config else "docker"
            options[group] = variants.of(group, given[group].values if group in given else [stored], kind)
        try:
            variants.name_unused()
            mistakes.raise_all()
        except BadInput as error:
            advice = "If the run had a --config-dir, pass it here too. --set changes a stored setting."
            raise BadInput(f"{error}\n{advice}") from None
    parts = {group: built[0] for group, built in options.items()}
    return Cell(**parts, official_budget=parts["budget"], sandbox_was_chosen=True)
