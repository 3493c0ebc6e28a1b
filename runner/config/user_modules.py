"""Imports the modules that a user's options name afresh for each run, since a notebook outlives edits."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from harness_core.source_code import is_local, package_of

# Those that the user imported are theirs to reload, and are not among these.
_imported_by_us: set[str] = set()


@contextmanager
def importing_afresh() -> Iterator[None]:
    while _imported_by_us:
        sys.modules.pop(_imported_by_us.pop(), None)
    importlib.invalidate_caches()
    before = set(sys.modules)
    try:
        yield
    finally:
        _imported_by_us.update(name for name in set(sys.modules) - before if is_local(package_of(name)))
