"""Options and values that are given as Python objects, in place of YAML and override text."""

import os
from typing import Any

from pydantic.alias_generators import to_snake

from evaluators.benchmarks.benchmark import Benchmark
from evaluators.scoring.grader import Grader
from harness_core.backbones.backbone import Backbone
from harness_core.budget import Budget
from harness_core.corpus.retrievers.retriever import Retriever
from harness_core.errors import BadInput
from harness_core.harnesses.harness import Harness
from harness_core.settings import Component, Pluggable, Settings
from runner.config.interpolation import verbatim
from runner.config.mistakes import Mistakes
from runner.config.overrides import Axis, parse_override
from runner.config.source import GROUPS, ConfigSource
from runner.console import say

_GROUPS_BY_CLASS = {
    Backbone: "backbone",
    Benchmark: "benchmark",
    Budget: "budget",
    Grader: "benchmark.grader",
    Harness: "harness",
    Retriever: "retriever",
}


def given_axes(source: ConfigSource, mistakes: Mistakes) -> dict[str, Axis]:
    """What the user set, by key. An override that cannot be read is left out and added to `mistakes`."""
    axes = []
    for key, override in zip(source.keys, source.overrides, strict=True):
        with mistakes.collecting(key):
            axes.append(
                parse_override(override, source) if isinstance(override, str) else _axis(*override, source)
            )
    objects: dict[str, list[object]] = {}
    for option in source.objects:
        with mistakes.collecting():
            objects.setdefault(_group_of(option), []).append(option)
    for group in sorted(objects.keys() & set(source.keys)):
        mistakes.add(f"The {group} is given twice. To sweep, give one list, as in harness=['react', Mine].")
    last = {axis.key: axis for axis in axes}
    for key in dict.fromkeys(axis.key for axis in axes if axis != last[axis.key]):
        say(f"'{key}' is given more than once, so its last value is used. To sweep it, write {key}=A,B.")
    return last | {group: _axis(group, options, source) for group, options in objects.items()}


def _group_of(option: object) -> str:
    for base, group in _GROUPS_BY_CLASS.items():
        if issubclass(option if isinstance(option, type) else type(option), base):
            return group
    raise BadInput(
        f"{option!r} is not an override. Give text such as 'harness=react', a dict of keys and values, "
        "or a class or instance such as your own harness."
    )


def _axis(key: str, value: Any, source: ConfigSource) -> Axis:
    if isinstance(value, str) and key in GROUPS:
        return parse_override(f"{key}={value}", source)
    values = value if isinstance(value, list | tuple | range) else [value]
    if not values and key != "exclude_tasks":
        raise BadInput(f"'{key}' is an empty list, which leaves nothing to run.")
    return Axis(key, tuple(map(_as_config, values)))


def _as_config(value: Any) -> Any:
    """The value as YAML would hold it. `_target_` is the class itself, which a notebook may have defined."""
    if isinstance(value, type) and issubclass(value, Pluggable):
        is_named_by_class = issubclass(value, Component) and not issubclass(value, Backbone)
        return {"_target_": value} | ({"name": to_snake(value.__name__)} if is_named_by_class else {})
    if isinstance(value, Settings):
        fields = {name: _as_config(getattr(value, name)) for name in type(value).model_fields}
        return ({"_target_": type(value)} if isinstance(value, Pluggable) else {}) | fields
    if isinstance(value, list | tuple):
        return [_as_config(item) for item in value]
    if isinstance(value, dict):
        return {name: _as_config(item) for name, item in value.items()}
    return verbatim(os.fspath(value) if isinstance(value, os.PathLike) else value)
