"""Keeps the indexes of a corpus in the cache, and removes those of its earlier contents."""

import fcntl
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO

from harness_core.cache import cache_folder, cached
from harness_core.corpus.source import CorpusSource

# Maps a corpus's place to its digest and to the keys of the indexes that this process uses.
_in_use: dict[str, tuple[str, set[str]]] = {}


def cached_index(source: CorpusSource, key: str, fill: Callable[[Path], object]) -> Path:
    """Returns the index's folder, and calls `fill` if it is new. `key` hashes the content and method."""
    if _in_use.get(source.place, ("",))[0] != source.digest:
        _in_use[source.place] = source.digest, set()
    _in_use[source.place][1].add(key)
    with suppress(OSError):  # A cache may be read-only, or on a file system that has no locks.
        _lock(key, fcntl.LOCK_SH)
    folder = cached(f"indexes/{key}", fill)
    with suppress(OSError):
        records = cache_folder() / "indexed" / source.place
        records.mkdir(parents=True, exist_ok=True)
        (records / f"{source.digest}.{key}").touch()
        for record in records.glob("[!.]*.*"):
            if record.stem != source.digest:
                _remove(record)
    return folder


def _remove(record: Path) -> None:
    """An index that another run still uses stays, until a later run finds it free."""
    key = record.suffix[1:]
    if any(key in keys for _, keys in _in_use.values()):
        return  # A corpus in another place has the same content.
    try:
        _lock(key, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return
    try:
        # It is renamed first, so that a crash cannot leave half of an index in its place.
        folder, draft = (cache_folder() / "indexes" / name for name in (key, f"{key}.draft"))
        if folder.exists():
            folder.rename(draft)
        shutil.rmtree(draft, ignore_errors=True)
        record.unlink(missing_ok=True)
    finally:
        _lock(key, fcntl.LOCK_UN)


def _lock(key: str, operation: int) -> None:
    """Each index has one byte of a shared file, since a run may use thousands. Locks end with the process."""
    fcntl.lockf(_lock_file(cache_folder()), operation, 1, int(key[:12], 16))


@cache
def _lock_file(folder: Path) -> BinaryIO:
    folder.mkdir(parents=True, exist_ok=True)
    return (folder / "indexes.lock").open("a+b")
