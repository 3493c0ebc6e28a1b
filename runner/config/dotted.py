"""Nested data, addressed by dotted keys."""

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
