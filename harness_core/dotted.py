"""Nested data, addressed by dotted keys."""

from collections.abc import Iterator, Mapping
from typing import Any

Data = dict[str, Any]


def flatten(data: Data, prefix: str = "") -> Data:
    """`{"a": {"b": 1}}` becomes `{"a.b": 1}`. An empty dict stays a value."""
    flat: Data = {}
    for key, value in data.items():
        if isinstance(value, dict) and value:
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def dotted_keys(data: Mapping[str, Any]) -> Iterator[str]:
    """The keys at every depth: `{"a": {"b": 1}}` has `a` and `a.b`."""
    for name, value in data.items():
        yield name
        if isinstance(value, dict):
            yield from (f"{name}.{key}" for key in dotted_keys(value))
