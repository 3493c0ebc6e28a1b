"""Checks that a Ray worker has the same user code as the process that gave the episodes their ids.

A worker imports a user's class from its file. That gives other code if the file has been edited since, or if
the user's program has changed one of the module's variables.
"""

import pkgutil
import sys
from collections.abc import Iterable, Mapping

from harness_core.fingerprint import fingerprint
from harness_core.settings import Pluggable
from harness_core.source_code import is_ours
from runner.planning.cell import Cell


def code_digests(cells: Iterable[Cell]) -> dict[str, str]:
    """By MODULE:CLASS, for the classes that workers import. Any other class is sent to them whole."""
    components = (each for cell in cells for each in (cell.harness, cell.retriever, *cell.backbones))
    return {
        f"{type(part).__module__}:{type(part).__name__}": part.own_code.digest
        for component in components
        for part in (component, *component.parts())
        if isinstance(part, Pluggable) and _is_imported_by_workers(type(part))
    }


def other_code(digests: Mapping[str, str]) -> str | None:
    """In a worker: a message on the first class whose code is not the expected one."""
    for name, expected in digests.items():
        kind = pkgutil.resolve_name(name)
        if fingerprint(kind, kind.hashed_modules, kind.incidental_methods).digest != expected:
            return (
                f"Ray's workers import {kind.__name__} from its file, and get other code than this run began "
                "with. If you edited a file, reload it or run again. If a variable of that module has "
                "another value in each process, make it a field of the class, or set executor=local."
            )
    return None


def _is_imported_by_workers(kind: type) -> bool:
    is_in_its_module = getattr(sys.modules.get(kind.__module__), kind.__name__, None) is kind
    return is_in_its_module and kind.__module__ != "__main__" and not is_ours(kind)
