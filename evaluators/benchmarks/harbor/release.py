"""Downloads the tasks of Terminal-Bench 2.1 (Apache-2.0), once."""

import gzip
import http.client
import sys
import tarfile
import urllib.request
import zlib
from pathlib import Path

from evaluators.benchmarks.harbor.repository import clean_commit
from harness_core.cache import cache_folder, cached
from harness_core.errors import BadInput
from harness_core.sandboxes.folders import folder_digest

REPOSITORY = "https://github.com/harbor-framework/terminal-bench-2-1"
COMMIT = "12b7565679ce5006230b820666353673a133db93"
TASKS = 89
_CACHED = f"terminal-bench/{COMMIT}"


def release_folder(url: str = f"{REPOSITORY}/archive/{COMMIT}.tar.gz") -> Path:
    def only_tasks(member: tarfile.TarInfo, folder: str) -> tarfile.TarInfo | None:
        name = member.name.partition("/")[2]
        if not name.startswith("tasks/"):
            return None
        return tarfile.data_filter(member.replace(name=name, deep=False), folder)

    def fill(folder: Path) -> None:
        print(f"Downloading Terminal-Bench 2.1 from {url}", file=sys.stderr)
        try:
            with urllib.request.urlopen(url, timeout=60) as reply, gzip.open(reply) as stream:
                with tarfile.open(fileobj=stream, mode="r|") as archive:
                    archive.extractall(folder, filter=only_tasks)
                # gzip's checksum comes last, so only reading to the end detects a truncated download.
                stream.read()
            if not (folder / "tasks").is_dir():
                raise FileNotFoundError("the archive has no folder tasks/")
        except (OSError, EOFError, zlib.error, tarfile.TarError, http.client.HTTPException) as error:
            raise BadInput(
                f"Terminal-Bench 2.1 could not be downloaded: {error}. Try again, or clone {REPOSITORY} and "
                "set benchmark.data_dir to the clone."
            ) from error

    return cached(_CACHED, fill)


def is_release(tasks: list[Path]) -> bool:
    """Whether these folders are all of its tasks, unchanged: a clean clone, or equal to the download."""
    if len(tasks) != TASKS:
        return False
    if clean_commit(tasks[0].parent) == COMMIT:
        return True
    downloaded = cache_folder() / _CACHED / "tasks"
    return all(folder_digest(task) == folder_digest(downloaded / task.name) for task in tasks)
