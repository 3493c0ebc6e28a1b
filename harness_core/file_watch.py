"""Records in the store which files a user's code reads as it runs, and refuses to go on once one changes.

An id is needed before the code runs, so it cannot cover these files, except for those that `named_inputs`
finds. Ids that depended on these records would differ between two stores of the same sweep.
"""

import os
import sys
import tempfile
import time
import traceback
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any, Self

import orjson

from harness_core.atomic import write_once
from harness_core.cache import cache_folder
from harness_core.digests import digest
from harness_core.errors import BadInput
from harness_core.files_read import FILES_READ, WRITTEN, FileRead, checksum_of, files_read
from harness_core.settings import Pluggable, Settings
from harness_core.source_code import (
    OUR_FOLDERS,
    SYSTEM_FOLDERS,
    import_folder,
    is_installed,
    is_ours,
    package_of,
)

_WORKING_FOLDER = "."
_EVENTS = frozenset(
    {"open", "os.listdir", "os.scandir", "os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.symlink"}
)
# These modules import code, look for plugins and print tracebacks. What they open is no input.
_MACHINERY = ("_frozen_importlib", "importlib._", "importlib.metadata", "importlib_metadata", "tokenize")


@dataclass(frozen=True)
class Reader:
    """One version of the user's code. It is false if there is none, and then nothing is watched."""

    id: str
    class_names: tuple[str, ...]
    # The folder of each class's module, by the module's name, and the working directory.
    folders: dict[str, Path]

    @classmethod
    def of(cls, *components: Settings) -> Self:
        parts = (part for each in components for part in (each, *each.parts()))
        own = [part for part in parts if isinstance(part, Pluggable) and not is_ours(type(part))]
        return cls.of_classes([type(part) for part in own], [part.code_identity for part in own])

    @classmethod
    def of_classes(cls, classes: Sequence[type], version: object) -> Self:
        if not classes:
            return cls("", (), {})
        folders = {kind.__module__: import_folder(kind.__module__) for kind in classes}
        names = tuple(dict.fromkeys(kind.__name__ for kind in classes))
        return cls(digest(version), names, folders | {_WORKING_FOLDER: Path.cwd()})

    def __bool__(self) -> bool:
        return bool(self.class_names)

    @contextmanager
    def watching(self, store: Path) -> Iterator[None]:
        """What the block reads is recorded only if it ends well, since only then is there a result."""
        if self:
            _install_hook()
        with _watched_by(watch := _Watch(self, store) if self else None):
            yield
        if watch:
            with unwatched():
                for each in watch.reads.union(_unsaved.pop((store, self.id), {}).values()):
                    watch.save(each)

    def check(self, store: Path) -> None:
        """Raises `BadInput` if a file has changed since this code read it for a result in the store."""
        changed = {}
        for each in files_read(store, self.id) if self else ():
            moved = self.folders.get(each.folder, Path.cwd()) / each.name
            path = next(filter(Path.exists, [moved, Path(each.path)]), moved)
            is_on_another_machine = each.is_outside and not path.exists()
            if not is_on_another_machine and checksum_of(path) != each.checksum:
                changed[each.key] = os.path.normpath(path)
        if changed:
            (key, name), *others = changed.items()
            subject = f"{len(changed):,} files, such as {name}, have" if others else f"{name} has"
            records = store / FILES_READ / self.id / ("*" if others else f"{key}-*")
            raise BadInput(
                f"{subject} changed since your code ran, so the stored results may be out of date.\n"
                f"To compute them again, give {' or '.join(self.class_names)} a new "
                "`version: ClassVar[int]`.\n"
                f"If the change cannot affect them, delete {records}"
            )


def unwatched() -> AbstractContextManager[None]:
    return _watched_by(None)


