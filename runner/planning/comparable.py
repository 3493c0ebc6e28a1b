"""Decides which cells an experiment's published figures may stand beside."""

from dataclasses import replace

from evaluators.reports.published import Published
from runner.planning.cell import Cell
from runner.planning.plan import Plan

# These only say where a model is reached.
_ADDRESS_KEYS = ("base_url", "served_as", "api_key_env")
# Ids cover these settings in other ways, so their classes list them as incidental. They can change a score.
_INCIDENTAL_YET_DECISIVE = {"context_window", "default_budget", "gguf", "grader", "judge_prompts"}


def comparable_figures(plan: Plan) -> list[Published]:
    """A copy of each figure for each cell that has its labels and runs as the experiment prescribes.

    A figure from a bundle has its cell already.
    """
    grid = plan.grid
    unchanged = [
        planned
        for planned in (plan.cells if grid.published else ())
        if not any(_can_change_score(key, planned.cell) for key in grid.varied_keys)
    ]
    return [figure for figure in grid.published if figure.cell] + [
        replace(figure, cell=planned.id)
        for figure in grid.published
        for planned in unchanged
        if not figure.cell and figure.labels == planned.cell.labels
    ]


def _can_change_score(key: str, cell: Cell) -> bool:
    group, *path = key.split(".")
    if group == "budget":
        return not path or path[0] in cell.uses
    if group == "retriever" and "retriever" not in cell.uses:
        return False
    if not path:  # The choice of a backbone, harness or benchmark shows in the labels.
        return group == "retriever"
    if group not in ("backbone", "harness", "benchmark", "retriever") or path[-1] in _ADDRESS_KEYS:
        return False
    part = getattr(cell, group)
    return path[0] in type(part).model_fields and path[0] not in part.incidental - _INCIDENTAL_YET_DECISIVE
