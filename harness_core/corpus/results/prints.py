"""Follows a table row through later issues of a periodical, to find where it was last printed.

Each appearance of the row is a print. A table's near-copies (`copies`) are the tables in other documents that
share many of its rows. A table's head is its title and header. A period is the month or year of a row.
"""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple

from harness_core.corpus.results.rows import LONGEST_ROW, PrintedRow, are_near
from harness_core.corpus.retrievers.bm25.index import HEADER_START, Bounds, Index
from harness_core.corpus.retrievers.bm25.periods import PER_YEAR, WHOLE_YEAR, periods_in, series_of_name
from harness_core.corpus.retrievers.bm25.postings import Postings
from harness_core.corpus.retrievers.bm25.terms import Dated, number_key

# How many further issues are searched for a print, beside those that hold a near-copy of the table.
_NEXT_DOCUMENTS = 4
# A running total covers a different stretch of time in each issue, so it has no later print.
_RUNNING_TOTAL = re.compile(r"to.date|\bytd\b|cumulative", re.IGNORECASE)
# How many of a row's figures are looked up, and how many of the passages that hold them are read.
_MOST_LOOKED_UP, _MOST_SEARCHED = 8, 4
# Outside a near-copy, a print must share at least this many figures with the row.
_LEAST_SHARED = 2


class LastPrint(NamedTuple):
    row: PrintedRow
    # Whether a later print was found, or the row is known to have none.
    is_certain: bool


@lru_cache(maxsize=4096)
def _key_of(figure: str) -> int:
    return number_key(figure.lstrip("-"))


