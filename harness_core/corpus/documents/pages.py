"""The lines that mark where each page of a converted document begins."""

import re

PAGE_MARK = "--- PAGE"
_MARK = re.compile(rb"--- PAGE ([0-9]{1,9}) ---\n")


def page_line(number: object) -> str:
    return f"{PAGE_MARK} {number} ---"


def page_starts(text: bytes) -> list[tuple[int, int]]:
    """For each page, the byte offset of its mark and its number. A document without pages has none."""
    marks = _MARK.finditer(text)
    return [(at, int(mark[1])) for mark in marks if (at := mark.start()) == 0 or text[at - 1] == ord("\n")]
