"""Turns the data of one option into a validated `Settings` value, with messages that name dotted keys."""

import inspect
from collections.abc import Collection
from typing import TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from harness_core.dotted import Data, flatten
from harness_core.errors import BadInput
from harness_core.settings import Pluggable, Settings
from runner.config.interpolation import resolved, verbatim
from runner.config.mistakes import Mistakes

SettingsT = TypeVar("SettingsT", bound=Settings)
# Hydra's mark for a value that the user must supply.
_MISSING = "???"
# A wrong value that is longer than this could be an API key, so no message repeats it.
_LONGEST_VALUE_SHOWN = 16


def build(
    group: str, data: Data, kind: type[SettingsT], mistakes: Mistakes, overridden: Collection[str] = ()
) -> SettingsT | None:
    """Validates the data as a `kind`. If that fails, it adds each problem to `mistakes` and returns `None`.

    `overridden` holds the keys that the user set. Any other wrong value came from the option's YAML, so its
    message also names the option.
    """
    prefix = f"{group}." if group else ""
    with mistakes.collecting():
        data = resolved(group, data)
        missing = [prefix + key for key, value in flatten(data).items() if value == _MISSING]
        if missing:
            mistakes.add(f"This {group or 'run'} needs {' and '.join(f'{key}=...' for key in missing)}")
        _name_by_model(data)
        try:
            built = kind.model_validate(data)
        except ValidationError as error:
            for problem in error.errors():
                key = (prefix + ".".join(map(str, problem["loc"]))).rstrip(".")
                # Missing values were reported above. They also fail the checks that look at several fields
                # together, and repeating those failures would only confuse.
                is_due_to_missing = problem["input"] in (_MISSING, None) or isinstance(problem["input"], dict)
                if not (missing and is_due_to_missing):
                    is_of_option = data.get("name") not in (None, _MISSING) and key not in overridden
                    label = f" ({group} {data['name']})" if is_of_option else ""
                    mistakes.add(f"{key}: {_explained(problem)}{label}", key)
        else:
            return None if missing else built
    return None


def stand_in(
    group: str, data: Data, defaults: Data, kind: type[SettingsT], mistakes: Mistakes
) -> SettingsT | None:
    """For data that `build` refused: the same value with a default in place of each wrong field.

    It never runs. It lets later checks look at the fields that are right, such as the path of a file.
    """
    prefix = f"{group}." if group else ""
    wrong = {
        key.removeprefix(prefix).partition(".")[0] for key in mistakes.unresolved if key.startswith(prefix)
    }
    return build(group, data | {name: defaults[name] for name in wrong & defaults.keys()}, kind, Mistakes())


def with_defaults(data: Data, kind: type[Settings]) -> Data:
    """A copy of the data with every field of its class filled in, so that each field can be overridden."""
    if "_target_" in data:
        try:
            kind = (kind if issubclass(kind, Pluggable) else Pluggable).target(data["_target_"])
        except ValueError as error:
            raise BadInput(str(error).replace("\n", "\n  ")) from None
    elif inspect.isabstract(kind):
        raise BadInput(f"The YAML of '{data.get('name')}' needs the line `_target_: MODULE.CLASS`.")
    full = dict(data)
    for name, field in kind.model_fields.items():
        default = None if field.is_required() else field.get_default(call_default_factory=True)
        given = data.get(name)
        if isinstance(given, dict) and "_target_" in given:
            full[name] = with_defaults(given, Pluggable)
        elif isinstance(default, Settings) and isinstance(given or {}, dict):
            full[name] = with_defaults(_merged(verbatim(default.record()), given or {}), type(default))
        elif name not in data and not field.is_required():
            full[name] = verbatim(default)
        elif name not in data:
            full[name] = None if name == "name" else _MISSING
    return _merged({}, full)  # This copies the nested dicts, which overrides will change.


def _merged(base: Data, changes: Data) -> Data:
    """A deep merge, except that a value with its own `_target_` replaces the old one whole."""
    merged = dict(base)
    for key, value in changes.items():
        if isinstance(value, dict):
            keeps_base = isinstance(merged.get(key), dict) and "_target_" not in value
            value = _merged(merged[key] if keeps_base else {}, value)
        merged[key] = value
    return merged


def _name_by_model(data: Data) -> None:
    """Labels each backbone that has no name of its own with the name of its model."""
    if data.get("name", "") is None:
        data["name"] = data.get("model")
    for value in data.values():
        if isinstance(value, dict) and value is not data.get("extra_body"):
            _name_by_model(value)


def _explained(problem: ErrorDetails) -> str:
    """Pydantic's message, with the wrong value, which tells the user which of several swept ones it is."""
    message, value = problem["msg"].removeprefix("Value error, ").replace("\n", "\n  "), problem["input"]
    if problem["type"] == "extra_forbidden":
        return "there is no such key"
    if problem["type"] == "too_short" and not value:
        return "the list must not be empty"
    is_short = isinstance(value, int | float | str) and len(str(value)) <= _LONGEST_VALUE_SHOWN
    if is_short and message.startswith("Input should"):
        return f"{message.partition(', unable to')[0]}, not {value!r}"
    return message
