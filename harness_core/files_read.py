"""A store's records of the files that a user's code has read, which `file_watch` writes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import orjson

from harness_core.digests import digest, file_checksum

FILES_READ = "files_read"
# It stands in for the checksum of a file that the code writes, which is no input.
WRITTEN = "written"
# A file of this size is hashed again only if its size or its time of change differs.
_LARGE_BYTES = 1 << 20


@dataclass(frozen=True)
class FileRead:
    """One version of a file, or of the list of names in a folder."""

    # The key in `Reader.folders` to which `name` is relative, so that the project can move.
    folder: str
    name: str
    # Where it was at the time.
    path: str
    checksum: str

    @property
    def key(self) -> str:
        return digest([self.folder, self.name])

    @property
    def is_outside(self) -> bool:
        """Whether it lies outside the project's folders."""
        return self.name.startswith("..")


def files_read(store: Path, reader_id: str) -> list[FileRead]:
    """The files that this reader has read and has never written."""
    paths = sorted((store / FILES_READ / reader_id).glob("[!.]*.json"))
    records = [FileRead(**orjson.loads(path.read_bytes())) for path in paths]
    written = {each.key for each in records if each.checksum == WRITTEN}
    return [each for each in records if each.key not in written]


def edited_files(stores: Sequence[Path]) -> dict[str, set[str]]:
    """For each reader's id, the names of the files that it has read in more than one version."""
    checksums: dict[tuple[str, str], str] = {}
    edited = defaultdict(set)
    for reader in (folder for store in stores for folder in (store / FILES_READ).glob("[!.]*")):
        for each in files_read(reader.parents[1], reader.name):
            if checksums.setdefault((reader.name, each.key), each.checksum) != each.checksum:
                edited[reader.name].add(each.name)
    return edited


def checksum_of(path: Path) -> str | None:
    if path.is_dir():
        return digest(sorted(each.name for each in path.glob("[!.]*") if each.name != "__pycache__"))
    if not path.is_file():
        return None
    status = path.stat()
    if status.st_size < _LARGE_BYTES:
        return file_checksum(path)
    return _large_checksum(path, status.st_size, status.st_ctime_ns)


@lru_cache(maxsize=1024)
def _large_checksum(path: Path, size: int, changed_at: int) -> str:
    return file_checksum(path)
