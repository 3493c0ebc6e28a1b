"""An index as it lies in its folder: the converted text, and arrays that every process maps into memory."""

import mmap
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Self

import numpy as np
import orjson
from numpy.typing import NDArray

Numbers = NDArray[Any]

TEXT_FILE = "text.bin"
FACTS_FILE = "index.json"


class Passage(NamedTuple):
    """A `layout.Span` within the whole text, then its document and its lines, from 0 in the whole text."""

    start: int
    end: int
    title_start: int
    title_end: int
    header_start: int
    header_end: int
    document: int
    first_line: int
    last_line: int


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
    """For an array that is written piece by piece."""
    with (folder / f"{name}.npy").open("wb") as file:
        header = {"descr": np.dtype(kind).str, "fortran_order": False, "shape": (length,)}
        np.lib.format.write_array_header_1_0(file, header)
        yield file


class Index:
    def __init__(self, folder: Path) -> None:
        facts = orjson.loads((folder / FACTS_FILE).read_bytes())
        self.is_plain: bool = facts["is_plain"]
        self.given_names: tuple[str, ...] = tuple(facts["given_names"])
        self.names: list[str] = facts["names"]
        self.numbers = {name: number for number, name in enumerate(self.names)}
        self.arrays = Arrays.load(folder)
        self.first_lines: list[int] = self.arrays.document_line_starts.tolist()
        with (folder / TEXT_FILE).open("rb") as file:
            self.text = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def passage(self, number: int) -> Passage:
        return Passage(*self.arrays.passages[number].tolist())

    def passage_at(self, offset: int) -> Passage | None:
        number = bisect_right(self.arrays.passages[:, 0], offset) - 1
        return passage if number >= 0 and offset < (passage := self.passage(number)).end else None

    def lead_in(self, passage: Passage, before: int) -> str:
        """The title and the header of the passage's table, as far as they lie before an offset."""
        title = self.decoded(passage.title_start, min(passage.title_end, max(before, passage.title_start)))
        header = (
            self.decoded(passage.header_start, passage.header_end) if passage.header_start < before else ""
        )
        return "\n".join(filter(None, [*title.splitlines(), header.rstrip()]))

    def passage_text(self, number: int) -> str:
        """With the title and the header that a later piece of a table lacks."""
        passage = self.passage(number)
        return f"{self.lead_in(passage, passage.start)}\n{self.decoded(passage.start, passage.end)}".strip(
            "\n"
        )

    def decoded(self, start: int, end: int) -> str:
        """Without the parts of characters that an end cuts through."""
        return self.text[start:end].decode(errors="ignore")

    def document_bytes(self, number: int) -> tuple[int, int]:
        starts = self.arrays.line_starts
        return int(starts[self.first_lines[number]]), int(starts[self.first_lines[number + 1]])
