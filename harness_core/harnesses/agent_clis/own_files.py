"""`harness.files`: a copy of the user's own agent, taken at launch, for the sandbox."""

import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from harness_core.cache import cached
from harness_core.digests import digest, file_checksum
from harness_core.errors import BadInput
from harness_core.harnesses.agent_clis.process import MOUNTED
from harness_core.sandboxes.sandbox import MOST_BYTES, Mount
from harness_core.secrets import holds_secret


@dataclass(frozen=True)
class OwnFiles:
    folder: Path
    # The checksum of each file or folder in `harness.files`, by its name.
    checksums: dict[str, str]

    @classmethod
    def of(cls, paths: Sequence[Path]) -> Self:
        if len({path.name for path in paths}) < len(paths):
            raise BadInput(
                "Two of harness.files have the same name, but they go into one folder. Rename one of them."
            )
        contents = {path: sorted(_files_of(path)) for path in paths}
        if sum(file.stat().st_size for files in contents.values() for file in files) > MOST_BYTES:
            raise BadInput(
                f"harness.files is larger than {MOST_BYTES >> 20} MB. Name only the agent's own code."
            )
        checksums = {path.name: _checksum(path, files) for path, files in contents.items()}

        def copy(folder: Path) -> None:
            for path, files in contents.items():
                for file in files:
                    if holds_secret(file.read_text("utf-8", "replace")):
                        raise BadInput(
                            f"{file} holds one of your keys, which must not enter a sandbox. Take the key "
                            "out, or leave the file out of harness.files."
                        )
                    target = folder / file.relative_to(path.parent)
                    target.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(file, target)
            for each in (folder, *folder.rglob("*")):
                each.chmod(0o755)  # The user in a sandbox may be anyone.

        return cls(cached(f"agents/files-{digest(checksums)}", copy), checksums)

    @property
    def mount(self) -> Mount:
        return Mount(self.folder, f"{MOUNTED}/{self.folder.name[:14]}")


def _checksum(path: Path, files: Sequence[Path]) -> str:
    return digest([[file.relative_to(path).as_posix(), file_checksum(file)] for file in files])[:8]


def _files_of(path: Path) -> Iterator[Path]:
    """The file, or a folder's files apart from hidden ones, which may be keys or virtual environments."""
    if path.is_file():
        yield path
    elif not path.is_dir():
        raise BadInput(f"harness.files names {path}, which does not exist.")
    for parent, folders, names in os.walk(path):
        folders[:] = [name for name in folders if not name.startswith(".") and name != "__pycache__"]
        files = (Path(parent, name) for name in names if not name.startswith("."))
        yield from (file for file in files if file.is_file())
