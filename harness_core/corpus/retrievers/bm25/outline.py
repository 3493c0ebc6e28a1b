"""Joins documents into one text, notes where their lines and passages begin, and hands it on in batches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import BinaryIO

import numpy as np

from harness_core.corpus.retrievers.bm25.index import Numbers
from harness_core.corpus.retrievers.bm25.layout import Span, pages_of
from harness_core.errors import BadInput

_BATCH_BYTES = 4 << 20


@dataclass(frozen=True)
class Batch:
    """A run of whole passages. Offsets are local, and `first_line` and `first_passage` place it."""

    text: bytes
    # The last entry is the text's length.
    line_starts: Numbers
    # A `Span` for each passage.
    spans: Numbers
    first_line: int
    first_passage: int


@dataclass
class Outline:
    file: BinaryIO
    cut: Callable[[bytes], Iterator[Span]]
    # These three hold offsets in the whole text. The last two have one array for each group of documents.
    document_starts: list[int] = field(default_factory=lambda: [0])
    line_starts: list[Numbers] = field(default_factory=list)
    spans: list[Numbers] = field(default_factory=list)
    # Each page's offset in the whole text, and its number.
    pages: list[tuple[int, int]] = field(default_factory=list)
    lines: int = 0
    passages: int = 0

    @property
    def size(self) -> int:
        return self.document_starts[-1]

    def passage_documents(self) -> Numbers:
        starts = np.concatenate([spans[:, 0] for spans in self.spans])
        return np.searchsorted(self.document_starts, starts, "right") - 1

    def batches(self, texts: Iterator[bytes]) -> Iterator[Batch]:
        waiting, size = [], 0
        for text in texts:
            waiting.append(text)
            size += len(text)
            if size >= _BATCH_BYTES:
                yield from self._add(waiting)
                waiting, size = [], 0
        if waiting:
            yield from self._add(waiting)
        if not self.passages:
            raise BadInput("The corpus holds no text: all its documents are empty.")

    def _add(self, texts: list[bytes]) -> Iterator[Batch]:
        base, pieces = self.size, []
        for text in texts:
            own = np.fromiter(chain.from_iterable(self.cut(text)), np.int64).reshape(-1, len(Span._fields))
            pieces.append(_shifted(own, self.size - base))
            self.pages += [(self.size + start, number) for start, number in pages_of(text)]
            self.document_starts.append(self.size + len(text))
        text, spans = b"".join(texts), np.concatenate(pieces)
        self.file.write(text)
        line_starts = np.append(0, np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))[:-1] + 1)

        for low, high in pairwise(_batch_bounds(spans)):
            start, end = spans[low, 0], spans[high - 1, 1]
            next_line, end_line = line_starts.searchsorted([start + 1, end])
            own_lines = np.concatenate([[start], line_starts[next_line:end_line], [end]]) - start
            first_line = self.lines + int(next_line) - 1
            yield Batch(
                text[start:end], own_lines, _shifted(spans[low:high], -start), first_line, self.passages + low
            )

        self.line_starts.append(line_starts + base)
        self.spans.append(_shifted(spans, base))
        self.lines += len(line_starts)
        self.passages += len(spans)


def _batch_bounds(spans: Numbers) -> list[int]:
    """Splits a very long document, but never between a passage and the title or the header that it counts."""
    reach = np.where(spans[:, 1::2] > 0, spans[:, ::2], spans[:, :1]).min(axis=1)
    possible = np.flatnonzero(np.minimum.accumulate(reach[::-1])[::-1] == spans[:, 0])
    _, firsts = np.unique(spans[possible, 0] // (2 * _BATCH_BYTES), return_index=True)
    return [*possible[firsts].tolist(), len(spans)]


def _shifted(spans: Numbers, offset: int) -> Numbers:
    """An absent title or header stays (0, 0)."""
    shifted: Numbers = spans + offset * (spans[:, 1::2] > 0).repeat(2, axis=1)
    return shifted
