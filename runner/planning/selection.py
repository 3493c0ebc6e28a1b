"""Which of a benchmark's tasks a run takes, and which it must leave out."""

import os
from collections.abc import Sequence
from fnmatch import fnmatchcase

from evaluators.benchmarks.benchmark import Dataset, Item
from harness_core.digests import digest
from harness_core.errors import BadInput, nearest
from harness_core.sandboxes.sandbox import Environment
from runner.config.settings import RunSettings
from runner.planning.cell import Cell

_MOST_LISTED = 10


def check_task_names(settings: RunSettings, datasets: Sequence[Dataset]) -> None:
    known = {item.task.id for dataset in datasets for item in dataset.items}
    unknown = [task_id for task_id in settings.tasks or () if task_id not in known]
    unknown += [name for name in settings.exclude_tasks if not any(matches(each, [name]) for each in known)]
    if unknown:
        problems = (f"There is no task '{name}'. {nearest(name, known)}" for name in unknown[:_MOST_LISTED])
        raise BadInput("\n".join(problems))


def select(cells: Sequence[Cell], dataset: Dataset, settings: RunSettings) -> tuple[list[Item], list[str]]:
    """The tasks that these cells of one benchmark run, and a sentence on those that are left out."""
    name = cells[0].benchmark.name
    if not dataset.items:
        raise BadInput(f"{name} has no tasks.")
    wanted = set(settings.tasks or ())
    items = [item for item in dataset.items if not wanted or item.task.id in wanted]
    excluded = {item.task.id for item in items if matches(item.task.id, settings.exclude_tasks)}
    if excluded and len(excluded) == len(items):
        raise BadInput(f"exclude_tasks leaves no task of {name}.")
    items = [item for item in items if item.task.id not in excluded]
    # Ordering by a hash of the id makes `limit` a fair sample, and a smaller limit a prefix of a larger one.
    selected = sorted(items, key=lambda item: digest(item.task.id))[: settings.limit]

    sandboxed = list({id(cell.sandbox): cell for cell in cells if cell.needs_sandbox}.values())
    problems = {item.task.id: why for item in selected if (why := item.problem or _misfit(item, sandboxed))}
    if problems and (wanted or len(problems) == len(selected)):
        raise BadInput("\n".join(f"{name} task {task_id}: {why}" for task_id, why in problems.items()))
    notes = [f"Task {task_id} of {name} is left out: {why}" for task_id, why in problems.items()]
    if excluded:
        more = f" and {len(excluded) - _MOST_LISTED} more" * (len(excluded) > _MOST_LISTED)
        notes.append(
            f"Left out of {name} by exclude_tasks: {', '.join(sorted(excluded)[:_MOST_LISTED])}{more}."
        )
    return [item for item in selected if item.task.id not in problems], notes


def sandbox_departures(cell: Cell, items: Sequence[Item]) -> list[str]:
    if not cell.needs_sandbox:
        return []
    shortfalls = dict.fromkeys(cell.sandbox.shortfall(item.environment or Environment()) for item in items)
    listed = [f"sandbox {cell.sandbox.name} does not give the task {each}" for each in shortfalls if each]
    return (
        cell.sandbox.departures() + listed[:3] + [f"and {len(listed) - 3} more like it"] * (len(listed) > 3)
    )


def matches(task_id: str, patterns: Sequence[str]) -> bool:
    return any(task_id == pattern or fnmatchcase(task_id, pattern) for pattern in patterns)


def _misfit(item: Item, cells: Sequence[Cell]) -> str | None:
    """Why the task cannot run in these cells' sandboxes, if it cannot.

    A default sandbox must give the task all that it asks for. One that the user chose runs it anyway, for an
    unofficial score.
    """
    environment = item.environment or Environment()
    for cell in cells:
        sandbox = cell.sandbox
        if obstacle := sandbox.obstacle(environment):
            return obstacle
        if cell.sandbox_was_chosen or not (shortfall := sandbox.shortfall(environment)):
            continue
        remedy = f"Choose another sandbox, or add sandbox={sandbox.name} to insist on this one"
        cpus, memory_mb = sandbox.capacity() or (os.cpu_count() or 1, None)
        if hasattr(cell.benchmark, "cpus") and "CPUs" in shortfall:
            remedy = f"Use a larger machine, or set benchmark.cpus={cpus:g}"
        elif hasattr(cell.benchmark, "memory_mb") and "memory" in shortfall:
            remedy = f"Give the engine more, or set benchmark.memory_mb={memory_mb}"
        misfit = f"it does not fit sandbox {sandbox.name}, which cannot give it {shortfall}"
        return f"{misfit}. {remedy} for an unofficial score."
    return None
