"""Checks that OSWorld's code, tasks, assets and disk all come from one release.

The hashes come from the release's manifest, benchmark_releases/osworld-v2-2026.06.24.json. The check is
needed because OSWorld's tools fetch everything but the code from `main` by default.
"""

import re
import subprocess
import sys
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

from harness_core.cache import cache_folder, cached
from harness_core.digests import digest, file_checksum
from harness_core.errors import BadInput

TAG = "v2026.06.24"
ASSETS_VARIABLE = "OSWORLD_FILE_BASE_URL"
ASSETS_URL = f"https://huggingface.co/datasets/xlangai/osworld_v2_assets_gated/resolve/{TAG}"
TASK_HASHES = "manifests/task_hashes.json"
_TASK_HASHES_SHA256 = "3312a7df40dbd004c300804f71c57d5a23a083d6c675082fcc34c60a37f9a76c"
_DISK_ZIP_SHA256 = "eb737ae70b49849e24af407de6a518439a23de05a8497096a948334ce0a909aa"

GET_THE_TASKS = (
    "Accept the terms of xlangai/osworld_v2_tasks and xlangai/osworld_v2_assets_gated on Hugging Face, and "
    "set HF_TOKEN. In the checkout, run `uv run scripts/tools/download_osworld_v2_tasks.py "
    f"--benchmark-release osworld-v2-{TAG[1:]}` and `hf download xlangai/osworld_v2_tasks {TASK_HASHES} "
    f"--repo-type dataset --revision {TAG} --local-dir .`."
)
GET_THE_DISK = (
    "Run `hf download xlangai/v2-image osworld-v2-ubuntu-x86.qcow2.zip --repo-type dataset "
    f"--revision {TAG} --local-dir docker_vm_data` in the checkout (14.2 GB), and unzip it there."
)


def unverified_parts(checkout: Path, tasks: Sequence[Path], assets: str, disk: Path | None) -> list[str]:
    """Lists the parts whose origin cannot be verified. Raises `BadInput` for a part from another release."""
    is_verified = {
        "code, which is not a git clone": _check_code(checkout),
        f"tasks, because {TASK_HASHES} is missing": _check_tasks(checkout / TASK_HASHES, tasks),
        f"assets, which {ASSETS_VARIABLE} takes from a copy": _check_assets(assets),
        "disk, because its zip file is missing": not (disk and disk.is_file()) or _check_disk(disk),
    }
    return [
        f"release {TAG} is not confirmed for its {part}" for part, is_so in is_verified.items() if not is_so
    ]


def _check_code(checkout: Path) -> bool:
    if not (checkout / ".git").exists():
        return False
    try:
        tags = subprocess.check_output(["git", "tag", "--points-at", "HEAD"], cwd=checkout, text=True).split()
    except (OSError, subprocess.CalledProcessError):
        return False
    if TAG not in tags:
        raise _mismatch(f"the checkout {checkout}", f"Run `git fetch --tags && git checkout {TAG}` there.")
    return True


def _check_tasks(hashes: Path, tasks: Sequence[Path]) -> bool:
    if not hashes.is_file():
        return False
    if file_checksum(hashes) != _TASK_HASHES_SHA256:
        raise _mismatch(str(hashes), GET_THE_TASKS)
    listed = set(re.findall("[0-9a-f]{64}", hashes.read_text(encoding="utf-8")))
    if others := [task.name for task in tasks if task.is_file() and file_checksum(task) not in listed]:
        raise _mismatch(others[0] + f" (and {len(others) - 1} more)" * (len(others) > 1), GET_THE_TASKS)
    return True


def _check_assets(place: str) -> bool:
    revision = re.search(r"^https?://.*/resolve/([^/]+)", place)
    if revision and revision[1] != TAG:
        raise _mismatch(f"{ASSETS_VARIABLE}, at '{revision[1]}',", f"Unset it, or set it to {ASSETS_URL}.")
    return bool(revision)


def _check_disk(disk: Path) -> bool:
    """Checks the disk against its zip file, since only the zip file has a published hash.

    The result is cached, so the zip file can be deleted afterwards.
    """
    facts, archive = disk.stat(), Path(f"{disk}.zip")
    verdict = (
        f"osworld-disk/{digest([_DISK_ZIP_SHA256, str(disk.resolve()), facts.st_size, facts.st_mtime_ns])}"
    )

    def verify(_: Path) -> None:
        print(f"Checking {archive} against release {TAG}, once", file=sys.stderr)
        if file_checksum(archive) != _DISK_ZIP_SHA256:
            raise _mismatch(str(archive), GET_THE_DISK)
        checksum = 0
        with zipfile.ZipFile(archive) as packed, disk.open("rb") as file:
            while chunk := file.read(2**24):
                checksum = zlib.crc32(chunk, checksum)
            if checksum not in (member.CRC for member in packed.infolist()):
                raise _mismatch(str(disk), f"Unzip {archive} again.")

    return (cache_folder() / verdict).exists() or (archive.is_file() and bool(cached(verdict, verify)))


def _mismatch(part: str, remedy: str) -> BadInput:
    return BadInput(f"OSWorld's parts must all come from release {TAG}, and {part} does not. {remedy}")
