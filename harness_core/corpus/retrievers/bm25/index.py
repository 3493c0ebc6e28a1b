"""Reads an index from its folder: the converted text, and arrays that each process maps into memory."""

import mmap
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Self

import numpy as np
import orjson
from numpy.typing import NDArray

from harness_core.corpus.retrievers.bm25.periods import period_name

Numbers = NDArray[Any]

TEXT_FILE = "text.bin"
FACTS_FILE = "index.json"
_MOST_NAMES = 0.8


class Bounds(NamedTuple):
    """Where a passage lies. Byte offsets and lines count from 0 through the whole corpus."""

    start: int
    end: int
    title_start: int
    title_end: int
    header_start: int
    header_end: int
    document: int
    first_line: int
    last_line: int


# These columns are the same in an array of `Bounds` and in one of `layout.Span`.
HEADER_START, HEADER_END = map(Bounds._fields.index, ("header_start", "header_end"))


@dataclass(frozen=True)
class Arrays:
    """Documents are in order of date. Each `*_starts` has one more entry than there are things."""

    document_dates: Numbers
    document_line_starts: Numbers
    document_passage_starts: Numbers
    line_starts: Numbers
    # The period that a table row is about, or 0.
    line_periods: Numbers
    passages: Numbers
    # For each passage: how many table rows with figures it has, and a hash of its title and header.
    row_counts: Numbers
    heads: Numbers
    # A row for each page: its offset and its number.
    pages: Numbers
    # The sorted terms, and the score matrix in bm25s's form, with a column for each.
    keys: Numbers
    posting_starts: Numbers
    posting_passages: Numbers
    posting_scores: Numbers
    reprint_starts: Numbers
    reprints: Numbers

    @classmethod
    def load(cls, folder: Path) -> Self:
        # A plain view is several times quicker to slice than a `memmap`.
        return cls(
            *(np.asarray(np.load(folder / f"{field.name}.npy", mmap_mode="r")) for field in fields(cls))
        )


def save_arrays(folder: Path, **arrays: Numbers) -> None:
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)


@contextmanager
def array_file(folder: Path, name: str, kind: type, length: int) -> Iterator[BinaryIO]:
    """Opens a .npy file for an array that is written piece by piece."""
    with (folder / f"{name}.npy").open("wb") as file:
        header = {"descr": np.dtype(kind).str, "fortran_order": False, "shape": (length,)}
        np.lib.format.write_array_header_1_0(file, header)
        yield file


class Index:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        facts = orjson.loads((folder / FACTS_FILE).read_bytes())
        self.is_plain: bool = facts["is_plain"]
        self.given_names: tuple[str, ...] = tuple(facts["given_names"])
        self.names: list[str] = facts["names"]
        self.numbers = {name: number for number, name in enumerate(self.names)}
        self.arrays = Arrays.load(folder)
        self.first_lines: list[int] = self.arrays.document_line_starts.tolist()
        self.first_passages: list[int] = self.arrays.document_passage_starts.tolist()
        # One search asks for the same few passages many times.
        self.bounds = lru_cache(maxsize=4096)(self._read_bounds)
        with (folder / TEXT_FILE).open("rb") as file:
            self.text = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    @cached_property
    def summary(self) -> str:
        names, dates = self.names, self.arrays.document_dates
        if len(names) == 1:
            return f"There is one document, {names[0]}."
        named = f"such as {names[0]} and {names[-1]}" if len(names) > 2 else " and ".join(names)
        # Numbers that only look like years, as in scan_1875.pdf, are not in most names of a corpus.
        first, last = (period_name(int(dates[place])) for place in ((dates > 0).argmax(), -1))
        is_dated = (dates > 0).mean() > _MOST_NAMES and first != last
        dated = f" Their names date them from {first} to {last}." if is_dated else ""
        return f"There are {len(names):,} documents, {named}.{dated}"

    def _read_bounds(self, number: int) -> Bounds:
        return Bounds._make(self.arrays.passages[number].tolist())

    def reprints(self, passage: int) -> list[int]:
        """The near-copies of a table, oldest first."""
        starts = self.arrays.reprint_starts
        reprints: list[int] = self.arrays.reprints[starts.item(passage) : starts.item(passage + 1)].tolist()
        return reprints

    def head(self, passage: Bounds) -> str:
        """A table's title and header."""
        return self.decoded(passage.title_start, passage.title_end) + self.decoded(
            passage.header_start, passage.header_end
        )

    def passage_at(self, offset: int) -> Bounds | None:
        number = bisect_right(self.arrays.passages[:, 0], offset) - 1
        return passage if number >= 0 and offset < (passage := self.bounds(number)).end else None

    def passage_of_line(self, name: str, line: int) -> int:
        """A blank line between passages belongs to the next, or at the document's end to the last."""
        document = self.numbers[name]
        low, high = self.first_passages[document : document + 2]
        own_line = self.first_lines[document] + line - 1
        if low == high or not self.first_lines[document] <= own_line < self.first_lines[document + 1]:
            raise IndexError(f"{name} has no passage at line {line}")
        return bisect_left(self.arrays.passages[:, -1], own_line, low, high - 1)

    def pages(self, number: int) -> list[int]:
        passage, starts = self.bounds(number), self.arrays.pages[:, 0]
        first = max(
            bisect_right(starts, passage.start) - 1,
            bisect_left(starts, self.document_bytes(passage.document)[0]),
        )
        pages: list[int] = self.arrays.pages[first : bisect_left(starts, passage.end), 1].tolist()
        return pages

    def lead_in(self, passage: Bounds, before: int) -> str:
        """The title and the header of the passage's table, as far as they lie before an offset."""
        title = self.decoded(passage.title_start, min(passage.title_end, max(before, passage.title_start)))
        header = (
            self.decoded(passage.header_start, passage.header_end) if passage.header_start < before else ""
        )
        return "\n".join(filter(None, [*title.splitlines(), header.rstrip()]))

    def passage_text(self, number: int) -> str:
        """A passage's text. A later piece of a table gets the table's title and header."""
        passage = self.bounds(number)
        return f"{self.lead_in(passage, passage.start)}\n{self.decoded(passage.start, passage.end)}".strip(
            "\n"
        )

    def decoded(self, start: int, end: int) -> str:
        """The text between two byte offsets, without any incomplete character at either end."""
        return self.text[start:end].decode(errors="ignore")

    def document_bytes(self, number: int) -> tuple[int, int]:
        starts = self.arrays.line_starts
        return int(starts[self.first_lines[number]]), int(starts[self.first_lines[number + 1]])
