"""Reads the keys that hold for a whole run, such as `repeats`, from among the axes."""

import itertools
from collections.abc import Iterable
from typing import Any

from runner.config.building import build, stand_in
from runner.config.mistakes import Mistakes
from runner.config.overrides import Axis
from runner.config.settings import RunSettings

# These keys may be given several values. The largest is run, since its episodes include those of the others.
_NESTED_KEYS = ("limit", "repeats")


def run_settings(
    all_axes: dict[str, Axis], defaults: Iterable[Axis], mistakes: Mistakes
) -> RunSettings | None:
    """Takes the run's keys out of `all_axes` and validates them.

    If a value is wrong, it returns a stand-in that has the value from `defaults`, or else `None`.
    """
    axes = {key: all_axes.pop(key) for key in RunSettings.model_fields}
    tasks = axes.pop("tasks").values
    data: dict[str, Any] = {
        "tasks": None if tasks == (None,) else _task_ids(tasks),
        "exclude_tasks": [name for name in _task_ids(axes.pop("exclude_tasks").values) if name is not None],
    }
    nested = [axes.pop(key).values for key in _NESTED_KEYS]
    data |= {key: single_value(axis, mistakes) for key, axis in axes.items()}
    built = [
        build("", data | dict(zip(_NESTED_KEYS, values, strict=True)), RunSettings, mistakes)
        for values in itertools.product(*nested)
    ]
    valid = [each for each in built if each]
    if len(valid) < len(built):
        usual = {axis.key: axis.values[0] for axis in defaults if axis.key in RunSettings.model_fields}
        return stand_in("", usual | data, usual, RunSettings, mistakes)
    return max(valid, key=lambda each: (each.limit or float("inf"), each.repeats))


def single_value(axis: Axis, mistakes: Mistakes) -> Any:
    """The value of a key that cannot be swept. Several values are a mistake, and the first is returned."""
    if len(axis.values) > 1:
        message = f"'{axis.key}' holds for a whole run and cannot be swept."
        if all(isinstance(value, str) for value in axis.values):
            message += f" If the comma is part of the value, write: '{axis.key}=\"{','.join(axis.values)}\"'"
        mistakes.add(message)
    return axis.values[0]


def _task_ids(values: Iterable[Any]) -> list[Any]:
    """`tasks=[a,b]` and `tasks=a,b` mean the same."""
    return [name for value in values for name in (value if isinstance(value, list) else [value])]
