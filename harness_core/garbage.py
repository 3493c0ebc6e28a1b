"""Keeps Python's garbage collector from costing more than it saves, in a process that runs episodes."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# Python's default is to collect after 700 new objects, which a single model call can make.
_NEW_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def collect_seldom() -> None:
    """Leaves all that exists now out of later collections, including the one at exit."""
    gc.freeze()
    gc.set_threshold(_NEW_OBJECTS_BETWEEN_COLLECTIONS)


@contextmanager
def lasting_imports() -> Iterator[None]:
    """Pauses garbage collection during a large import, and exempts its objects from later collections."""
    modules_before = len(sys.modules)
    gc.disable()
    try:
        yield
        # Freezing also keeps garbage for ever, so it is done only when something new was imported.
        if len(sys.modules) > modules_before:
            collect_seldom()
    finally:
        gc.enable()
