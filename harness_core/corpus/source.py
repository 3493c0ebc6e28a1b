"""The files that make up a corpus."""

import re
import stat
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Self

from harness_core.cache import cache_folder, cached
from harness_core.digests import digest, file_checksum
from harness_core.errors import BadInput

LARGEST_DOCUMENT_BYTES = 200_000_000
# Matches the files that file managers and Office leave beside documents.
_LITTER = re.compile(
    r"\.|~\$|(?:__macosx|__pycache__|(?:eh)?thumbs\.db|desktop\.ini|icon\r|\$recycle\.bin|~\w+\.tmp)\Z",
    re.IGNORECASE,
)
_WITHOUT_TEXT = re.compile(
    r"\.(?:a?png|jpe?g|jfif|gif|bmp|tiff?|webp|avif|heic|svg|ico|emf|wmf|mp[34]|m4[av]|wav|mov|avi|webm"
    r"|woff2?|[ot]tf|eot)\Z",
    re.IGNORECASE,
)
# Where browsers, in several languages, put the scripts and styles of a page that they save.
_PAGE_ASSETS = re.compile(r"(.+)[-_.](?:files|dateien|fichiers|archivos|arquivos|bestanden|file|pliki)", re.I)
# A store of results holds the answers, and changes with every run.
_MARKS_OF_A_STORE = ("format", ".drafts")
# Hashing less than this is as quick as looking up an earlier result.
_WORTH_REMEMBERING_BYTES = 20_000_000
# An edit within one tick of a coarse file system clock leaves the times unchanged.
_CLOCK_TICK_SECONDS = 2


@dataclass(frozen=True)
class CorpusSource:
    """The documents of a task, for `Item.corpus`.

    Make one with `CorpusSource.of_folder`, `of_files` or `of_texts`. Items with the same documents share one
    index.
    """

    # Each document's name and file, in the order in which a prompt shows them.
    files: tuple[tuple[str, Path], ...]
    # The names of the pictures and the like that lay beside the documents.
    left_out: tuple[str, ...] = field(default=(), compare=False)
    # The folder that it was read from, and what in that folder was excluded.
    origin: tuple[str, ...] = field(default=(), compare=False)

    @classmethod
    def of_files(cls, files: Mapping[str, Path]) -> Self:
        """Files from any folders, each under the name that the model will see."""
        for name, path in files.items():
            parts = PurePosixPath(name).parts
            if not parts or parts[0] == "/" or ".." in parts or _is_garbled(name):
                raise BadInput(f"{name!r} cannot be the name of a document. Rename {str(path)!a}.")
        return cls(tuple((name, path.absolute()) for name, path in files.items()))

    @classmethod
    def of_texts(cls, texts: Mapping[str, str]) -> Self:
        """Documents that a program made, by file name. They are written to the cache."""

        def write(folder: Path) -> None:
            for name, path in cls.of_files({name: folder / name for name in texts}).files:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(texts[name], encoding="utf-8")

        folder = cached(f"texts/{digest(dict(texts))}", write)
        return cls.of_files({name: folder / name for name in texts})

    @classmethod
    def of_folder(cls, folder: Path, exclude: Sequence[Path] = ()) -> Self:
        """Every file at any depth, named by its path in the folder. `exclude` names files and folders."""
        if not folder.is_dir():
            raise BadInput(f"The corpus {folder} is not a folder. Name the folder that holds the documents.")
        paths = list(_walk(folder, {_inode(path) for path in (folder, cache_folder(), *exclude)} - {None}))
        files = {path.relative_to(folder).as_posix(): path for path in paths}
        pages = {name.rpartition(".")[0] for name in files if name.lower().endswith((".htm", ".html"))}
        documents = {name: path for name, path in files.items() if not _is_asset(name, pages)}
        if not documents:
            pictures = ", only pictures and the like. Run OCR on those that hold text" if files else ""
            raise BadInput(f"The corpus folder {folder} holds no documents{pictures}.")
        places = [path.resolve() for path in (folder, *exclude)]
        return replace(
            cls.of_files(documents),
            left_out=tuple(name for name in files if name not in documents),
            origin=tuple(str(path) for path in places if path.is_relative_to(places[0])),
        )

    @cached_property
    def place(self) -> str:
        """A digest of where the documents lie, which an edit does not change."""
        return digest(ascii(self.origin or self.files))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.files)

    @cached_property
    def digest(self) -> str:
        """A hash of the names, their order and the content. Unchanged files are not read again."""
        states = self.states()

        def of_content() -> str:
            checksums, problems = [], []
            for name, path in self.files:
                try:
                    checksums.append([name, file_checksum(path)])
                except OSError as error:
                    problems.append(f"{path}: {error.strerror}")
            refuse_unreadable(problems)
            return digest(checksums)

        size = sum(state[0] for state in states)
        last_change = max((state[-1] for state in states), default=0) / 1e9
        if size < _WORTH_REMEMBERING_BYTES or time.time() - last_change < _CLOCK_TICK_SECONDS:
            return of_content()
        key = digest([self.names, states])
        folder = cached(f"checksums/{key}", lambda folder: (folder / "digest").write_text(of_content()))
        return (folder / "digest").read_text()

    def states(self) -> list[tuple[int, ...]]:
        """For each file, what any edit changes: its size, its inode and its times."""
        states: list[tuple[int, ...]] = []
        problems = []
        for _, path in self.files:
            try:
                found = path.stat()
            except OSError as error:
                problems.append(f"{path}: {error.strerror}")
                continue
            if not stat.S_ISREG(found.st_mode):
                problems.append(f"{path}: it is not an ordinary file")
            elif found.st_size > LARGEST_DOCUMENT_BYTES:
                problems.append(
                    f"{path}: it is over the limit of {LARGEST_DOCUMENT_BYTES // 10**6} MB. Split it"
                )
            states.append((found.st_size, found.st_ino, found.st_mtime_ns, found.st_ctime_ns))
        refuse_unreadable(problems)
        return states


def refuse_unreadable(problems: Sequence[str]) -> None:
    if problems:
        listed = "".join(f"\n  {problem}" for problem in problems)
        raise BadInput(f"These documents cannot be read. Fix them, or take them out of the corpus:{listed}")


def _is_asset(name: str, pages: set[str]) -> bool:
    """Whether it is a picture, a sound or a font, or is part of one of the saved `pages`."""
    if _WITHOUT_TEXT.search(name):
        return True
    folders = PurePosixPath(name).parents if pages else ()
    is_of_a_page = any((page := _PAGE_ASSETS.fullmatch(str(each))) and page[1] in pages for each in folders)
    # A workbook that Excel saved as a page keeps its sheets in that folder.
    return is_of_a_page and not re.search(r"(?i)/(?:sheet\d+\.html?|[^/]*\.(?:pdf|docx|xlsx|pptx))\Z", name)


def _is_garbled(name: str) -> bool:
    """Whether it holds a control character, or bytes that are not UTF-8."""
    return any(character < " " or "\ud800" <= character <= "\udfff" for character in name)


def _inode(path: Path) -> tuple[int, int] | None:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_dev, found.st_ino


def _walk(folder: Path, left_out: set[tuple[int, int] | None]) -> Iterator[Path]:
    """Follows links, but not into a folder that it is already in."""
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        raise BadInput(f"The corpus folder {folder} cannot be read: {error.strerror}.") from None
    for path in paths:
        if _LITTER.match(path.name) or (inode := _inode(path)) in left_out:
            continue
        if not path.is_dir():
            yield path
        elif not all((path / mark).exists() for mark in _MARKS_OF_A_STORE):
            yield from _walk(path, left_out | {inode})
