"""Builds the typed values of one config group: each option with each combination of its swept keys."""

import inspect
import itertools
from collections.abc import Sequence
from typing import Any, TypeVar

from pydantic import ValidationError

from harness_core.errors import BadInput, nearest
from harness_core.settings import Component, Pluggable, Settings
from runner.config.dotted import Data, flatten, set_at
from runner.config.library import Library, resolved, verbatim
from runner.config.overrides import Axis

SettingsT = TypeVar("SettingsT", bound=Settings)
_MISSING = "???"
# Settings whose keys are the user's to choose.
_OPEN_TABLES = ("extra_body", "mcp_servers", "variables")


class Variants:
    """Gathers every problem that it meets, so that all can be named at once."""

    def __init__(self, library: Library, axes: Sequence[Axis]) -> None:
        self._library = library
        # An option placed at a key comes before the values set inside it.
        self._axes = sorted(axes, key=lambda axis: axis.key.count("."))
        self._applied: set[str] = set()
        self._known_keys: set[str] = set()
        self._problems: list[str] = []

    def of(self, group: str, options: Sequence[Any], kind: type[SettingsT]) -> list[SettingsT]:
        """An option is a name, or else the config that its YAML would hold."""
        variants = []
        for option in options:
            try:
                base = option if isinstance(option, dict) else self._library.option(group, option)
                variants += self.over(group, base, kind)
            except BadInput as error:
                self._problems.append(str(error))
        return variants

    def over(self, group: str, base: Data, kind: type[SettingsT]) -> list[SettingsT]:
        """A key that this option lacks is left for the options that have it."""
        axes = [axis for axis in self._axes if axis.key.startswith(f"{group}.")]
        variants: list[SettingsT] = []
        for values in itertools.product(*(axis.values for axis in axes)):
            data = _with_defaults(base, kind)
            self._known_keys |= {f"{group}.{key}" for key in [*flatten(data), *data]}
            for axis, value in zip(axes, values, strict=True):
                key = axis.key.removeprefix(f"{group}.")
                if _has_key(data, key):
                    self._applied.add(axis.key)
                    if axis.options_of:
                        value = _with_defaults(self._library.option(axis.options_of, value), Component)
                    elif isinstance(value, dict) and "_target_" in value:
                        value = _with_defaults(value, Pluggable)
                    set_at(data, key, value)
            try:
                variants.append(build(group, data, kind))
            except BadInput as error:
                self._problems += str(error).splitlines()
        return variants

    def raise_problems(self, other_keys: Sequence[str] = ()) -> None:
        for axis in self._axes:
            group = axis.key.partition(".")[0]
            if axis.key in self._applied:
                continue
            if any(key.startswith(f"{group}.") for key in self._known_keys):
                advice = nearest(axis.key, [key for key in self._known_keys if "._target_" not in key])
                self._problems.append(f"No selected {group} has the key '{axis.key}'. {advice}")
            elif group in ("judge", "sandbox"):
                self._problems.append(f"'{axis.key}' is set, but no {group} is selected. Add {group}=NAME.")
            elif group not in other_keys:
                advice = nearest(axis.key, [*other_keys, *self._known_keys])
                self._problems.append(f"There is no key '{axis.key}'. {advice}")
        if self._problems:
            raise BadInput("\n".join(dict.fromkeys(self._problems)))


def build(group: str, data: Data, kind: type[SettingsT]) -> SettingsT:
    data = resolved(group, data)
    prefix = f"{group}." if group else ""
    if missing := [f"{prefix}{key}=..." for key, value in flatten(data).items() if value == _MISSING]:
        raise BadInput(f"This {group} needs {' and '.join(missing)}")
    _name_by_model(data)
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        label = f" ({group} {data['name']})" if data.get("name") else ""
        # The values stay out of the message, since one may be a key.
        problems = [
            f"{prefix}{'.'.join(map(str, problem['loc']))}".rstrip(".")
            + f": {problem['msg'].removeprefix('Value error, ')}{label}"
            for problem in error.errors()
        ]
        raise BadInput("\n".join(problems)) from None


def _with_defaults(data: Data, kind: type[Settings]) -> Data:
    """Every field of the class that the data will become, so that each can be overridden."""
    if "_target_" in data:
        try:
            kind = (kind if issubclass(kind, Pluggable) else Pluggable).target(data["_target_"])
        except ValueError as error:
            raise BadInput(str(error)) from None
    elif inspect.isabstract(kind):
        raise BadInput(f"The YAML of '{data.get('name')}' needs the line `_target_: MODULE.CLASS`.")
    full = dict(data)
    for name, field in kind.model_fields.items():
        default = None if field.is_required() else field.get_default(call_default_factory=True)
        given = data.get(name)
        if isinstance(given, dict) and "_target_" in given:
            full[name] = _with_defaults(given, Pluggable)
        elif isinstance(default, Settings) and isinstance(given or {}, dict):
            full[name] = _with_defaults(_merged(verbatim(default.record()), given or {}), type(default))
        elif name not in data and not field.is_required():
            full[name] = verbatim(default)
        elif name not in data:
            full[name] = None if name == "name" else _MISSING
    return {name: _merged({}, value) if isinstance(value, dict) else value for name, value in full.items()}


def _merged(base: Data, changes: Data) -> Data:
    merged = dict(base)
    for key, value in changes.items():
        if isinstance(value, dict):
            keeps_base = isinstance(merged.get(key), dict) and "_target_" not in value
            value = _merged(merged[key] if keeps_base else {}, value)
        merged[key] = value
    return merged


def _has_key(data: Any, key: str) -> bool:
    """Anything may be set below an empty value or inside an open table; validation has the last word."""
    for part in key.split("."):
        if data in (None, {}):
            return True
        if not isinstance(data, dict) or part not in data:
            return False
        data = {} if part in _OPEN_TABLES else data[part]
    return True


def _name_by_model(data: Data) -> None:
    if data.get("name", "") is None:
        data["name"] = data.get("model")
    for value in data.values():
        if isinstance(value, dict) and value is not data.get("extra_body"):
            _name_by_model(value)
