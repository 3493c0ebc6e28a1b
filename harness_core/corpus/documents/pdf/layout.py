"""Puts the text of one page in reading order, with tables in Markdown.

A PDF holds only pieces of text and their places, in any order. The layouts that the library offers were
tried on company filings, and split or reordered up to a third of the rows, so rows are found here.
"""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import groupby, pairwise

from harness_core.corpus.documents.pdf.lines import (
    LINE_GAP,
    PARAGRAPH_GAP,
    Line,
    Piece,
    gap_between,
    lines_of,
)
from harness_core.corpus.documents.pdf.table_rows import table_ranges, table_text

_PROSE_WORDS = 5
_LEAST_RUN_ON_LINES = 2


def page_text(pieces: list[Piece]) -> str:
    return "\n\n".join(block for column in _columns(pieces) for block in _blocks(column))


def _columns(pieces: list[Piece]) -> Iterator[list[Line]]:
    """The page's parts in reading order. Columns of prose are read one after the other."""
    lines = lines_of(pieces)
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
    # In a table of long cells, both sides begin anew on the same lines.
    row_starts = sum(
        len(line) > 1 and gap_between(above, line) > LINE_GAP and all(cell.text[0].isupper() for cell in line)
        for above, line in pairwise(lines)
    )
    if row_starts >= max(2, len(lines) / 8):
        return None
    narrow, wide = sorted(map(max, widths))
    return sides if narrow > 0.75 * wide else None


def _blocks(lines: list[Line]) -> Iterator[str]:
    done = 0
    for start, end in table_ranges(lines):
        yield from _paragraphs(lines[done:start])
        yield table_text(lines[start:end])
        done = end
    yield from _paragraphs(lines[done:])


def _paragraphs(lines: list[Line]) -> Iterator[str]:
    if lines:
        breaks = ["", *("\n\n" if gap_between(*pair) > PARAGRAPH_GAP else "\n" for pair in pairwise(lines))]
        yield "".join(
            before + "  ".join(cell.text for cell in line) for before, line in zip(breaks, lines, strict=True)
        )