class Prints:
    """`last(passage, line)` gives the last print of the row on that line."""

    def __init__(self, index: Index, postings: Postings) -> None:
        self._index = index
        self._postings = postings
        self.last = lru_cache(maxsize=1 << 14)(self._follow)
        # The prints of a row lead to each other, so one search often takes the same step twice.
        self._next = lru_cache(maxsize=4096)(self._next_print)
        self.row = lru_cache(maxsize=4096)(self._read_row)

    @cached_property
    def _issues(self) -> list[list[int]]:
        """For each document, those whose names differ from its name only in the date, itself among them."""
        by_series: dict[tuple[str, ...], list[int]] = {}
        issues = [by_series.setdefault(series_of_name(name), []) for name in self._index.names]
        for document, own in enumerate(issues):
            own.append(document)
        return issues

    def _read_row(self, passage: int, line: int) -> PrintedRow:
        starts = self._index.arrays.line_starts
        text = self._index.decoded(
            starts.item(line), min(starts.item(line + 1), starts.item(line) + LONGEST_ROW)
        )
        return PrintedRow(passage, line, text.rstrip())

    def _follow(self, passage: int, line: int) -> LastPrint | None:
        """Finds a row's last print. Returns `None` if its document has no date or the row has no figures."""
        index, row = self._index, self.row(passage, line)
        if not (index.arrays.document_dates.item(self._document(passage)) and row.figures):
            return None
        while later := self._next(row.passage, row.line):
            if self._is_another_snapshot(row, later):
                return LastPrint(row, is_certain=False)
            row = later
        # If no later print was found, the row is called the last only when that can be shown.
        return LastPrint(row, row.line != line or self._is_surely_last(row))

    def _is_surely_last(self, row: PrintedRow) -> bool:
        """Whether no later document can hold the row, or a later near-copy of its table lacks it."""
        index, document = self._index, self._document(row.passage)
        issues = self._issues[document]
        copies = [copy for copy in index.reprints(row.passage) if copy > row.passage]
        if document == issues[-1]:
            # A name such as report_1991_corrected.md is in no series, but that document may revise this one.
            return not copies and (len(issues) > 1 or document == len(index.names) - 1)
        copies = self._of_series(copies, document)
        if not copies or index.arrays.line_periods.item(row.line):
            return bool(copies)
        return bool(row.telling) and not self._labelled(row, min(copies))

    def _is_another_snapshot(self, row: PrintedRow, later: PrintedRow) -> bool:
        """Whether the two rows describe different dates, so that the later one is not a revision.

        Holdings "as of June 30" are not revised by those as of July 31, however alike the two tables are.
        Such a table has its date in its head. Its rows have no date, or one in the future.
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

    def _next_print(self, passage: int, line: int) -> PrintedRow | None:
        """Finds a later print of the row, by its table and period, or else by its label or its figures."""
        index, heads, row = self._index, self._index.arrays.heads, self.row(passage, line)
        own, period = index.bounds(passage), index.arrays.line_periods.item(line)
        issues = self._issues[own.document]
        after = bisect_right(issues, own.document)
        if not (next_issues := issues[after : after + _NEXT_DOCUMENTS]):
            return None
        # The next issues are the passages from `first` to `reach`. Near-copies may lie further on.
        first, reach = index.first_passages[next_issues[0]], index.first_passages[next_issues[-1] + 1]
        copies = set(
            self._of_series((copy for copy in index.reprints(passage) if copy >= first), own.document)
        )
        end = max(reach, max(copies, default=0) + 1)
        if period:
            later = self._of_series(
                self._postings.holding_within(period + Dated.ROW, first, end), own.document
            )
            linked = copies.intersection(later)
            # A revision can leave two prints of a short table with no row in common.
            if not linked and own.title_end:
                head = heads.item(passage)
                linked.update(each for each in later if heads.item(each) == head)
            for other, bounds in self._latest_first(linked):
                if found := self._by_period(row, period, other, bounds):
                    return found
            if not linked and copies and min(copies) < reach and self._has_moved_on(min(copies), period):
                return None
            end = reach
        elif found := self._by_label(row, copies):
            return found
        # A later print may have a garbled label, or stand in a table that was rearranged.
        return self._search_by_figures(row, copies, first, end)

    def _search_by_figures(
        self, row: PrintedRow, copies: set[int], first: int, end: int
    ) -> PrintedRow | None:
        """Looks for a print in those passages from `first` to `end` that hold most of the row's figures."""
        sought = sorted(sorted(row.telling), key=len, reverse=True)[:_MOST_LOOKED_UP]
        if len(sought) < _LEAST_SHARED and not copies:
            return None
        holders: list[int] = []
        for figure in sought:
            holders += self._postings.holding_within(_key_of(figure), first, end)
        counts = Counter(self._of_series(holders, self._document(row.passage)))
        most_held = counts.most_common(_MOST_SEARCHED)
        alike = {other for other, count in most_held if count >= _LEAST_SHARED or other in copies}
        for other, bounds in self._latest_first(alike):
            if found := self._by_figures(row, sought, other, bounds, is_copy=other in copies):
                return found
        return None

    def _document(self, passage: int) -> int:
        return bisect_right(self._index.first_passages, passage) - 1

    def _of_series(self, passages: Iterable[int], document: int) -> list[int]:
        """Keeps the passages that are in issues of the same periodical as the document."""
        issues = self._issues[document]
        if len(issues) == len(self._issues):
            return list(passages)
        return [passage for passage in passages if self._issues[self._document(passage)] is issues]

    def _has_moved_on(self, passage: int, period: int) -> bool:
        """Whether the passage starts a table whose rows are all dated later than the period."""
        bounds, arrays = self._index.bounds(passage), self._index.arrays
        periods = list(filter(None, arrays.line_periods[bounds.first_line : bounds.last_line + 1].tolist()))
        is_year = period % PER_YEAR == WHOLE_YEAR
        alike = [own for own in periods if (own % PER_YEAR == WHOLE_YEAR) == is_year]
        is_start = bounds.start <= bounds.header_start
        return is_start and len(periods) == arrays.row_counts.item(passage) and min(alike, default=0) > period

    def _latest_first(self, passages: set[int]) -> Iterator[tuple[int, Bounds]]:
        """Yields those of the passages that are tables, the latest first."""
        for passage in sorted(passages, reverse=True):
            if (bounds := self._index.bounds(passage)).header_end:
                yield passage, bounds

    def _by_label(self, row: PrintedRow, copies: set[int]) -> PrintedRow | None:
        """Finds the only row with this label under the same title and header, whatever its figures."""
        index, heads = self._index, self._index.arrays.heads
        head = heads.item(row.passage)
        alike = [copy for copy in copies if heads.item(copy) == head]
        if not alike or _RUNNING_TOTAL.search(row.text) or len(self._labelled(row, row.passage)) != 1:
            return None
        # In a table with dated rows, an undated row such as the total covers other months in each issue.
        own = index.bounds(row.passage)
        if index.arrays.line_periods[own.first_line : own.last_line + 1].any():
            return None
        for copy in sorted(alike, reverse=True):
            if len(lines := self._labelled(row, copy)) == 1 and self._is_only_table(copy):
                return self.row(copy, lines[0])
        return None

    def _labelled(self, row: PrintedRow, passage: int) -> list[int]:
        """The lines of the passage that have the row's label."""
        bounds = self._index.bounds(passage)
        text, start = self._index.text[bounds.start : bounds.end], f"{row.label} | ".encode()
        if start not in text:
            return []
        return [
            line for line, own in enumerate(text.split(b"\n"), bounds.first_line) if own.startswith(start)
        ]

    def _by_period(self, row: PrintedRow, period: int, passage: int, bounds: Bounds) -> PrintedRow | None:
        """Finds the passage's row of this period. If the table has several, their figures decide."""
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
        self, row: PrintedRow, sought: list[str], passage: int, bounds: Bounds, *, is_copy: bool
    ) -> PrintedRow | None:
        """Finds a row with much the same figures. In a near-copy, the label and a third of them suffice."""
        periods, telling = self._index.arrays.line_periods, row.telling
        text = self._index.text[bounds.start : bounds.end].replace(b",", b"")
        lines: Counter[int] = Counter()
        for figure in sought:
            if (place := text.find(figure.lstrip("-").encode())) >= 0:
                lines[bounds.first_line + text.count(b"\n", 0, place)] += 1
        for line, _ in lines.most_common(2):
            # December's figures are often the year's too, so a row of another period is never a print.
            if periods[line] and periods[row.line] and periods[line] != periods[row.line]:
                continue
            other = self.row(passage, line)
            if not (shared := len(telling & other.telling)):
                continue
            has_label = row.label_stems == other.label_stems
            if is_copy and has_label and shared > len(telling) / 3:
                return other
            is_related = is_copy or has_label or (periods[line] and periods[row.line])
            if is_related and shared >= _LEAST_SHARED and are_near(telling, other.telling):
                return other
        return None

    def _lines_of(self, period: int, first: int, last: int) -> list[int]:
        periods = self._index.arrays.line_periods[first : last + 1].tolist()
        return [line for line, own in enumerate(periods, first) if own == period]

    def _is_sole(self, period: int, passage: int) -> bool:
        """Whether one row alone has the period, in all of the document's tables that have this head."""
        index = self._index
        header_starts, own = index.arrays.passages[:, HEADER_START], index.bounds(passage)
        first = last = passage
        while first and header_starts[first - 1] == own.header_start:
            first -= 1
        while last + 1 < len(header_starts) and header_starts[last + 1] == own.header_start:
            last += 1
        lines = self._lines_of(period, index.bounds(first).first_line, index.bounds(last).last_line)
        return len(lines) == 1 and self._is_only_table(passage, period)

    def _is_only_table(self, passage: int, period: int = 0) -> bool:
        """Whether no other table in the document has the same head and, if given, a row of the period."""
        index, document = self._index, self._document(passage)
        first, end = index.first_passages[document : document + 2]
        alike = (index.arrays.heads[first:end] == index.arrays.heads.item(passage)).nonzero()[0] + first
        tables = {
            bounds.header_start
            for bounds in map(index.bounds, alike.tolist())
            if not period or self._lines_of(period, bounds.first_line, bounds.last_line)
        }
        return len(tables) == 1
