"""The passages of a corpus, as a retriever sees them."""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

if TYPE_CHECKING:
    from harness_core.corpus.retrievers.bm25.index import Index

_OPEN_CORPORA = 16


@dataclass(frozen=True)
class Passage:
    """What a search finds: a table with its title, a piece of a long table, or some prose from one page.

    It covers `start_line` to `end_line` of `document`.
    """

    # Its position in `Passages`.
    number: int
    # The name of its document.
    document: str
    # Its first line, counted from 1.
    start_line: int
    # Its last line, inclusive.
    end_line: int
    # Where it starts within its first line, in bytes. Only a very long line holds several passages.
    offset: int
    _index: Index = field(repr=False, compare=False)

    @property
    def text(self) -> str:
        """Its text. A later piece of a table comes with the table's title and header."""
        return self._index.passage_text(self.number)

    @property
    def pages(self) -> list[int]:
        """The pages that it lies on, from 1. Empty if the document has no pages."""
        return self._index.pages(self.number)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopened, (self._index.folder, self.number)


class Passages(Sequence[Passage]):
    """All the passages of a corpus in a fixed order, as a retriever gets them. Index it or iterate over it.

    `prepared` holds what `Retriever.prepare` returned. Nothing in it changes, so threads can share it.
    """

    def __init__(self, folder: Path, prepared: Any = None) -> None:
        # These load NumPy and SciPy, which planning a sweep does not need.
        from harness_core.corpus.results.prints import Prints
        from harness_core.corpus.retrievers.bm25.index import Index
        from harness_core.corpus.retrievers.bm25.postings import Postings
        from harness_core.corpus.retrievers.bm25.query import QueryParser
        from harness_core.corpus.retrievers.bm25.ranking import Ranker

        # What the retriever's `prepare` returned.
        self.prepared = prepared
        self.text_index = Index(folder)
        self.parser = QueryParser(self.text_index)
        postings = Postings(self.text_index.arrays)
        self.ranker = Ranker(self.text_index, postings)
        self.prints = Prints(self.text_index, postings)

    @staticmethod
    @lru_cache(maxsize=_OPEN_CORPORA)
    def open(folder: Path, prepared: Path | None = None) -> Passages:
        return Passages(folder, pickle.loads(prepared.read_bytes()) if prepared else None)

    def at(self, document: str, line: int) -> Passage:
        """The passage that holds a line, counted from 1. Use it to turn your own chunks into hits."""
        return self[self.text_index.passage_of_line(document, line)]

    def __len__(self) -> int:
        return len(self.text_index.arrays.passages)

    @overload
    def __getitem__(self, number: int) -> Passage: ...
    @overload
    def __getitem__(self, number: slice) -> list[Passage]: ...
    def __getitem__(self, number: int | slice) -> Passage | list[Passage]:
        if isinstance(number, slice):
            return [self[each] for each in range(len(self))[number]]
        index, number = self.text_index, range(len(self))[number]
        bounds = index.bounds(number)
        before = index.first_lines[bounds.document] - 1
        lines = bounds.first_line - before, bounds.last_line - before
        offset = bounds.start - index.arrays.line_starts.item(bounds.first_line)
        return Passage(number, index.names[bounds.document], *lines, offset, index)


def _reopened(folder: Path, number: int) -> Passage:
    return Passages.open(folder)[number]