@dataclass(frozen=True)
class _Watch:
    reader: Reader
    store: Path
    reads: set[FileRead] = field(default_factory=set)
    started: float = field(default_factory=time.time)

    def note_read(self, path: Path) -> None:
        if not (place := self._place_of(path)) or self._record_path(FileRead(*place, WRITTEN)).exists():
            return
        # The writes of a subprocess cannot be seen, but they leave a file that is newer than the episode.
        is_output = self.started <= path.stat().st_mtime <= time.time()
        if not is_output and (checksum := checksum_of(path)):
            self.reads.add(read := FileRead(*place, checksum))
            _unsaved[self.store, self.reader.id][path] = read

    def note_written(self, path: Path) -> None:
        """It is saved at once, because a run that is killed leaves the file changed all the same."""
        for place in filter(None, map(self._place_of, (path, path.parent))):
            self.save(FileRead(*place, WRITTEN))

    def save(self, record: FileRead) -> None:
        write_once(self._record_path(record), orjson.dumps(record))

    def _record_path(self, record: FileRead) -> Path:
        return self.store / FILES_READ / self.reader.id / record.file_name

    def _place_of(self, path: Path) -> tuple[str, str, str] | None:
        """The first three fields of its `FileRead`, or `None` if it is not one of the user's own files."""
        folders = self.reader.folders
        holders = [key for key in folders if path.is_relative_to(folders[key])]
        key = max(holders, key=lambda key: len(folders[key].parts), default=next(iter(folders)))
        name = os.path.relpath(path, folders[key])
        # The closest folder decides, since a project may lie in /tmp or /usr/src, and hold a store.
        depth = len(f"{folders[key]}/".replace("//", "/")) if holders else 0
        others = (f"{_absolute(self.store)}/", *_other_places())
        is_other = any(len(each) > depth and f"{path}/".startswith(each) for each in others)
        # Hidden files hold keys and the caches of libraries.
        is_hidden = any(part.startswith(".") and part != ".." for part in Path(name).parts)
        if is_hidden or is_other or is_installed(str(path)):
            return None
        return key, name, str(path)


_current: ContextVar[_Watch | None] = ContextVar("watch", default=None)
# What has been read since a result was last recorded, by store and reader. Code that keeps a file's text in
# memory reads it in only one episode, which may fail while others use that text.
_unsaved: dict[tuple[Path, str], dict[Path, FileRead]] = defaultdict(dict)


@contextmanager
def _watched_by(watch: _Watch | None) -> Iterator[None]:
    token = _current.set(watch)
    try:
        yield
    finally:
        _current.reset(token)


@cache
def _install_hook() -> None:
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS and (watch := _current.get()):
        # Noting a file opens files too, and no error may reach the code that is watched. A file descriptor in
        # place of a path is a `TypeError`.
        with unwatched(), suppress(OSError, TypeError, ValueError):
            if not _is_machinery(sys._getframe(1)):
                _note(watch, event, arguments)


def _is_machinery(innermost: FrameType) -> bool:
    """Whether `_MACHINERY` made this call, either itself or through a library that it is importing."""
    for frame, _ in traceback.walk_stack(innermost):
        if (module := str(frame.f_globals.get("__name__"))).startswith(_MACHINERY):
            return True
        if package_of(module) not in sys.stdlib_module_names and not is_installed(frame.f_code.co_filename):
            break
    return False


def _note(watch: _Watch, event: str, arguments: tuple[Any, ...]) -> None:
    # The last argument of the events that change a folder is -1 unless the path is relative to an open one.
    match event, arguments:
        case "open", (path, _, flags) if flags & (os.O_WRONLY | os.O_RDWR):
            watch.note_written(_absolute(path))
        case "open", (path, *_) if _absolute(path).is_file():
            watch.note_read(_absolute(path))
        case "os.rename", (source, target, _, -1):
            watch.note_written(_absolute(source))
            watch.note_written(_absolute(target))
        case ("os.remove" | "os.rmdir", (path, -1)) | ("os.symlink", (_, path, -1)):
            watch.note_written(_absolute(path))
        case "os.mkdir", (path, _, -1) if not _absolute(path).exists():
            watch.note_written(_absolute(path))
        # Libraries list the folders of `sys.path` to find their plugins.
        case "os.listdir" | "os.scandir", (path,) if _absolute(path) not in map(_absolute, sys.path):
            watch.note_read(_absolute(path))


def _other_places() -> list[str]:
    """The beginnings of the paths that belong to the system, to Python and to us."""
    temporary = tempfile.gettempdir()
    folders = [temporary, "/run", sys.prefix, sys.base_prefix, cache_folder()]
    return [
        *SYSTEM_FOLDERS,
        *OUR_FOLDERS,
        *(f"{each}/" for each in folders),
        f"{temporary}/tmp",
        f"{temporary}/harnessgrid-",
    ]


def _absolute(path: str | bytes | Path) -> Path:
    return Path(os.path.normpath(Path(os.fsdecode(path)).absolute()))
