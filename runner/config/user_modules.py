"""Imports the modules that a user's options name. A notebook outlives edits, and changes of folder."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness_core.source_code import is_installed, is_local, package_of

# Each module's file and what it held. Those that the user imported are theirs to reload, and are not here.
_imported_by_us: dict[str, tuple[Path, bytes]] = {}
_folders_added: list[str] = []


@contextmanager
def importing_from(folders: tuple[str, ...]) -> Iterator[None]:
    own_path = [folder for folder in sys.path if folder not in _folders_added]
    added = [folder for folder in dict.fromkeys(folders) if folder not in own_path]
    is_edited = any(
        not file.is_file() or file.read_bytes() != text for file, text in _imported_by_us.values()
    )
    if is_edited or added != _folders_added:
        while _imported_by_us:  # All of them, since one may hold another's classes.
            sys.modules.pop(_imported_by_us.popitem()[0], None)
    sys.path[:], _folders_added[:] = own_path + added, added
    importlib.invalidate_caches()
    before = set(sys.modules)
    try:
        yield
    finally:
        for name in set(sys.modules) - before:
            if is_local(package_of(name)) and (file := getattr(sys.modules[name], "__file__", None)):
                _imported_by_us[name] = Path(file), Path(file).read_bytes()


def program_folders() -> list[str]:
    """Where the running program finds modules of its own, which workers must find too."""
    standard = f"{sys.base_prefix}/lib"
    own = (path for path in sys.path if path not in _folders_added and not path.startswith(standard))
    return [str(Path(path).absolute()) for path in own if not is_installed(path)]
