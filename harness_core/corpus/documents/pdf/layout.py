"""Puts the text of one page in reading order, with tables in Markdown.

A PDF holds only pieces of text and their places, in any order. The layouts that the library offers were
tried on company filings, and split or reordered up to a third of the rows, so rows are found here.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby, pairwise

from harness_core.corpus.documents.tables import markdown_table

# Gaps are measured in heights of the text beside them.
_SPACE_GAP = 0.12
_CELL_GAP = 0.75
_PARAGRAPH_GAP = 0.6
_TABLE_GAP = 3.5
# A table goes on across this many lines of one cell, such as "Current assets".
_MOST_LABEL_LINES = 4
_MOST_HEADER_LINES = 6
_PROSE_WORDS = 5
_LEAST_RUN_ON_LINES = 2

_LEADS = re.compile(r"[$€£¥(]+")
_TRAILS = re.compile(r"[%)]+")
_LIST_MARKER = re.compile(r"[^\w\s]|o|\(\w{1,3}\)|\w[.)]")
_FIGURE = re.compile(r"[-+−(\s$€£¥]*[\d.,]*\d[\s)%]*")  # noqa: RUF001
_YEAR = re.compile(r"(?:19|20)\d\d")
_FOOTNOTE_MARK = re.compile(r"\d{1,2}")
_DOT_LEADER = re.compile(r"(?: ?\.){4,}")
_BEFORE_CURRENCY = re.compile(r"(?<=[-\d)%]) +(?=[$€£¥])")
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


def page_text(pieces: list[Piece]) -> str:
    pieces = [part for piece in pieces for part in _amounts_apart(piece)]
    return "\n\n".join(block for column in _columns(pieces) for block in _blocks(column))


def _amounts_apart(piece: Piece) -> Iterator[Piece]:
    """A currency sign at a cell's left edge is often drawn in one piece with the figure before it."""
    parts = [piece.text] if _LETTERS.search(piece.text) else _BEFORE_CURRENCY.split(piece.text)
    if len(parts) == 1:
        yield piece
        return
    left, character_width = piece.left, (piece.right - piece.left) / len(piece.text)
    for part in parts:
        yield Piece(part, left, left + len(part) * character_width, piece.top, piece.height)
        left += (len(part) + 1) * character_width


def _lines(pieces: list[Piece]) -> list[Line]:
    """From top to bottom, each as its cells from left to right."""
    lines: list[Line] = []
    middle = height = 0.0
    for piece in sorted(pieces, key=lambda piece: piece.top + piece.height / 2):
        own_middle = piece.top + piece.height / 2
        if not lines or own_middle - middle > min(max(height, piece.height), 1.6 * piece.height) / 2:
            lines.append([])
            middle, height = own_middle, piece.height
        elif height < piece.height < 2 * height:
            middle, height = own_middle, piece.height
        lines[-1].append(piece)
    return [cells for line in lines if (cells := _cells(line))]


def _cells(line: Line) -> Line:
    cells: Line = []
    for piece in sorted(line, key=lambda piece: piece.left):
        text = (
            _DOT_LEADER.sub("", piece.text).strip()
            if ".." in piece.text or ". ." in piece.text
            else piece.text
        )
        if not text:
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
    if gap > _CELL_GAP:
        is_list_item = is_first and _LIST_MARKER.fullmatch(cell.text) and piece.text.count(" ") > 1
        return " " if is_list_item else None
    # A raised footnote mark must not become the last digit of a figure.
    if piece.height < 0.8 * cell.height and cell.text[-1].isdigit() and _FOOTNOTE_MARK.fullmatch(piece.text):
        return "^"
    if gap > _SPACE_GAP and _FIGURE.fullmatch(cell.text) and _FIGURE.fullmatch(piece.text):
        return None
    return " " if gap > _SPACE_GAP else ""


def _columns(pieces: list[Piece]) -> Iterator[list[Line]]:
    """The page's parts in reading order. Columns of prose are read one after the other."""
    lines = _lines(pieces)
    margin = min((line[0].left for line in lines), default=0)
    starts = Counter(round(cell.left) for line in lines for cell in line if _is_prose(cell))
    for gutter in sorted(start - 2 for start, count in starts.items() if count > 2 and start > margin + 90):
        bands = [(is_crossed, list(band)) for is_crossed, band in groupby(lines, partial(_crosses, gutter))]
        sides = [None if is_crossed else _prose_on_both_sides(band, gutter) for is_crossed, band in bands]
        if any(sides):
            for (_, band), both in zip(bands, sides, strict=True):
                for part in both or [[cell for line in band for cell in line]]:
                    yield from _columns(part)
            return
    yield lines


def _crosses(gutter: float, line: Line) -> bool:
    return any(cell.left < gutter < cell.right for cell in line)


def _is_prose(cell: Piece) -> bool:
    # Chinese and Japanese have no spaces to count.
    return cell.text.count(" ") + 1 >= _PROSE_WORDS or (len(cell.text) > 14 and cell.text[7] > "\u3000")


def _runs_on(cell: Piece, after: Piece) -> bool:
    """Whether a sentence goes on from one line to the next."""
    first = after.text[0]
    return (
        _is_prose(cell) and after.top > cell.top + cell.height / 2 and first.isalpha() and not first.isupper()
    )


