"""Joins a page's pieces of text into lines of cells."""

import re
from dataclasses import dataclass

from harness_core.corpus.documents.tables import without_dot_leaders

# Gaps are measured in heights of the text beside them.
CELL_GAP = 0.75
PARAGRAPH_GAP = 0.6
LINE_GAP = 0.35
_SPACE_GAP = 0.12
_OVERLAP = 0.4
# This is more than a half, so that a cell that is centred beside two lines joins the first.
_SAME_LINE = 0.6

_LEADS = re.compile(r"[$€£¥(]+")
_TRAILS = re.compile(r"[%)]+")
_LIST_MARKER = re.compile(r"[^\w\s]|o|\(\w{1,3}\)|\w[.)]")
FIGURE = re.compile(r"[-+−(\s$€£¥]*[\d.,]*\d[\s)%]*")  # noqa: RUF001
_FOOTNOTE_MARK = re.compile(r"\d{1,2}")
_LETTERS = re.compile(r"[^\W\d]{2}")


@dataclass(slots=True)
class Piece:
    """Text on one line. Places are in points from the page's top left corner."""

    text: str
    left: float
    right: float
    top: float
    height: float


Line = list[Piece]


def lines_of(pieces: list[Piece]) -> list[Line]:
    """Groups the pieces into lines from top to bottom, each with its cells from left to right."""
    lines: list[Line] = []
    middle = height = 0.0
    for piece in sorted(pieces, key=lambda piece: piece.top + piece.height / 2):
        own_middle = piece.top + piece.height / 2
        reach = min(max(height, piece.height), 1.6 * piece.height) * _SAME_LINE
        if not lines or own_middle - middle > reach or _is_under_another(piece, lines[-1]):
            lines.append([])
            middle, height = own_middle, piece.height
        elif height < piece.height < 2 * height:
            middle, height = own_middle, piece.height
        lines[-1].append(piece)
    return [cells for line in lines if (cells := _cells(line))]


def _is_under_another(piece: Piece, line: Line) -> bool:
    """Text in a neighbouring column can bridge two rows, which must stay apart all the same."""
    lowest_top = piece.top - piece.height / 2
    return line[0].top < lowest_top and any(
        each.top < lowest_top and min(each.right, piece.right) - max(each.left, piece.left) > 1
        for each in line
    )


def _cells(line: Line) -> Line:
    cells: Line = []
    for piece in sorted(line, key=lambda piece: piece.left):
        if not (text := without_dot_leaders(piece.text).strip()):
            continue
        if cells and (joint := _joint(cells[-1], piece, is_first=len(cells) == 1)) is not None:
            last = cells[-1]
            last.text += joint + text
            last.right = max(last.right, piece.right)
            if piece.height > last.height:
                last.top, last.height = piece.top, piece.height
        else:
            cells.append(Piece(text, piece.left, piece.right, piece.top, piece.height))
    return cells


def _joint(cell: Piece, piece: Piece, *, is_first: bool) -> str | None:
    """What stands between a cell and the next piece of it, or None if that piece begins another cell."""
    gap = (piece.left - cell.right) / max(cell.height, piece.height, 1)
    if _LEADS.fullmatch(cell.text) or (_TRAILS.fullmatch(piece.text) and cell.text[-1] in "0123456789)"):
        return ""
    if _LEADS.match(piece.text) and piece.text[0] != "(" and not _LETTERS.search(cell.text + piece.text):
        return None
    if gap > CELL_GAP:
        is_list_item = is_first and _LIST_MARKER.fullmatch(cell.text) and piece.text.count(" ") > 1
        return " " if is_list_item else None
    # A raised footnote mark must not become the last digit of a figure.
    if piece.height < 0.8 * cell.height and cell.text[-1].isdigit() and _FOOTNOTE_MARK.fullmatch(piece.text):
        return "^"
    # Pieces that overlap cannot be parts of one word.
    is_apart = gap > _SPACE_GAP or gap < -_OVERLAP
    if is_apart and FIGURE.fullmatch(cell.text) and FIGURE.fullmatch(piece.text):
        return None
    return " " if is_apart else ""


def gap_between(above: Line, below: Line) -> float:
    return (below[0].top - above[0].top - above[0].height) / max(min(above[0].height, below[0].height), 1)
