"""Imports the modules that a user's options name. A notebook outlives edits, and changes of folder."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness_core.source_code import is_installed, is_local, package_of

# Each after those that it imports. Modules that the user imported are theirs to reload, and are not here.
_imported_by_us: list[str] = []
_folders_added: list[str] = []


@contextmanager
def importing_from(folders: tuple[str, ...]) -> Iterator[None]:
    own_path = [folder for folder in sys.path if folder not in _folders_added]
    added = [folder for folder in dict.fromkeys(folders) if folder not in own_path]
    has_moved = added != _folders_added
    sys.path[:], _folders_added[:] = own_path + added, added
    importlib.invalidate_caches()
    if has_moved or not _reload():
        while _imported_by_us:
            sys.modules.pop(_imported_by_us.pop(), None)
    before = set(sys.modules)
    try:
        yield
    finally:
        new = [name for name in list(sys.modules) if name not in before and not name.startswith("__")]
        _imported_by_us.extend(name for name in new if is_local(package_of(name)))


def _reload() -> bool:
    """Edited or not, since a module may read a prompt from a file that was."""
    try:
        for name in _imported_by_us:
            importlib.reload(sys.modules[name])
    except Exception:  # It is raised again, with advice, if an option still names the module.
        return False
    return True


def program_folders() -> list[str]:
    """Where the running program finds modules of its own, which workers must find too."""
    standard = f"{sys.base_prefix}/lib"
    own = (path for path in sys.path if path not in _folders_added and not path.startswith(standard))
    return [str(Path(path).absolute()) for path in own if not is_installed(path)]
