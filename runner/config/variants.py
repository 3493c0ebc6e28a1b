"""Builds the typed values of one config group: each option with each combination of its swept keys."""

import itertools
from collections.abc import Collection, Sequence
from typing import Any

from harness_core.dotted import Data, dotted_keys
from harness_core.errors import BadInput, nearest
from harness_core.settings import Component, Pluggable, Settings, names_a_class
from runner.config.building import SettingsT, build, stand_in, with_defaults
from runner.config.library import Library
from runner.config.mistakes import Mistakes
from runner.config.overrides import Axis
from runner.config.source import GROUPS

# These settings are dicts that may have any keys.
_OPEN_TABLES = ("extra_body", "mcp_servers", "variables")


class Variants:
    """Applies the overrides to the options of each group in turn.

    The work goes on after a mistake, so that one message can name them all. A variant with a mistake is
    replaced by a stand-in or left out, so the caller must raise the mistakes before it uses any variant.
    """

    def __init__(self, library: Library, axes: Sequence[Axis], mistakes: Mistakes) -> None:
        self._library = library
        # An option that is placed at a key must be there before any value inside it is set.
        self._axes = sorted(axes, key=lambda axis: axis.key.count("."))
        self._mistakes = mistakes
        # The overrides that some option has taken, and the keys that the options have.
        self._applied: set[str] = set()
        self._known_keys: set[str] = set()
        self._kinds: dict[str, type[Settings]] = {}
        # Groups with an option that could not be read, and that might therefore have any key.
        self._unreadable: set[str] = set()

    def of(self, group: str, options: Sequence[Any], kind: type[SettingsT]) -> list[SettingsT]:
        """Each of `options` is a name, or else the data that an option's YAML would hold."""
        self._kinds[group] = kind
        variants = []
        for option in options:
            try:
                base = option if isinstance(option, dict) else self._library.option(group, option)
                variants += self._over(group, base, kind)
            except BadInput as error:
                self._mistakes.add(str(error), group)
                if self._exists(group, option):
                    self._unreadable.add(group)
        return variants

    def name_unused(self, other_keys: Collection[str] = ()) -> None:
        """Adds a mistake for each override that no option took.

        `other_keys` are the valid keys outside the groups, which are suggested for a mistyped one.
        """
        for axis in self._axes:
            if axis.key not in self._applied:
                self._explain_unused(axis, other_keys)

    def _exists(self, group: str, option: Any) -> bool:
        if isinstance(option, dict) or names_a_class(option):
            return True
        return str(option) in self._library.source.options(GROUPS[group])

    def _over(self, group: str, base: Data, kind: type[SettingsT]) -> list[SettingsT]:
        """A key that this option lacks is skipped here, because another selected option may have it."""
        axes = [axis for axis in self._axes if axis.key.startswith(f"{group}.")]
        variants = []
        for values in itertools.product(*(axis.values for axis in axes)):
            data = with_defaults(base, kind)
            self._known_keys |= {f"{group}.{key}" for key in dotted_keys(data) if "_target_" not in key}
            for axis, value in zip(axes, values, strict=True):
                self._apply(axis, value, data)
            variants.append(
                build(group, data, kind, self._mistakes, self._applied)
                or stand_in(group, data, with_defaults(base, kind), kind, self._mistakes)
            )
        return [variant for variant in variants if variant is not None]

    def _apply(self, axis: Axis, value: Any, data: Data) -> None:
        """Sets the value if the option has that key.

        Below a null value or inside an open table we cannot tell, so the key is set and left to validation.
        """
        *parents, last = axis.key.split(".")[1:]
        known: Any = data
        for part in (*parents, last):
            if known in (None, {}):
                break
            if not isinstance(known, dict) or part not in known:
                return
            known = {} if part in _OPEN_TABLES else known[part]
        self._applied.add(axis.key)
        for part in parents:
            if not isinstance(data.get(part), dict):
                data[part] = {}
            data = data[part]
        with self._mistakes.collecting():
            if axis.options_of:
                value = with_defaults(self._library.option(axis.options_of, value), Component)
            elif isinstance(value, dict) and "_target_" in value:
                value = with_defaults(value, Pluggable)
            data[last] = value

    def _explain_unused(self, axis: Axis, other_keys: Collection[str]) -> None:
        group = axis.key.partition(".")[0]
        if group in self._unreadable:
            return
        if group in self._kinds and {group, "experiment"} & self._mistakes.unresolved:
            self._try_on_every_option(group, axis)
        elif any(key.startswith(f"{group}.") for key in self._known_keys):
            advice = nearest(axis.key, [key for key in self._known_keys if key.startswith(f"{group}.")])
            self._mistakes.add(f"No selected {group} has the key '{axis.key}'. {advice}", axis.key)
        elif group in ("judge", "sandbox"):
            self._mistakes.add(f"'{axis.key}' is set, but no {group} is selected. Add {group}=NAME.")
        elif group not in GROUPS:
            advice = nearest(axis.key, [*other_keys, *self._known_keys])
            self._mistakes.add(f"There is no key '{axis.key}'. {advice}")

    def _try_on_every_option(self, group: str, axis: Axis) -> None:
        """Checks an override for a group whose option was mistyped.

        We cannot tell which option the user meant, so the override counts as wrong only if all refuse it.
        """
        refusals: list[list[str]] = []
        keys: set[str] = set()
        for option in self._library.source.options(GROUPS[group]):
            trial = Variants(self._library, [axis], Mistakes())
            trial.of(group, [option], self._kinds[group])
            keys |= trial._known_keys
            if trial._applied:
                refusals.append([text for text in trial._mistakes.messages if text.startswith(axis.key)])
        if not refusals:
            self._mistakes.add(f"No {group} has the key '{axis.key}'. {nearest(axis.key, keys)}")
        elif all(refusals):
            for message in refusals[0]:
                self._mistakes.add(message)
