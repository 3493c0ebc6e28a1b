"""A bundle's record of what it should plan, and the check of a plan against it."""

from collections.abc import Iterator

import orjson

from harness_core.errors import BadInput
from runner.planning.forecast import changed_settings
from runner.planning.plan import Plan

MANIFEST = "bundle.json"


def check_against_bundle(plan: Plan) -> Iterator[str]:
    """Says whether a plan made from a bundle has that bundle's cells, and if not, what differs."""
    folder = plan.grid.source.config_dir
    if not (folder and plan.grid.experiment and (folder / MANIFEST).is_file()):
        return
    try:
        bundled = orjson.loads((folder / MANIFEST).read_bytes())["experiments"].get(plan.grid.experiment)
    except (orjson.JSONDecodeError, KeyError, TypeError, AttributeError):
        raise BadInput(
            f"{folder / MANIFEST} is damaged. Restore it, or delete it to skip its check."
        ) from None
    if not bundled:
        return
    others = [cell for cell in plan.cells if cell.id not in bundled]
    rows = [row | {"settings": orjson.dumps(row["settings"])} for row in bundled.values()]
    for cell in others:
        changes = changed_settings(cell, rows)
        yield f"{cell.cell.title} is not as in the bundle{': ' * bool(changes)}{'; '.join(changes)}."
    if not others:
        yield "Each cell is as in the bundle, so its episodes have the same ids."
