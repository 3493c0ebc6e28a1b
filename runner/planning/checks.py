"""The checks that must pass before anything is spent."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from harness_core.backbones.backbone import Backbone
from harness_core.corpus.retrievers.retriever import Retriever
from harness_core.errors import BadInput
from runner.planning.cell import Cell, distinct
from runner.planning.plan import PlannedCell

# What is checked, as `doctor` names it, and a function that raises `BadInput` if the check fails.
Check = tuple[str, Callable[[], None]]


def check_writable(name: str, folder: Path) -> Path:
    """Returns the folder, or its nearest parent that exists."""
    # Unlike `Path.exists`, this does not raise inside a folder that the user may not read.
    existing = next(path for path in (folder, *folder.parents) if os.path.exists(path))  # noqa: PTH110
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise BadInput(f"{name} cannot be written: {existing} is not a folder that you can write to.")
    return existing


def called_backbones(cells: Sequence[Cell], judges: Sequence[Backbone]) -> list[Backbone]:
    """Every backbone that a run of these cells calls. A benchmark may call one during its episodes."""
    in_episodes = [backbone for cell in cells for backbone in (*cell.backbones, *cell.benchmark.backbones)]
    return distinct([*in_episodes, *judges])


def model_checks(
    cells: Sequence[Cell], judges: Sequence[Backbone], max_cost_usd: float | None
) -> Iterator[Check]:
    """Checks that each model of these cells has its key, and a price if there is a cap."""
    yield from backbone_checks(called_backbones(cells, judges), max_cost_usd)
    if max_cost_usd is not None:
        for retriever in distinct(cell.retriever for cell in cells):
            yield f"cost cap on {retriever.name}", partial(retriever.require_price, "max_cost_usd")


def machine_checks(cells: Sequence[Cell]) -> list[Check]:
    checks: dict[object, Check] = {}
    for cell in cells:
        checks[id(cell.harness)] = f"harness {cell.harness.name}", cell.harness.check_machine
        checks[id(cell.benchmark)] = f"benchmark {cell.benchmark.name}", cell.benchmark.check_machine
        if "retriever" in cell.uses and type(cell.retriever).check_machine is not Retriever.check_machine:
            checks[id(cell.retriever)] = f"retriever {cell.retriever.name}", cell.retriever.check_machine
        if cell.needs_sandbox:
            checks[id(cell.sandbox)] = f"sandbox {cell.sandbox.name}", cell.sandbox.check_machine
        if cell.benchmark.world == "desktop":
            check = partial(cell.benchmark.check_sandbox, cell.sandbox)
            checks[id(cell.benchmark), id(cell.sandbox)] = f"desktop of {cell.benchmark.name}", check
    return list(checks.values())


def task_checks(planned: Sequence[PlannedCell]) -> Iterator[Check]:
    for each in planned:
        if each.cell.needs_sandbox:
            yield f"tasks of {each.cell.title}", partial(_check_tasks, each)


def _check_tasks(planned: PlannedCell) -> None:
    cell, problems = planned.cell, []
    for item in planned.data.selected:
        try:
            cell.benchmark.check_task(item, cell.sandbox, cell.uses)
        except BadInput as error:
            problems.append(f"{cell.benchmark.name} task {item.task.id}: {error}")
    if problems:
        raise BadInput("\n".join(problems))


def backbone_checks(backbones: Sequence[Backbone], max_cost_usd: float | None) -> Iterator[Check]:
    for backbone in distinct(backbones):
        yield f"backbone {backbone.name}", backbone.check
        if max_cost_usd is not None:
            yield f"cost cap on {backbone.name}", partial(_check_cap_can_hold, backbone)


def _check_cap_can_hold(backbone: Backbone) -> None:
    backbone.require_price("max_cost_usd")
    if backbone.rates.output and backbone.longest_reply is None:
        raise BadInput(
            f"max_cost_usd cannot be enforced, since nothing limits the length of {backbone.name}'s replies. "
            "Set its max_output_tokens, as in backbone.max_output_tokens=8192."
        )
