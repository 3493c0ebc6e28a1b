"""`check_transcription`: a quote must occur in its source, and a value in its quote.

Spacing, table rules and commas are ignored, but a quote may not cut a number. Its lines are found separately.
Parts around `...` must stand in that order, and cannot join one row's label to another row's cells. The check
cannot tell that a value came from the wrong row or column.
"""

import difflib
import heapq
import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate

from harness_core.harnesses.longharness.state import Source
from harness_core.harnesses.longharness.verified.numbers import Printed, Value, members, readings_in, tidy
from harness_core.tools import Refused

# Spacing, which includes a table's rules, and digit grouping.
_LAYOUT = re.compile(r"[\s|,]+")
_NOT_LAYOUT = re.compile(r"[^\s|,]")
_LOOKALIKES = str.maketrans("\u2212\u2013\u2014\u2018\u2019\u201c\u201d", "---''\"\"")
_OMISSION = re.compile(r"\.{3,}|\u2026")
_WORD = re.compile(r"\w+")
_CANDIDATE_LINES = 8
_SHOWN_CHARACTERS = 600
_SHOWN_NUMBERS = 30

Span = tuple[int, int]


def check_transcription(source: Source, quote: str, value: Value | str | None) -> None:
    """Raises `Refused` on a mismatch. Values are read from the source, so respacing cannot invent one."""
    page = _page_of(source)
    lines = [line.strip() for line in quote.split("\n") if _pieces(line)]
    if not lines:
        raise Refused(f"The quote has no text. Copy the words or the row from {source.id}.")
    quoted: set[Printed] = set()
    for line in dict.fromkeys(lines):
        spans = page.find_in_order(_pieces(line))
        if not spans:
            raise Refused(
                f"{source.id} does not contain: {line[:_SHOWN_CHARACTERS]}\n"
                f"Its nearest line is: {page.nearest_line(line)}\n"
                "Copy the text as it stands, each row on a line of its own, or name the source that has it."
            )
        quoted.update(number for span in spans for number in page.numbers_within(*span))
    if isinstance(value, str):
        if _squeezed(value).casefold() not in _squeezed(quote).casefold():
            raise Refused("The value is not in the quote. Give it as printed, or quote more.")
        return
    available = Counter(reading for number in quoted for reading in number.values)
    if lacking := Counter(members(value)) - available:
        missing = next(iter(lacking))
        how = "is in the series more often than in" if missing in available else "is not in"
        numbers = [str(tidy(number.values[0])) for number in sorted(quoted, key=lambda number: number.start)]
        listed = ", ".join(numbers[:_SHOWN_NUMBERS]) + (" and more" if len(numbers) > _SHOWN_NUMBERS else "")
        raise Refused(
            f"The value {missing} {how} the quote, which has {listed or 'no number'}.\n"
            "Give the number as printed, with its sign, and convert it in calculate; or quote more."
        )


class _Page:
    def __init__(self, source: Source) -> None:
        _heading, _, text = source.text.partition("\n")
        self._lines = text.split("\n")
        self._line_starts = [0, *accumulate(len(line) + 1 for line in self._lines)]
        self._squeezed = _squeezed(text)
        # Where each character of `_squeezed` stands in the text.
        self._offsets = [match.start() for match in _NOT_LAYOUT.finditer(text)]
        numbers = readings_in(text, commas_separate=source.document.lower().endswith(".csv"))
        self._numbers = sorted(numbers, key=lambda number: number.start)
        edges = {edge for number in numbers for edge in (number.start, number.end)}
        self._mid_number = {
            inside for number in numbers for inside in range(number.start, number.end)
        } - edges

    def find_in_order(self, pieces: list[str]) -> list[Span]:
        """The places where the pieces occur in this order. Empty if they do not."""
        levels = [list(self._find(pieces[0]))]
        for piece in pieces[1:]:
            levels.append([span for span in self._find(piece) if self._follows(span, levels[-1])])
        return [span for level in levels for span in level] if levels[-1] else []

    def _follows(self, span: Span, earlier: list[Span]) -> bool:
        """Within a table's row, a piece follows only its own row: "Jan... | 2" is not February's 2."""
        start = span[0]
        if not (count := bisect_right(earlier, start, key=lambda each: each[1])):
            return False
        number = bisect_right(self._line_starts, start) - 1
        line, line_start = self._lines[number], self._line_starts[number]
        before = line[: start - line_start]
        is_in_a_row = ("|" in line or _OMISSION.search(before)) and _NOT_LAYOUT.search(before)
        return not is_in_a_row or earlier[count - 1][1] > line_start

    def _find(self, piece: str) -> Iterator[Span]:
        """Each place where the piece occurs without cutting a number: "4,10" is not in "4,100"."""
        wanted, at = _squeezed(piece), -1
        while (at := self._squeezed.find(wanted, at + 1)) >= 0:
            start, end = self._offsets[at], self._offsets[at + len(wanted) - 1] + 1
            if self._mid_number.isdisjoint((start, end)):
                yield start, end
                at += len(wanted) - 1

    def numbers_within(self, start: int, end: int) -> list[Printed]:
        first, last = (
            bisect_left(self._numbers, edge, key=lambda number: number.start) for edge in (start, end)
        )
        return [number for number in self._numbers[first:last] if number.end <= end]

    def nearest_line(self, piece: str) -> str:
        piece = piece[:_SHOWN_CHARACTERS]
        words = _words(piece)
        # A long line is split into overlapping parts, so that the closest part can be shown.
        parts = [
            line[start : start + _SHOWN_CHARACTERS]
            for line in self._lines
            for start in range(0, max(len(line) - _SHOWN_CHARACTERS // 2, 1), _SHOWN_CHARACTERS // 2)
        ]

        def likeness(part: str) -> tuple[int, float]:
            matcher = difflib.SequenceMatcher(None, _squeezed(piece), _squeezed(part), autojunk=False)
            return len(words & _words(part)), matcher.ratio()

        candidates = heapq.nlargest(_CANDIDATE_LINES, parts, key=lambda part: len(words & _words(part)))
        return max(candidates, key=likeness)


_page_of = lru_cache(maxsize=4)(_Page)


def _pieces(line: str) -> list[str]:
    return [piece for piece in _OMISSION.split(line) if _squeezed(piece)]


def _squeezed(text: str) -> str:
    return _LAYOUT.sub("", text).translate(_LOOKALIKES)


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower().replace(",", "")))
