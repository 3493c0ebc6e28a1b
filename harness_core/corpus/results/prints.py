"""Follows one table row through the later documents that print it."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, groupby
from typing import NamedTuple

from harness_core.corpus.retrievers.bm25.index import Bounds, Index
from harness_core.corpus.retrievers.bm25.periods import PER_YEAR, WHOLE_YEAR, periods_in
from harness_core.corpus.retrievers.bm25.postings import Postings
from harness_core.corpus.retrievers.bm25.terms import Dated, number_key

_NUMBER = re.compile(r"(-?[0-9]+(?:\.[0-9]*[1-9])?)0*")
# A fraction of zero, a currency sign, and a footnote's sign as in "1,980 4/".
_NOISE = re.compile(r"\.0+(?![0-9])|\$ ?| [0-9]{1,2}/(?= )")
_MINUS = re.compile("[(\u2013\u2212]")
_LONGEST_ROW = 2000
# How many further documents are searched for a print, beside those that hold a near-copy of the table.
_NEXT_DOCUMENTS = 4
_LETTERS = re.compile(r"[^\W\d_]{2,}")
# A figure with fewer digits recurs by chance.
_TELLING_DIGITS = 3
# How many of a row's figures are looked up, and how many of the passages that hold them are read.
_MOST_LOOKED_UP, _MOST_SEARCHED = 8, 4
# Rows in tables that are no near-copies must share so many figures.
_LEAST_SHARED = 2


@dataclass
class Row:
    passage: int
    # From 0 in the whole text.
    line: int
    text: str

    @property
    def cells(self) -> str:
        return self.text.partition(" | ")[2]

    @property
    def figures(self) -> tuple[str, ...]:
        return figures_of(self.text)

    @property
    def telling(self) -> set[str]:
        return {figure for figure in self.figures if len(figure) >= _TELLING_DIGITS}

    @property
    def label(self) -> list[str]:
        """The beginnings of its words, so that "Sept." is "September"."""
        return [word[:3] for word in _LETTERS.findall(self.text.partition(" | ")[0].casefold())]


class LastPrint(NamedTuple):
    row: Row
    # Whether the table was seen to go on without the row, or no later document exists.
    is_certain: bool


def figures_of(row: str) -> tuple[str, ...]:
    """The numbers after the label, without marks, footnote signs, commas or final zeros of a fraction."""
    return _figures(row[:_LONGEST_ROW].partition(" | ")[2].rstrip())


@lru_cache(maxsize=4096)
def _figures(cells: str) -> tuple[str, ...]:
    """A cell that spans columns is printed in each, so a figure counts once where it follows itself."""
    plain = cells.replace(",", "")
    if "." in plain or "$" in plain or "/" in plain:
        plain = _NOISE.sub("", plain)
    if "(" in plain or not plain.isascii():
        plain = _MINUS.sub("-", plain)
    return tuple(figure for figure, _ in groupby(_NUMBER.findall(plain)))


class Prints:
    def __init__(self, index: Index, postings: Postings) -> None:
        self._index = index
        self._postings = postings
        self.last = lru_cache(maxsize=1 << 14)(self._follow)

    def row(self, passage: int, line: int) -> Row:
        starts = self._index.arrays.line_starts
        text = self._index.decoded(
            starts.item(line), min(starts.item(line + 1), starts.item(line) + _LONGEST_ROW)
        )
        return Row(passage, line, text.rstrip())

    def _follow(self, passage: int, line: int) -> LastPrint | None:
        """`None` where no order of prints is known, or the row has nothing to be known by."""
        index, row = self._index, self.row(passage, line)
        document, period = index.bounds(passage).document, index.arrays.line_periods.item(line)
        if not (index.arrays.document_dates.item(document) and row.figures and (period or row.telling)):
            return None
        while later := self._later_print(row):
            if self._is_another_snapshot(row, later):
                return LastPrint(row, is_certain=False)
            row = later
        document = index.bounds(row.passage).document
        is_newest = index.newest_of_series[index.series[document]] == document
        return LastPrint(
            row, is_newest or any(copy > row.passage for copy in index.reprints(row.passage)[-1:])
        )

    def _is_another_snapshot(self, row: Row, later: Row) -> bool:
        """Holdings "as of June 30" are not revised by those as of July 31, however alike the two tables are.

        Such a table has its date in the title or the header. Its rows have none, or one in the future.
        """
        index = self._index
        own, other = index.bounds(row.passage), index.bounds(later.passage)
        year = index.arrays.line_periods.item(row.line) // PER_YEAR
        if (
            0 < year <= index.arrays.document_dates.item(own.document) // PER_YEAR
            or row.figures == later.figures
        ):
            return False
        return periods_in(index.head(own)) != periods_in(index.head(other))

    def _later_print(self, row: Row) -> Row | None:
        """The latest that is linked to it: by its table and period, or else by its figures."""
        index, heads = self._index, self._index.arrays.heads
        own, period = index.bounds(row.passage), index.arrays.line_periods.item(row.line)
        first = index.first_passages[own.document + 1]
        reach = index.first_passages[min(own.document + 1 + _NEXT_DOCUMENTS, len(index.names))]
        copies = {copy for copy in index.reprints(row.passage) if copy >= first}
        end = max(reach, max(copies, default=0) + 1)
        if period:
            later = self._postings.holding_within(period + Dated.ROW, first, end)
            linked = copies.intersection(later.tolist())
            # A revision can leave two prints of a short table with no row in common.
            if not linked and own.title_end:
                linked.update(later[heads[later] == heads[row.passage]].tolist())
            for passage, bounds in self._latest_first(linked, own.document):
                if found := self._by_period(row, period, passage, bounds):
                    return found
            if not linked and copies and min(copies) < reach and self._has_moved_on(min(copies), period):
                return None
            end = reach
        # A later print may have a garbled label, or stand in a table that was rearranged.
        sought = sorted(row.telling, key=lambda figure: (-len(figure), figure))[:_MOST_LOOKED_UP]
        keys = (number_key(figure.lstrip("-")) for figure in sought)
        held = Counter(
            chain.from_iterable(self._postings.holding_within(key, first, end).tolist() for key in keys)
        )
        alike = {
            passage
            for passage, count in held.most_common(_MOST_SEARCHED)
            if count >= _LEAST_SHARED or passage in copies
        }
        for passage, bounds in self._latest_first(alike, own.document):
            if found := self._by_figures(row, sought, passage, bounds, is_copy=passage in copies):
                return found
        return None

    def _has_moved_on(self, passage: int, period: int) -> bool:
        """Whether it is the start of a table whose rows are all dated, and later than the period."""
        bounds, arrays = self._index.bounds(passage), self._index.arrays
        periods = list(filter(None, arrays.line_periods[bounds.first_line : bounds.last_line + 1].tolist()))
        is_year = period % PER_YEAR == WHOLE_YEAR
        alike = [own for own in periods if (own % PER_YEAR == WHOLE_YEAR) == is_year]
        is_start = bounds.start <= bounds.header_start
        return is_start and len(periods) == arrays.row_counts.item(passage) and min(alike, default=0) > period

    def _latest_first(self, passages: set[int], document: int) -> Iterator[tuple[int, Bounds]]:
        """Those that are tables of the same periodical as the document."""
        series = self._index.series
        for passage in sorted(passages, reverse=True):
            bounds = self._index.bounds(passage)
            if bounds.header_end and series[bounds.document] == series[document]:
                yield passage, bounds

    def _by_period(self, row: Row, period: int, passage: int, bounds: Bounds) -> Row | None:
        """A table in sections has several rows of one period, and then their figures must decide."""
        rows = [
            self.row(passage, line) for line in self._lines_of(period, bounds.first_line, bounds.last_line)
        ]
        if same := next((each for each in rows if each.cells == row.cells), None):
            return same
        telling = row.telling
        best = max(rows, key=lambda each: len(telling.intersection(each.figures)))
        shared = len(telling.intersection(best.figures))
        if shared > len(telling) / 3 or best.figures == row.figures:
            return best
        is_sole = self._is_sole(period, row.passage) and self._is_sole(period, passage)
        return best if is_sole and abs(len(best.figures) - len(row.figures)) <= len(row.figures) / 3 else None

    def _by_figures(
        self, row: Row, sought: list[str], passage: int, bounds: Bounds, *, is_copy: bool
    ) -> Row | None:
        """A row with much the same figures or, in a near-copy, with the same label and some of them."""
        periods, telling = self._index.arrays.line_periods, row.telling
        text = self._index.text[bounds.start : bounds.end].replace(b",", b"")
        places = (text.find(figure.lstrip("-").encode()) for figure in sought)
        lines = Counter(bounds.first_line + text.count(b"\n", 0, place) for place in places if place >= 0)
        for line, _ in lines.most_common(2):
            # December's figures are often the year's too, so a row of another period is never a print.
            if periods[line] and periods[row.line] and periods[line] != periods[row.line]:
                continue
            other = self.row(passage, line)
            shared, has_label = len(telling & other.telling), row.label == other.label
            if is_copy and has_label and shared > len(telling) / 3:
                return other
            is_related = is_copy or has_label or (periods[line] and periods[row.line])
            if is_related and shared >= _LEAST_SHARED and _are_near(telling, other.telling):
                return other
        return None

    def _lines_of(self, period: int, first: int, last: int) -> list[int]:
        periods = self._index.arrays.line_periods[first : last + 1].tolist()
        return [line for line, own in enumerate(periods, first) if own == period]

    def _is_sole(self, period: int, passage: int) -> bool:
        """Whether its whole table, of which the passage may be a piece, has one row of the period."""
        index = self._index
        header_starts, own = index.arrays.passages[:, 4], index.bounds(passage)
        first = last = passage
        while first and header_starts[first - 1] == own.header_start:
            first -= 1
        while last + 1 < len(header_starts) and header_starts[last + 1] == own.header_start:
            last += 1
        return len(self._lines_of(period, index.bounds(first).first_line, index.bounds(last).last_line)) == 1


def _are_near(figures: set[str], others: set[str]) -> bool:
    """Whether most of both rows' figures are equal, or differ no more than a small revision makes them."""
    values = list(map(float, others))
    near = sum(any(math.isclose(own, value, rel_tol=0.01) for value in values) for own in map(float, figures))
    return near > max(len(figures), len(others)) * 2 / 3
