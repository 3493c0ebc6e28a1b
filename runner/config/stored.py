"""Converts configs to and from the form in which a store holds them.

A store names each of our classes by an option, as in `_option_: harness/react`, and not by its module.
A later release can therefore move the class and still read the store.
"""

from functools import cache
from typing import Any

import yaml

from harness_core.errors import BadInput
from runner.config.interpolation import verbatim
from runner.config.source import OUR_CONFIG

OPTION = "_option_"
TARGET = "_target_"


def stored(config: Any) -> Any:
    """Replaces each `_target_` that names one of our classes with `_option_`. A user's `_target_` stays."""
    return renamed(config, TARGET, OPTION, {target: option for option, target in _targets().items()})


def restored(config: Any) -> Any:
    """Undoes `stored`, giving the data that `Variants.of` takes as an option."""
    data = renamed(config, OPTION, TARGET, _targets())
    if isinstance(data, dict) and OPTION in data:
        raise BadInput(f"The store uses {data[OPTION]}, which this version lacks. Upgrade harnessgrid.")
    return verbatim(data)


def renamed(data: Any, old_key: str, new_key: str, names: dict[str, str]) -> Any:
    """At any depth, each `old_key` whose value is in `names` becomes `new_key` with the new name."""
    if isinstance(data, list):
        return [renamed(item, old_key, new_key, names) for item in data]
    if not isinstance(data, dict):
        return data
    return dict(
        (new_key, names[value])
        if key == old_key and value in names
        else (key, renamed(value, old_key, new_key, names))
        for key, value in data.items()
    )


@cache
def _targets() -> dict[str, str]:
    """The class of each option that names one.

    Where options share a class, the one that sets the fewest values comes last, so `stored` picks its name.
    """
    texts = {path: path.read_text(encoding="utf-8") for path in sorted(OUR_CONFIG.glob("*/*.yaml"))}
    options = {
        f"{path.parent.name}/{path.stem}": yaml.load(text, yaml.CSafeLoader)
        for path, text in texts.items()
        if f"\n{TARGET}:" in text
    }

    def settings_made(option: str) -> int:
        return sum(value != "???" for value in options[option].values())

    return {option: options[option][TARGET] for option in sorted(options, key=settings_made, reverse=True)}
