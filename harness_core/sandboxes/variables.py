"""Expands the references to variables that Compose files and Dockerfiles share."""

import re
from collections.abc import Mapping

_VARIABLE = re.compile(r"\$(?:(\$)|([A-Za-z_]\w*)|\{(\w+)(?:(:?)([-?+])((?:[^{}]|\{[^{}]*\})*))?\})")


def substituted(text: str, known: Mapping[str, str], unset: set[str]) -> str:
    """Expands `$NAME`, `${NAME:-default}`, `${NAME:+other}` and `$$`, which is a dollar sign.

    A name that has neither a value nor a default becomes empty, and is added to `unset`.
    """

    def value_of(match: re.Match[str]) -> str:
        dollar, bare, braced, colon, sign, other = match.groups()
        if dollar:
            return "$"
        name = bare or braced
        is_set = bool(known.get(name)) if colon else name in known
        if sign == "+":
            return _VARIABLE.sub(value_of, other) if is_set else ""
        if sign == "-" and not is_set:
            return _VARIABLE.sub(value_of, other)
        if not is_set:
            unset.add(name)
        return known.get(name, "")

    return _VARIABLE.sub(value_of, text)
