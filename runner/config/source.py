"""Where configuration comes from: the command line, our folder of options and the user's."""

import argparse
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from harness_core.errors import BadInput

# In the wheel, `conf/` is inside the package `runner`. In a checkout, it is at the top level.
_PACKAGED = Path(__file__).parents[1] / "conf"
OUR_CONFIG = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "conf"
# Each group, and the folder that holds its options.
GROUPS = {
    "backbone": "backbone",
    "harness": "harness",
    "benchmark": "benchmark",
    "budget": "budget",
    "retriever": "retriever",
    "sandbox": "sandbox",
    "judge": "backbone",
    "executor": "executor",
}


@dataclass(frozen=True)
class ConfigSource:
    """All that the user gave to one command or call, before any of it is read."""

    # In the order given. From Python, an override can also be a pair of a key and its value.
    overrides: tuple[str | tuple[str, Any], ...] = ()
    config_dir: Path | None = None
    # Classes and instances that Python gave without a key. Each one's class tells which group it belongs to.
    objects: tuple[object, ...] = ()
    # The folders from which the calling program imports its own modules.
    module_folders: tuple[str, ...] = ()

    @classmethod
    def of(cls, overrides: Iterable[str | tuple[str, Any]], config_dir: Path | None) -> Self:
        folder = config_dir and config_dir.expanduser().absolute()
        if folder and not folder.is_dir():
            raise BadInput(f"--config-dir {config_dir} is not a folder.")
        return cls(tuple(overrides), folder)

    @classmethod
    def from_arguments(cls, arguments: argparse.Namespace) -> Self:
        return cls.of(getattr(arguments, "overrides", ()), arguments.config_dir)

    @property
    def keys(self) -> list[str]:
        """The key that each override names, even if the rest of it cannot be read."""
        texts = (each if isinstance(each, str) else str(each[0]) for each in self.overrides)
        return [text.partition("=")[0].lstrip("+~") for text in texts]

    @property
    def import_paths(self) -> tuple[str, ...]:
        """The folders in which the module of a user's `_target_` is looked for."""
        return (*self.module_folders, *map(str, filter(None, [self.config_dir, Path.cwd()])))

    def options(self, folder: str) -> dict[str, Path]:
        """The YAML files of a group, by name. A user's file replaces ours if it has the same name."""
        roots = [OUR_CONFIG, self.config_dir] if self.config_dir else [OUR_CONFIG]
        return dict(
            sorted({path.stem: path for root in roots for path in (root / folder).glob("*.yaml")}.items())
        )
