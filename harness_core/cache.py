"""The folder for what can be made again: indexes, converted models and generated documents."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

import platformdirs
from filelock import FileLock


def cache_folder() -> Path:
    return Path(os.environ.get("HARNESSGRID_CACHE") or platformdirs.user_cache_dir("harnessgrid")).absolute()


def cached(name: str, fill: Callable[[Path], object]) -> Path:
    """Returns the cache's subfolder `name`. If it is missing, one process calls `fill` to make it."""
    folder = cache_folder() / name
    if folder.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            draft = Path(f"{folder}.draft")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            fill(draft)
            draft.rename(folder)
    return folder
