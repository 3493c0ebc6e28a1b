"""Reads the figures of a table row, and compares two rows by them."""

import math
import re
from functools import lru_cache
from itertools import groupby

LONGEST_ROW = 2000
_NUMBER = re.compile(r"(-?[0-9]+(?:\.[0-9]*[1-9])?)0*")
# Matches a final ".0", a dollar sign, and a footnote mark as in "1,980 4/".
_NOISE = re.compile(r"\.0+(?![0-9])|\$ ?| [0-9]{1,2}/(?= )")
_MINUS = re.compile("[(\u2013\u2212]")
_LETTERS = re.compile(r"[^\W\d_]{2,}")
_MISSING = frozenset({"nan", "na"})
# A figure with fewer digits recurs by chance, so it does not identify its row.
_TELLING_DIGITS = 3


class PrintedRow:
    """One row of a table. Most rows are only compared as text, so figures are read when first needed."""

    __slots__ = ("_telling", "cells", "label", "line", "passage", "text")

    def __init__(self, passage: int, line: int, text: str) -> None:
        self.passage = passage
        # Lines are counted from 0 through the whole corpus.
        self.line = line
        self.text = text
        self.label, _, self.cells = text.partition(" | ")
        self._telling: set[str] | None = None

    @property
    def figures(self) -> tuple[str, ...]:
        return _figures(self.cells)

    @property
    def telling(self) -> set[str]:
        """The figures that are long enough to identify the row."""
        if self._telling is None:
            self._telling = {figure for figure in self.figures if len(figure) >= _TELLING_DIGITS}
        return self._telling

    @property
    def label_stems(self) -> list[str]:
        """The first three letters of each word in its label, so that "Sept." equals "September"."""
        return [word[:3] for word in _LETTERS.findall(self.label.casefold())]


def figures_of(row: str) -> tuple[str, ...]:
    """The numbers after the label, without marks, footnote signs, commas or final zeros of a fraction."""
    return _figures(row[:LONGEST_ROW].partition(" | ")[2].rstrip())


def has_changed(row: str, later: str) -> bool:
    """Whether the figures differ. In rows with equally many cells, a changed word counts too.

    Empty cells are passed over, since a scan often puts them in the wrong column.
    """
    own, other = (text[:LONGEST_ROW].strip("| \r").split("|")[1:] for text in (row, later))
    if own == other or len(own) != len(other):
        return figures_of(row) != figures_of(later)
    return list(filter(None, map(_meaning, own))) != list(filter(None, map(_meaning, other)))


def _meaning(cell: str) -> tuple[str, ...]:
    """A cell's figures and words. Signs for a missing figure, such as "-" and "nan", are left out."""
    return (
        *_figures(f"{cell} "),
        *(word for word in _LETTERS.findall(cell.casefold()) if word not in _MISSING),
    )


@lru_cache(maxsize=4096)
def _figures(cells: str) -> tuple[str, ...]:
    """A cell that spans columns is printed in each, so a figure counts once where it follows itself."""
    plain = cells.replace(",", "")
    if "." in plain or "$" in plain or "/" in plain:
        plain = _NOISE.sub("", plain)
    if "(" in plain or not plain.isascii():
        plain = _MINUS.sub("-", plain)
    return tuple([figure for figure, _ in groupby(_NUMBER.findall(plain))])


def are_near(figures: set[str], others: set[str]) -> bool:
    """Whether most of both rows' figures are equal, or differ no more than a small revision makes them."""
    values = list(map(float, others))
    near = len(figures & others) + sum(
        any(math.isclose(own, value, rel_tol=0.01) for value in values)
        for own in map(float, figures - others)
    )
    return near > max(len(figures), len(others)) * 2 / 3
