"""Makes the modules that a user's options name importable, and keeps them current.

One process, such as a notebook, may run several sweeps. Between them the user may edit a module or change
to another folder, and the next sweep must use the code that is there now.
"""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness_core.source_code import is_installed, is_local, package_of

# The user's modules that we imported, each after the modules that it imports, which is the order in which to
# reload them. Modules that the user imported are not listed, because reloading those is up to the user.
_imported_by_us: list[str] = []
_folders_added: list[str] = []


@contextmanager
def importing_from(folders: tuple[str, ...]) -> Iterator[None]:
    """Puts the folders on `sys.path` in place of the last sweep's, and reloads that sweep's modules."""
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
    """Returns whether it worked. Unchanged modules are reloaded too, as they may read an edited prompt."""
    try:
        for name in _imported_by_us:
            importlib.reload(sys.modules[name])
    except Exception:  # If an option still names the module, importing it shows the error with advice.
        return False
    return True


def program_folders() -> list[str]:
    """The folders from which the running program imports its own modules. Workers need them too."""
    standard = f"{sys.base_prefix}/lib"
    own = (path for path in sys.path if path not in _folders_added and not path.startswith(standard))
    return [str(Path(path).absolute()) for path in own if not is_installed(path)]
