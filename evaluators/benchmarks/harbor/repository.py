"""Fetches a git repository of tasks into the cache, and tells which commit a folder of tasks is."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

from harness_core.cache import cached
from harness_core.digests import digest
from harness_core.errors import BadInput

_SECONDS = 1800
# Hosts such as GitHub accept a token as the user name, so a user name this long is treated as a secret.
_SHORTEST_TOKEN = 20


def checkout(repository: str, revision: str | None) -> Path:
    """Returns a cached checkout. It is fetched once, so a branch that moves cannot change a running sweep."""
    url = urlsplit(repository)
    if url.password or (url.scheme.startswith("http") and len(url.username or "") >= _SHORTEST_TOKEN):
        raise BadInput(
            "benchmark.repository is stored with each run, so it must hold no password or token. Take out "
            "what stands before the @, and give it to git through a credential helper."
        )
    if Path(repository).exists():
        repository = str(Path(repository).resolve())

    def fill(folder: Path) -> None:
        print(f"Fetching tasks from {repository}", file=sys.stderr)
        _git(folder, "init", "--quiet")
        _git(folder, "fetch", "--quiet", "--depth=1", "--", repository, revision or "HEAD")
        _git(folder, "checkout", "--quiet", "FETCH_HEAD")

    if not shutil.which("git"):
        raise BadInput("benchmark.repository needs the command `git`. Install it, or use benchmark.data_dir.")
    try:
        return cached(f"harbor/{digest([repository, revision])}", fill)
    except subprocess.SubprocessError as error:
        said = str(getattr(error, "stderr", None) or error).strip()
        raise BadInput(f"benchmark.repository: {repository} could not be fetched: {said}") from None


def clean_commit(folder: Path) -> str | None:
    """Returns the commit that is checked out in this folder, or `None` if any of its files differ from it."""
    try:
        changes = _git(folder, "status", "--porcelain", "--untracked-files=all", "--ignored", "--", ".")
        is_clean = all(re.search(r"^!! .*(__pycache__|\.DS_Store)", line) for line in changes.splitlines())
        return _git(folder, "rev-parse", "HEAD") if is_clean else None
    except (OSError, subprocess.SubprocessError):
        return None


def _git(folder: Path, *arguments: str) -> str:
    return subprocess.run(
        # Keep scripts' line endings, and do not let the folder's git config start a monitor program.
        ["git", "-c", "core.autocrlf=false", "-c", "core.fsmonitor=false", *arguments],
        cwd=folder,
        env=os.environ | {"GIT_TERMINAL_PROMPT": "0"},
        capture_output=True,
        text=True,
        timeout=_SECONDS,
        check=True,
    ).stdout.strip()
