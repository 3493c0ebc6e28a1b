"""Moves folders into and out of any sandbox, as tar archives."""

import asyncio
import io
import shutil
import tarfile
import uuid
from contextlib import suppress
from pathlib import Path, PurePosixPath
from shlex import join, quote

from harness_core.digests import digest, file_checksum
from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes.sandbox import MOST_BYTES, STEP_SECONDS, Sandbox, TooLarge

_MOST_FILES = 20_000
# An installer or a file browser leaves these, and they are no part of a task.
_BYPRODUCTS = frozenset({"__pycache__", ".DS_Store"})


async def upload(
    sandbox: Sandbox, folder: Path, target: str, *, user: str | None = None, through: str = "/tmp"
) -> None:
    """Adds the content of a host folder to `target`, by way of an archive in `through`. Links stay links."""
    archive = f"{through}/.{uuid.uuid4().hex}.tar"
    await sandbox.write(archive, await asyncio.to_thread(_pack, folder))
    unpack = f"mkdir -p {quote(target)} && tar -C {quote(target)} -xof {archive}"
    done = await sandbox.run(
        f"{unpack}; status=$?; rm -f {archive}; exit $status", seconds=STEP_SECONDS, user=user
    )
    if done.exit_code != 0:
        raise Ended(Outcome.SANDBOX_ERROR, f"{target} could not be filled: {done.output[-500:].strip()}")


async def download(
    sandbox: Sandbox,
    source: str,
    folder: Path,
    *,
    most_bytes: int = MOST_BYTES,
    exclude: tuple[str, ...] = (),
    user: str | None = None,
) -> list[str]:
    """Saves a folder's plain files, or one file, in a host folder, and returns their relative names.

    Links and devices are left out, and a missing `source` gives nothing. Beyond `most_bytes`, or 20,000
    entries, it raises `TooLarge`, and what came before stays saved.
    """
    archive, path = f"/tmp/.{uuid.uuid4().hex}.tar", PurePosixPath(source)
    most_bytes = min(most_bytes, MOST_BYTES)
    tar = f"tar -cf - {join(f'--exclude={pattern}' for pattern in exclude)}"
    whole, single = join(["-C", source, "."]), join(["-C", str(path.parent), f"./{path.name}"])
    pack = f"if [ -d {quote(source)} ]; then {tar} {whole}; else {tar} {single}; fi"
    await sandbox.run(f"{pack} | head -c {most_bytes} >{archive}", seconds=STEP_SECONDS, user=user)
    content = await sandbox.read(archive) or b""
    await sandbox.run(f"rm -f {archive}", seconds=STEP_SECONDS, user=user)
    names = await asyncio.to_thread(unpack, content, folder, most_bytes)
    if len(content) >= most_bytes:
        raise TooLarge(f"{source} holds more than {most_bytes:,} bytes")
    return names


def folder_digest(folder: Path) -> str:
    """A hash of the names, contents and links below a host folder, wherever it lies."""
    return digest(
        [
            [ascii(path.relative_to(folder).as_posix()), _fingerprint(path)]
            for path in sorted(folder.rglob("*"))
            if _BYPRODUCTS.isdisjoint(path.relative_to(folder).parts)
        ]
    )


def _fingerprint(path: Path) -> str | None:
    if path.is_symlink():
        return ascii(str(path.readlink()))
    return file_checksum(path) if path.is_file() else None


def _pack(folder: Path) -> bytes:
    def as_root(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        if PurePosixPath(member.name).name in _BYPRODUCTS:
            return None
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        # Modes are normalised, so that a task is the same under any umask and after being zipped.
        member.mode = 0o755 if member.isdir() or member.mode & 0o100 or member.name.endswith(".sh") else 0o644
        return member

    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for entry in sorted(folder.iterdir()):
            archive.add(entry, entry.name, filter=as_root)
    return content.getvalue()


def unpack(content: bytes, folder: Path, most_bytes: int) -> list[str]:
    """Trusts nothing in the archive: only plain files are made, and only below `folder`."""
    names: list[str] = []
    files: dict[str, tarfile.TarInfo] = {}
    room = most_bytes
    # An archive that is empty or cut short gives what it has.
    with suppress(tarfile.TarError), tarfile.open(fileobj=io.BytesIO(content), mode="r:") as archive:
        for count, member in enumerate(archive):
            if count >= _MOST_FILES:
                raise TooLarge(f"there are more than {_MOST_FILES:,} files")
            name = PurePosixPath(member.name.encode(errors="replace").decode())
            original = files.get(member.linkname) if member.islnk() else member
            if not (original and original.isfile() and _is_safe(name)):
                continue
            files[member.name] = original
            room -= max(original.size, 0)
            if room < 0:
                raise TooLarge(f"the files hold more than {most_bytes:,} bytes")
            stream = archive.extractfile(original)
            assert stream is not None
            # A name may clash with an earlier one.
            with suppress(FileExistsError, NotADirectoryError, IsADirectoryError):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                with (folder / name).open("wb") as file:
                    shutil.copyfileobj(stream, file)
                names.append(str(name))
    return names


def _is_safe(name: PurePosixPath) -> bool:
    """Whether the path stays below the folder, and is short enough for any file system."""
    sizes = [len(part.encode()) for part in name.parts]
    fits = 0 < len(sizes) <= 32 and max(sizes) < 256 and sum(sizes) < 800
    return fits and not name.is_absolute() and ".." not in name.parts and "\0" not in str(name)
