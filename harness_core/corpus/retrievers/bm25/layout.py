"""Cuts a document into passages: a table with its title, or a stretch of prose."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from mmap import mmap
from typing import NamedTuple

import numpy as np

from harness_core.corpus.documents.pages import PAGE_MARK, page_starts

PASSAGE_BYTES = 3000
_TABLE_BYTES = 3800
_LONGEST_HEADER = 4000
_LONGEST_TITLE_LINE = 400
_TITLE_LINES = 5
_BLANK_BYTES = 20
# A line that begins this share of a document's pages is a running head, and is left out of titles.
_RUNNING_HEAD_SHARE = 0.25
_LEAST_RUNNING_HEADS = 3
_MOST_HEADER_ROWS = 4

_HEAD = re.compile(rb"^(\|.*+\n)\| *:?-[-:| ]*+\n", re.MULTILINE)
_CONTENTS_TITLE = re.compile(rb"table of contents|^\W*contents\W*(?:continued\W*)?$", re.I | re.MULTILINE)
_CONTENTS_HEADER = re.compile(rb"\bpage n(?:umbers?|o)\b", re.IGNORECASE)
_PAGE_NUMBER = re.compile(rb"^.*?[A-Za-z]{4}.*? ([0-9]{1,3})(?:\.0)? \|", re.MULTILINE)
_AMOUNT = re.compile(rb"[0-9],[0-9]{3}|\.[0-9]*[1-9]|[0-9]{5}|[$%]")
_PAGE_TOP = re.compile(rb".*\n\s*(.*\n|)")
_FIGURE_CELL = re.compile(rb"\| [-$(]?[0-9][0-9,.]*\)? (?=\|)")
_CAPTION = re.compile(rb"#+ |\W{0,3}(?:table|exhibit|schedule|statement)\b", re.IGNORECASE)
_FOOTNOTE = re.compile(rb"\w{1,2}/|\* |[-rpe] |(?:source|note|see |footnote)", re.IGNORECASE)
# What pandas writes for an empty level of a header, with the sign that joins it to another.
_UNNAMED = re.compile(r"Unnamed: [0-9]+(?:_level_[0-9]+)?(?: > )?| > Unnamed: [0-9]+_level_[0-9]+")
_PAGE_MARK = PAGE_MARK.encode()
_WORD = re.compile(rb"[A-Za-z\x80-\xff]{3}")


class Span(NamedTuple):
    """A passage's byte offsets. If it continues a table, the title and the header lie before `start`."""

    start: int
    end: int
    title_start: int = 0
    title_end: int = 0
    header_start: int = 0
    header_end: int = 0


class _Table(NamedTuple):
    top: int
    header_end: int
    bottom: int


