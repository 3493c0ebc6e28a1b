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
    def file_name(self) -> str:
        """The name of its record, which tells the file and its version without being opened."""
        return f"{self.key}-{self.checksum[:20]}.json"

    @property
    def is_outside(self) -> bool:
        """Whether it lies outside the project's folders."""
        return self.name.startswith("..")


def files_read(store: Path, reader_id: str) -> list[FileRead]:
    """The files that this reader has read and has never written."""
    return [_load(path) for _, _, path in _input_records(store / FILES_READ / reader_id)]


def edited_files(stores: Sequence[Path]) -> dict[str, set[str]]:
    """For each reader's id, the names of the files that it has read in more than one version."""
    checksums: dict[tuple[str, str], str] = {}
    edited = defaultdict(set)
    for reader in (folder for store in stores for folder in (store / FILES_READ).glob("[!.]*")):
        for key, checksum, path in _input_records(reader):
            if checksums.setdefault((reader.name, key), checksum) != checksum:
                edited[reader.name].add(_load(path).name)
    return edited


def _input_records(folder: Path) -> list[tuple[str, str, Path]]:
    """The key, the short checksum and the path of each record, except for files that the code writes."""
    parts = [(path.stem.partition("-"), path) for path in sorted(folder.glob("[!.]*.json"), key=str)]
    written = {key for (key, _, checksum), _ in parts if checksum == WRITTEN}
    return [(key, checksum, path) for (key, _, checksum), path in parts if key not in written]


def _load(record: Path) -> FileRead:
    return FileRead(**orjson.loads(record.read_bytes()))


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
