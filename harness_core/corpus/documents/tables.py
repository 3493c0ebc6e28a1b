"""Writes a table in the one Markdown form that search and read understand."""

import re
from collections.abc import Iterable, Sequence
from itertools import zip_longest

_MOST_TITLE_LINES = 10
_DOT_LEADER = re.compile(r"(?: ?\.){4,}")
_FIGURE = re.compile(r"(?!(?:19|20)\d\d$)\W*\d[\d\W]*")


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(map(_markdown_row, [header, ["---"] * len(header), *rows]))


def _markdown_row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"


def without_dot_leaders(text: str) -> str:
    """Removes the runs of dots that lead from a label to its figures."""
    return _DOT_LEADER.sub("", text) if ".." in text or ". ." in text else text


def titled_table(given: Iterable[Sequence[str]]) -> str:
    """The first row that is mostly filled is the header, and any rows above it are titles."""
    rows = [cells for row in given if any(cells := [cell.strip() for cell in row])]
    if not rows:
        return ""
    filled = [sum(map(bool, row)) for row in rows[:_MOST_TITLE_LINES]]
    # Over a column of labels, a header may have no cell.
    top = next(n for n, count in enumerate(filled) if 2 * (count + (not rows[n][0])) > max(filled))
    titles = [" ".join(filter(None, row)) for row in rows[:top]]
    header, *body = rows[top:]
    if len(body) > 1 and _is_second_level(body[0], header):
        header = [" > ".join(filter(None, levels)) for levels in zip_longest(header, body.pop(0))]
    header += [""] * (max(map(len, body), default=0) - len(header))
    return "\n\n".join([*titles, markdown_table(header, body)])


def _is_second_level(row: Sequence[str], header: Sequence[str]) -> bool:
    """Whether it names columns that the header leaves empty, as it does beside a merged cell."""
    fills_a_gap = any(cell and not above for cell, above in zip_longest(row[1:], header[1:]))
    return fills_a_gap and not any(_FIGURE.fullmatch(cell) for cell in row)