def passages(text: bytes) -> Iterator[Span]:
    """Cuts `text`, which must end with a newline. Blank stretches are skipped. No passage crosses a page."""
    tables = list(_tables(text))
    tops = [table.top for table in tables]
    title, last_stub, last_bottom = (0, 0), b"", 0
    for done, body, page_end in _pages(text):
        for top, header_end, bottom in tables[bisect_left(tops, done) : bisect_left(tops, page_end)]:
            start, stub = top, text[top : min(header_end, top + 40)].partition(b" | ")[0].partition(b" > ")[0]
            is_like_last = stub == last_stub and _WORD.search(stub)
            if own_title := _page_heading(text, done, body, top) or _title(text, max(done, body), top):
                title, start = own_title, own_title[0]
            # A wide or long table goes on in blocks that have no title of their own.
            elif top - last_bottom - max(body - done, 0) > (PASSAGE_BYTES if is_like_last else _BLANK_BYTES):
                title = (0, 0)
            yield from _prose(text, done, start, body)
            header = top, min(header_end, top + _LONGEST_HEADER)
            pieces = -(-(bottom - start) // _TABLE_BYTES)
            for piece in _cut(text, start, bottom, (bottom - start) // pieces + 300, (b"\n", b" ")):
                yield Span(*piece, *title, *header)
            done, last_stub, last_bottom = bottom, stub, bottom
        yield from _prose(text, done, page_end, body)


def pages_of(text: bytes) -> list[tuple[int, int]]:
    """Each page's offset and its number from 1. Only a document with a mark near its start has pages."""
    pages = page_starts(text) if _PAGE_MARK in text[:PASSAGE_BYTES] else []
    # OfficeQA's parses count from 0.
    return [(start, number + (pages[0][1] == 0)) for start, number in pages]


def plain_passages(text: bytes) -> Iterator[Span]:
    return (Span(*piece) for piece in _cut(text, 0, len(text), PASSAGE_BYTES, (b"\n", b" ")))


def is_contents(text: bytes, span: Span) -> bool:
    """Whether it is part of a table of contents: it says so, or lists subjects by rising page numbers."""
    title, header = text[span.title_start : span.title_end], text[span.header_start : span.header_end]
    if _CONTENTS_TITLE.search(title) or _CONTENTS_HEADER.search(header):
        return True
    if not header or header.count(b"|") > 6 or _WORD.search(header.lower().replace(b"page", b"")):
        return False
    rows = text[max(span.start, span.header_end) : span.end]
    pages = [] if _AMOUNT.search(rows) else list(map(int, _PAGE_NUMBER.findall(rows)))
    rising = sum(first <= second for first, second in pairwise(pages))
    return rising > 0 and rising >= 0.6 * (len(pages) - 1) and len(pages) >= (rows.count(b"\n") - 1) / 2


def without_filler(text: str) -> str:
    """Removes what pandas writes for empty headers."""
    if (first := text.find("Unnamed: ")) < 0:
        return text
    # The pattern is slow, so it runs only over the lines that need it, which are mostly one header.
    start, end = text.rfind("\n", 0, first) + 1, text.find("\n", text.rfind("Unnamed: ")) + 1 or len(text)
    return text[:start] + _UNNAMED.sub("", text[start:end]) + text[end:]


def character_start(text: bytes | mmap, offset: int) -> int:
    """The nearest offset, going back, that is not inside a UTF-8 character."""
    while 0 < offset < len(text) and text[offset] & 0xC0 == 0x80:
        offset -= 1
    return offset


def _pages(text: bytes) -> Iterator[tuple[int, int, int]]:
    """Yields each page's start, the start of its text below the mark and any running head, and its end."""
    starts = [start for start, _ in pages_of(text)]
    yield 0, 0, starts[0] if starts else len(text)
    tops = [
        top for start, end in pairwise([*starts, len(text)]) if (top := _PAGE_TOP.match(text, start, end))
    ]
    uses = Counter(top[1] for top in tops if len(top[1]) < _LONGEST_TITLE_LINE and top[1][:1] != b"|")
    least = max(_RUNNING_HEAD_SHARE * len(tops), _LEAST_RUNNING_HEADS)
    for top in tops:
        is_running_head = uses[top[1]] >= least and (
            _CONTENTS_TITLE.match(top[1]) or not _CAPTION.match(top[1])
        )
        yield top.start(), top.end() if is_running_head else top.start(1), top.endpos


def _tables(text: bytes) -> Iterator[_Table]:
    """A pattern for all of a table's rows would hold the GIL for long, so NumPy finds them."""
    codes = np.frombuffer(text + bytes(8), np.uint8)
    line_starts = np.append(0, np.flatnonzero(codes == ord("\n")) + 1)
    is_row = codes[line_starts[:-1]] == ord("|")
    runs = np.flatnonzero(np.diff(is_row, prepend=False, append=False)).reshape(-1, 2)
    # A row that begins as its table's header does may be the header of a further table, joined on.
    beginnings = np.ndarray(len(text) + 1, np.uint64, codes, strides=1)[line_starts]
    firsts = np.maximum.accumulate(np.bincount(runs[:, 0], runs[:, 0], len(line_starts))).astype(int)
    is_like_header = (beginnings == beginnings[firsts]) | np.roll(
        beginnings == beginnings[(firsts + 1).clip(0, len(is_row))], -1
    )
    alike = line_starts[is_like_header & (np.arange(len(firsts)) > firsts + 2)].tolist()
    for start, end in line_starts[runs].tolist():
        if head := _HEAD.search(text, start, end):
            header = head.span(1)
            for row in alike[bisect_left(alike, head.end()) : bisect_left(alike, end)]:
                if row > header[1] and (header_end := _further_header(text, header, row, end)):
                    yield _Table(*header, row)
                    header = row, header_end
            yield _Table(*header, end)


def _further_header(text: bytes, header: tuple[int, int], row: int, end: int) -> int | None:
    """Where the header that begins at `row` ends, if one does. It has a rule, or repeats the first cell."""
    if ruled := _HEAD.match(text, row, end):
        return ruled.end(1)
    row_end = text.find(b"\n", row) + 1
    stub, _, cells = text[row:row_end].partition(b" | ")
    if not (
        _WORD.search(stub.replace(b"nan", b""))
        and text[header[0] : header[0] + len(stub) + 2] in (stub + b" |", stub + b" >")
        and _WORD.search(cells.replace(b"nan", b"").replace(stub[2:], b""))
        and not _FIGURE_CELL.search(text, row, row_end)
        and _FIGURE_CELL.search(text, header[1], row)
    ):
        return None
    for _ in range(_MOST_HEADER_ROWS - 1):
        onward = text.find(b"\n", row_end, end) + 1
        if not text.startswith((stub, b"| nan |", b"|  |"), row_end, end) or _FIGURE_CELL.search(
            text, row_end, onward
        ):
            break
        row_end = onward
    return row_end


def _prose(text: bytes, start: int, end: int, page_body: int) -> Iterator[Span]:
    """Cuts prose into passages, and skips any that holds only a page's mark and running head."""
    for low, high in _cut(text, start, end, PASSAGE_BYTES, (b"\n\n", b"\n", b". ", "。".encode(), b" ")):
        if text[max(low, page_body) : high].strip():
            yield Span(low, high)


def _cut(
    text: bytes, start: int, end: int, size: int, breaks: tuple[bytes, ...]
) -> Iterator[tuple[int, int]]:
    """Cuts at the best kind of break that leaves a piece mostly full, or else at any line's end."""
    while end - start > size:
        limit = start + size
        tries = [(mark, start if mark == b"\n" else limit - size // 5) for mark in breaks]
        ends = (found + len(mark) for mark, low in tries if (found := text.rfind(mark, low, limit)) > start)
        stop = next(ends, None) or character_start(text, limit)
        yield start, stop
        start = stop
    if start < end:
        yield start, end


def _page_heading(text: bytes, done: int, body: int, top: int) -> tuple[int, int] | None:
    """All that stands above a page's first table, if that is only a few words."""
    return (
        (body, top)
        if done < body and top - body < _LONGEST_TITLE_LINE and _WORD.search(text, body, top)
        else None
    )


def _title(text: bytes, earliest: int, top: int) -> tuple[int, int] | None:
    """A table's title runs from its caption, or else consists of the short lines just above the table."""
    start, end, lines, is_unbroken = None, top, 0, True
    while end > earliest and lines < _TITLE_LINES and top - end < 3 * _LONGEST_TITLE_LINE:
        line_start = text.rfind(b"\n", earliest, end - 1) + 1 or earliest
        line, end = text[line_start:end], line_start
        if len(line) > _LONGEST_TITLE_LINE:
            break
        if line == b"\n" or not _WORD.search(line):
            continue
        if _CAPTION.match(line):
            return line_start, top
        lines += 1
        is_unbroken = is_unbroken and lines <= 3 and not _FOOTNOTE.match(line)
        if is_unbroken:
            start = line_start
    return None if start is None else (start, top)
