"""Parses overrides in Hydra's grammar into axes."""

import itertools
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Override, Quote, QuotedString
from hydra.errors import HydraException

from harness_core.errors import BadInput
from runner.config.source import GROUPS, ConfigSource

MOST_CELLS = 10_000
# The values of these keys stay text even if they look like numbers, so that model 3.10 does not become 3.1.
_TEXT_KEYS = ("model", "name", "served_as", "tasks", "exclude_tasks", "revision")
_NUMBERS = re.compile(r"\[?\d[\d.,_e ]*\]?")


@dataclass(frozen=True)
class Axis:
    """A group or a dotted key, and the values that it takes."""

    key: str
    values: tuple[Any, ...]
    # With `backbone@harness.auditor.backbone=NAME`, the values are options of this group.
    options_of: str | None = None


def parse_override(text: str, source: ConfigSource) -> Axis:
    """Reads one argument such as `budget.turns=25,50`. `~KEY` sets the key to null."""
    key, has_value, raw = text.partition("=")
    if key.startswith("~"):
        return Axis(key[1:], (None,))
    if not has_value or raw.endswith(","):
        raise BadInput(
            f"'{text}' is not an override. Write KEY=VALUE, with no space around '=' or after a comma."
        )
    if not raw:
        # An unset shell variable leaves this behind. As a path, it would silently mean the working directory.
        raise BadInput(
            f"'{text}' has no value. For none, write {key}=null. For empty text, write '{key}=\"\"'."
        )
    override = _parse(key, raw)
    key, options_of = override.key_or_group, None
    if override.package:
        if key not in GROUPS:
            raise BadInput(f"'{key}' in '{text}' is not a config group.")
        # `backbone@judge=NAME` is the same as `judge=NAME`.
        key, options_of = override.package, None if override.package in GROUPS else key

    if key.rpartition(".")[2] in _TEXT_KEYS and _NUMBERS.fullmatch(raw):
        return Axis(key, tuple(piece.strip() for piece in raw.strip("[]").split(",")))
    value = override.value()
    if isinstance(value, Glob):
        group = options_of or key
        if group not in GROUPS:
            raise BadInput(f"glob() sweeps the options of a config group, and '{key}' is not one.")
        options = source.options(GROUPS[group])
        values = [name for name in value.filter(list(options)) if _can_run(options[name], key, source)]
    elif override.is_discrete_sweep():
        try:
            values = [_plain(item) for item in itertools.islice(override.sweep_iterator(), MOST_CELLS + 1)]
        except ValueError as error:
            raise BadInput(f"The values of '{text}' cannot be listed: {error}.") from None
    elif override.is_sweep_override():
        raise BadInput(f"The values of '{text}' cannot be listed. Use commas or range().")
    else:
        values = [value]
    if (options_of or key) in GROUPS and raw.startswith("["):
        raise BadInput(
            f"'{text}' gives a list where one option is expected. To sweep, leave out the brackets."
        )
    if not values:
        raise BadInput(f"'{text}' matches nothing.")
    return Axis(key, tuple(values), options_of)


def _can_run(option: Path, group: str, source: ConfigSource) -> bool:
    """A glob skips an option such as `command` unless the user has set every value that it needs."""
    needed = re.findall(r"^(\w+): \?\?\?$", option.read_text("utf-8-sig", "replace"), re.MULTILINE)
    return all(f"{group}.{name}" in source.keys for name in needed)


def _parse(key: str, raw: str) -> Override:
    parser = OverridesParser.create()
    quoted = f"{key}={QuotedString(raw, Quote.double).with_quotes()}"
    # A value that Hydra cannot read is tried again as quoted text. That is not safe if it has a comma or
    # starts like a list or a function, since the user may have meant a sweep.
    could_be_syntax = "," in raw or re.match(r"\w+\(|[\[{'\"]", raw)
    for text in [f"{key}={raw}"] if could_be_syntax else [f"{key}={raw}", quoted]:
        try:
            return parser.parse_override(text)
        except HydraException:
            continue
    raise BadInput(
        f"The override of '{key}' cannot be read. If it is one value, write: {shlex.quote(quoted)}\n"
        f'To sweep values with special characters, quote each: \'{key}="A&B","C&D"\''
    )


def _plain(value: Any) -> Any:
    """Replaces Hydra's `QuotedString` with its text, at any depth."""
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return value.text if isinstance(value, QuotedString) else value
