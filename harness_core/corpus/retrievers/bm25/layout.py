"""Cuts a document into passages: a table with its title, or a stretch of prose."""

import re
from collections.abc import Iterator
from mmap import mmap
from typing import NamedTuple

import numpy as np

from harness_core.corpus.documents.formats import PAGE_MARK

PASSAGE_BYTES = 3000
_TABLE_BYTES = 3800
_LONGEST_HEADER = 4000
_LONGEST_TITLE_LINE = 400
_TITLE_LINES = 5
_BLANK_BYTES = 20

_HEAD = re.compile(rb"^(\|.*+\n)\| *:?-[-:| ]*+\n", re.MULTILINE)
_CONTENTS_TITLE = re.compile(rb"table of contents|^\W*contents\W*(?:continued\W*)?$", re.I | re.MULTILINE)
_CONTENTS_HEADER = re.compile(rb"\bpage n(?:umbers?|o)\b", re.IGNORECASE)
_CAPTION = re.compile(rb"#+ |\W{0,3}(?:table|exhibit|schedule|statement)\b", re.IGNORECASE)
_FOOTNOTE = re.compile(rb"\w{1,2}/|\* |[-rpe] |(?:source|note|see |footnote)", re.IGNORECASE)
# What pandas writes for an empty level of a header, with the sign that joins it to another.
_UNNAMED = re.compile(r"Unnamed: [0-9]+(?:_level_[0-9]+)?(?: > )?| > Unnamed: [0-9]+_level_[0-9]+")
_PAGE_MARK = PAGE_MARK.encode()
PAGE_LINE = re.compile(rb"^%s ([0-9]{1,9}) ---$" % _PAGE_MARK, re.MULTILINE)
_WORD = re.compile(rb"[A-Za-z\x80-\xff]{3}")


class Span(NamedTuple):
    """Byte offsets. The title and the header lie before `start` where a passage continues a table."""

    start: int
    end: int
    title_start: int = 0
    title_end: int = 0
    header_start: int = 0
    header_end: int = 0


def passages(text: bytes) -> Iterator[Span]:
    """They cover all of `text`, which ends with a newline, but for blank stretches."""
    done, title, last_stub = 0, (0, 0), b""
    for head, bottom in _tables(text):
        top = head.start()
        start, stub = top, head[1][:40].partition(b" | ")[0].partition(b" > ")[0]
        if own_title := _title(text, done, top):
            title, start = own_title, own_title[0]
        # A wide table goes on in blocks that have no title of their own.
        elif top - done > (PASSAGE_BYTES if stub == last_stub else _BLANK_BYTES):
            title = (0, 0)
        yield from _prose(text, done, start)
        header = top, min(head.end(1), top + _LONGEST_HEADER)
        pieces = -(-(bottom - start) // _TABLE_BYTES)
        for piece in _cut(text, start, bottom, (bottom - start) // pieces + 300, (b"\n", b" ")):
            yield Span(*piece, *title, *header)
        done, last_stub = bottom, stub
    yield from _prose(text, done, len(text))


def plain_passages(text: bytes) -> Iterator[Span]:
    return (Span(*piece) for piece in _cut(text, 0, len(text), PASSAGE_BYTES, (b"\n", b" ")))


def is_contents(text: bytes, span: Span) -> bool:
    """Whether it is part of a table of contents."""
    title, header = text[span.title_start : span.title_end], text[span.header_start : span.header_end]
    return bool(_CONTENTS_TITLE.search(title) or _CONTENTS_HEADER.search(header))


def without_filler(text: str) -> str:
    return _UNNAMED.sub("", text) if "Unnamed: " in text else text


def character_start(text: bytes | mmap, offset: int) -> int:
    """The nearest offset, going back, that is not inside a UTF-8 character."""
    while 0 < offset < len(text) and text[offset] & 0xC0 == 0x80:
        offset -= 1
    return offset


def _tables(text: bytes) -> Iterator[tuple[re.Match[bytes], int]]:
    """Each one's header and rule, and its end. A pattern for all its rows would hold the GIL for long."""
    codes = np.frombuffer(text, np.uint8)
    line_starts = np.append(0, np.flatnonzero(codes == ord("\n")) + 1)
    is_row = codes[line_starts[:-1]] == ord("|")
    runs = line_starts[np.diff(is_row, prepend=False, append=False)].reshape(-1, 2)
    return ((head, end) for start, end in runs.tolist() if (head := _HEAD.search(text, start, end)))


def _prose(text: bytes, start: int, end: int) -> Iterator[Span]:
    for piece in _cut(text, start, end, PASSAGE_BYTES, (b"\n\n", b"\n", b". ", "。".encode(), b" ")):
        if not text[piece[0] : piece[1]].isspace():
            yield Span(*piece)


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


def _title(text: bytes, earliest: int, top: int) -> tuple[int, int] | None:
    """The lines from a caption to the table; without a caption, the short lines just above it."""
    start, end, lines, is_unbroken = None, top, 0, True
    while end > earliest and lines < _TITLE_LINES and top - end < 3 * _LONGEST_TITLE_LINE:
        line_start = text.rfind(b"\n", earliest, end - 1) + 1 or earliest
        line, end = text[line_start:end], line_start
        if len(line) > _LONGEST_TITLE_LINE:
            break
        if line == b"\n" or not _WORD.search(line) or line.startswith(_PAGE_MARK):
            continue
        if _CAPTION.match(line):
            return line_start, top
        lines += 1
        is_unbroken = is_unbroken and lines <= 3 and not _FOOTNOTE.match(line)
        if is_unbroken:
            start = line_start
    return None if start is None else (start, top)
