"""Reads a corpus's files as text: the slow formats on all cores, and each of those only once."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import orjson
from tqdm import tqdm

from harness_core.cache import cache_folder, cached
from harness_core.corpus.documents.converted import Converted, Unreadable
from harness_core.corpus.documents.formats import READERS_VERSION, SLOW_FORMATS, convert
from harness_core.corpus.source import CorpusSource, refuse_unreadable
from harness_core.digests import digest

Each = TypeVar("Each")

_QUIET_SECONDS = 1.5
_MOST_NAMED = 20
# Fewer bytes than this are converted in less time than it takes to start other processes.
_WORTH_PROCESSES_BYTES = 1_000_000


def read_documents(source: CorpusSource, names: Sequence[str]) -> Iterator[bytes]:
    """The documents in the order of `names`, as UTF-8 with a newline after each line.

    Raises `BadInput` at the end, naming each unreadable file.
    """
    paths, problems, notes = dict(source.files), [], {}
    with _converting_ahead([paths[name] for name in names]) as ahead:
        for name in _progress(names):
            path = paths[name]
            try:
                if path in ahead:
                    _await(ahead[path])
                converted = _convert_file(path)
            except OSError as error:
                problems.append(f"{path}: {error.strerror}")
            except Unreadable as error:
                problems.append(f"{path}: {error}")
            else:
                if converted.note:
                    notes[name] = converted.note
                if not problems:
                    yield _as_lines(converted.text)
    refuse_unreadable(problems)
    if notes:
        cached(_notes_name(source), lambda folder: (folder / "notes.json").write_bytes(orjson.dumps(notes)))


def convert_together(sources: Iterable[CorpusSource]) -> None:
    """Fills the cache on all cores, where each of many corpora has too few files to keep them busy."""
    distinct = {source.digest: source for source in sources}.values()
    paths = {path: None for source in distinct for _, path in source.files} if len(distinct) > 1 else {}
    with _converting_ahead(list(paths)) as ahead:
        # A file that fails is reported when its corpus is read.
        for conversion in _progress(list(ahead.values())):
            conversion.exception()


def _progress(documents: Sequence[Each]) -> Iterable[Each]:
    return tqdm(documents, "Reading", unit=" documents", delay=_QUIET_SECONDS, leave=False, disable=None)


def reading_report(sources: Iterable[CorpusSource]) -> list[str]:
    """Lines that tell the user which files were left out of these corpora, and which were read in part."""
    left_out: dict[str, None] = {}
    by_note: dict[str, dict[str, None]] = {}
    for source in {source.digest: source for source in sources}.values():
        left_out |= dict.fromkeys(source.left_out)
        if (file := cache_folder() / _notes_name(source) / "notes.json").exists():
            for name, note in orjson.loads(file.read_bytes()).items():
                by_note.setdefault(note, {})[name] = None
    lines = [f"{_listed(list(names), _MOST_NAMED)}: {note}" for note, names in by_note.items()]
    if left_out:
        count = f"{len(left_out):,} file{'s' * (len(left_out) > 1)}"
        lines.append(f"Left out of the corpus, as pictures or assets: {count} ({_listed(list(left_out), 3)})")
    return lines


def _listed(names: Sequence[str], most: int) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def _notes_name(source: CorpusSource) -> str:
    return f"notes/{digest([source.digest, READERS_VERSION])}"


def _as_lines(text: str) -> bytes:
    content = text.encode(errors="replace")
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return content if content.endswith(b"\n") else content + b"\n"


def _convert_file(path: Path) -> Converted:
    content, suffix = path.read_bytes(), path.suffix.lower()
    if suffix not in SLOW_FORMATS:
        return convert(content, suffix)

    def fill(folder: Path) -> None:
        for field, value in convert(content, suffix)._asdict().items():
            (folder / field).write_bytes(value.encode(errors="replace"))

    folder = cached(_cache_name(content, suffix), fill)
    return Converted(*((folder / field).read_bytes().decode() for field in Converted._fields))


def _cache_name(content: bytes, suffix: str) -> str:
    return f"converted/{digest([digest(content), suffix, READERS_VERSION])}"


def _fill_cache(path: Path) -> None:
    _convert_file(path)


def _is_waiting(path: Path) -> bool:
    """Whether it is slow to convert, and not yet in the cache."""
    if (suffix := path.suffix.lower()) not in SLOW_FORMATS:
        return False
    try:
        return not (cache_folder() / _cache_name(path.read_bytes(), suffix)).exists()
    except OSError:
        # The error is reported when the file's turn comes.
        return False


@contextmanager
def _converting_ahead(paths: Sequence[Path]) -> Iterator[Mapping[Path, Future[None]]]:
    waiting = list(filter(_is_waiting, paths))
    if len(waiting) < 2 or sum(path.stat().st_size for path in waiting) < _WORTH_PROCESSES_BYTES:
        yield {}
        return
    # Unlike the standard library's pool, loky's does not run the user's script again in each process.
    import loky

    pool = loky.ProcessPoolExecutor(min(len(waiting), loky.cpu_count()))
    try:
        yield {path: pool.submit(_fill_cache, path) for path in waiting}
    finally:
        pool.shutdown(kill_workers=True)


def _await(conversion: Future[None]) -> None:
    try:
        conversion.result()
    except BrokenExecutor:
        raise Unreadable("the reader crashed or ran out of memory, on this file or another") from None