def _prose_on_both_sides(lines: list[Line], gutter: float) -> list[list[Piece]] | None:
    """The cells left and right of the gutter, if they are columns of prose and not of a table."""
    cells = [cell for line in lines for cell in line]
    sides = [[cell for cell in cells if (cell.left < gutter) == is_left] for is_left in (True, False)]
    widths = [
        [cell.right - cell.left for cell, after in pairwise(side) if _runs_on(cell, after)] for side in sides
    ]
    if min(map(len, widths)) < _LEAST_RUN_ON_LINES:
        return None
    narrow, wide = sorted(map(max, widths))
    return sides if narrow > 0.75 * wide else None


def _gap(above: Line, below: Line) -> float:
    return (below[0].top - above[0].top - above[0].height) / max(min(above[0].height, below[0].height), 1)


def _blocks(lines: list[Line]) -> Iterator[str]:
    done = 0
    for start, end in _table_ranges(lines):
        yield from _paragraphs(lines[done:start])
        yield _table(lines[start:end])
        done = end
    yield from _paragraphs(lines[done:])


def _table_ranges(lines: list[Line]) -> Iterator[tuple[int, int]]:
    """Runs of lines that have several cells, with the labels and the wrapped cells between them."""
    runs: list[list[int]] = []
    for number, line in enumerate(lines):
        if len(line) > 1:
            if runs and _continues(lines[runs[-1][-1] : number + 1]):
                runs[-1].append(number)
            else:
                runs.append([number])
    done = 0
    for run in runs:
        start, end = run[0], run[-1] + 1
        if len(run) > 1 or len(lines[start]) > 2 or _has_figures(lines[start]):
            # A heading over the figures, such as "Years ended December 31", belongs to the header.
            stub_end = min(lines[number][0].right for number in run)
            figures_start = min(lines[number][1].left for number in run)
            while start > max(done, run[0] - 2) and _gap(lines[start - 1], lines[start]) < 1:
                if lines[start - 1][0].left < max(stub_end, figures_start - 40):
                    break
                start -= 1
            yield start, end
            done = end


def _continues(lines: list[Line]) -> bool:
    """Whether the first line and the last are rows of one table."""
    first, *between, last = lines
    if len(between) > _MOST_LABEL_LINES or any(_gap(*pair) > _TABLE_GAP for pair in pairwise(lines)):
        return False
    # A new header under figures begins a new table.
    if _has_figures(first) and not _has_figures(last) and any(_YEAR.search(cell.text) for cell in last[1:]):
        return _gap(*lines[-2:]) < _PARAGRAPH_GAP and not between
    second_column = max(first[1].left, last[1].left)
    return not any(cell.left < first[0].right and cell.right > second_column for [cell] in between)


def _has_figures(line: Line) -> bool:
    return any(_FIGURE.fullmatch(cell.text) and not _YEAR.fullmatch(cell.text) for cell in line[1:])


def _paragraphs(lines: list[Line]) -> Iterator[str]:
    if lines:
        breaks = ["", *("\n\n" if _gap(*pair) > _PARAGRAPH_GAP else "\n" for pair in pairwise(lines))]
        yield "".join(
            before + "  ".join(cell.text for cell in line) for before, line in zip(breaks, lines, strict=True)
        )


def _table(lines: list[Line]) -> str:
    header_lines = _header_lines(lines)
    extents = _column_extents(lines[header_lines:] or lines, lines[:header_lines])
    header, rows = [""] * len(extents), []
    for number, line in enumerate(lines):
        row = header if number < header_lines else [""] * len(extents)
        for cell in line:
            covered = _covered(extents, cell)
            for column in covered if row is header and covered[0] else covered[:1]:
                row[column] += f" {cell.text}"
        if row is not header:
            rows.append(row)
    return markdown_table(header, rows)


def _header_lines(lines: list[Line]) -> int:
    """How many lines stand above the first figures. A table of words has one."""
    first_figures = next((number for number, line in enumerate(lines) if _has_figures(line)), None)
    if first_figures is None or first_figures > _MOST_HEADER_LINES + _MOST_LABEL_LINES:
        return next(number for number, line in enumerate(lines, 1) if len(line) > 1)
    stub_end = lines[first_figures][0].right
    above = [number for number, line in enumerate(lines[:first_figures], 1) if line[-1].left > stub_end]
    return above[-1] if above else 0


def _column_extents(body: list[Line], header: list[Line]) -> list[list[float]]:
    """Each column's left and right edge. The fullest rows are taken first, since their cells span least."""
    extents: list[list[float]] = []
    for line in sorted(body, key=len, reverse=True):
        touched = [[each for each in extents if each[0] < c.right and c.left < each[1]] for c in line]
        for cell, own in zip(line, touched, strict=True):
            if not own:
                extents.append([cell.left, cell.right])
            elif len(own) == 1 and touched.count(own) == 1:
                own[0][:] = min(own[0][0], cell.left), max(own[0][1], cell.right)
    # A column may be empty but for its heading.
    for cell in header[-1] if header else []:
        if all(max(left - cell.right, cell.left - right) > 2 * cell.height for left, right in extents):
            extents.append([cell.left, cell.right])
    return sorted(extents)


def _covered(extents: list[list[float]], cell: Piece) -> list[int]:
    """The columns that a cell lies over, or else the nearest one."""
    overlaps = [min(right, cell.right) - max(left, cell.left) for left, right in extents]
    return [column for column, overlap in enumerate(overlaps) if overlap > 0] or [
        overlaps.index(max(overlaps))
    ]
