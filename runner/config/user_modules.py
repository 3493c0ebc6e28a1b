"""Imports the modules that a user's options name again once they are edited: a notebook outlives edits."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness_core.source_code import is_local, package_of

# Each module's file and what it held. Those that the user imported are theirs to reload, and are not here.
_imported_by_us: dict[str, tuple[Path, bytes]] = {}


@contextmanager
def importing_afresh() -> Iterator[None]:
    if not all(path.is_file() and path.read_bytes() == text for path, text in _imported_by_us.values()):
        while _imported_by_us:  # All of them, since one may hold another's classes.
            sys.modules.pop(_imported_by_us.popitem()[0], None)
    importlib.invalidate_caches()
    before = set(sys.modules)
    try:
        yield
    finally:
        for name in set(sys.modules) - before:
            if is_local(package_of(name)) and (file := getattr(sys.modules[name], "__file__", None)):
                _imported_by_us[name] = Path(file), Path(file).read_bytes()
