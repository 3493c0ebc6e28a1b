"""Protects the files that a sandbox episode collected when two stores are merged.

Graders and people read them in `artifacts/EPISODE`. If both stores ran that episode, copying one into the
other mixes the two runs' files there. So each result keeps its own copy in `originals/`.
"""

import shutil
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from evaluators.duplicates import Row
from evaluators.store import DISPLACED, Store
from harness_core.digests import file_checksum
from runner.storage.files import DRAFTS, new_part

_ORIGINALS = "originals"


def keep_originals(store: Store, finished: Iterable[Row]) -> None:
    for row in finished:
        collected, original = store.artifacts(row["episode_id"]), _original(store, row)
        if row["result_id"] and collected.is_dir() and not original.exists():
            with suppress(OSError):  # A file that cannot be copied must not keep the result out of the store.
                _copy(store, collected, original)


def restore_artifacts(store: Store) -> int:
    """Restores `artifacts/` of each episode that ran twice from the result that counts. Returns how many."""
    if not (store.folder / _ORIGINALS).exists():
        return 0
    ran_twice = store.all_rows(f"{DISPLACED}/episodes", ["episode_id"])["episode_id"].to_pylist()
    restored = 0
    for row in store.table("episodes", ["episode_id", "result_id"], ran_twice).to_pylist():
        collected, original = store.artifacts(row["episode_id"]), _original(store, row)
        if original.exists() and _contents(collected) != _contents(original):
            if collected.exists():
                _move(collected, store.folder / DISPLACED / "artifacts" / new_part(row["episode_id"]))
            _copy(store, original, collected)
            restored += 1
    return restored


def _original(store: Store, row: Row) -> Path:
    return store.folder / _ORIGINALS / f"{row['episode_id']}-{row['result_id']}"


def _copy(store: Store, source: Path, target: Path) -> None:
    draft = store.folder / DRAFTS / uuid.uuid4().hex
    shutil.copytree(source, draft, symlinks=True)
    _move(draft, target)


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.rename(target)


def _contents(folder: Path) -> dict[Path, str]:
    """A checksum of each file. The files that macOS adds are left out."""
    return {
        path.relative_to(folder): str(path.readlink()) if path.is_symlink() else file_checksum(path)
        for path in folder.rglob("*")
        if (path.is_symlink() or path.is_file()) and not path.name.startswith("._")
    }
