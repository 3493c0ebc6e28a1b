"""Finds the tables among a page's lines, and their header, columns and rows."""

import re
from collections.abc import Iterator
from itertools import pairwise

from harness_core.corpus.documents.pdf.lines import FIGURE, LINE_GAP, PARAGRAPH_GAP, Line, Piece, gap_between
from harness_core.corpus.documents.tables import markdown_table

_TABLE_GAP = 3.5
# A table goes on across this many lines of one cell, such as "Current assets".
_MOST_LABEL_LINES = 4
_MOST_HEADER_LINES = 6
_YEAR = re.compile(r"(?:19|20)\d\d")

Row = list[str]


def table_ranges(lines: list[Line]) -> Iterator[tuple[int, int]]:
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
        if len(run) > 1 or _has_figures(lines[start]):
            # A heading over the figures, such as "Years ended December 31", belongs to the header.
            stub_end = min(lines[number][0].right for number in run)
            figures_start = min(lines[number][1].left for number in run)
            while start > max(done, run[0] - 2) and gap_between(lines[start - 1], lines[start]) < 1:
                if lines[start - 1][0].left < max(stub_end, figures_start - 40):
                    break
                start -= 1
            while end < len(lines) and _ends_a_cell(lines, run[-1], end):
                end += 1
            yield start, end
            done = end


def _ends_a_cell(lines: list[Line], last_row: int, number: int) -> bool:
    """Whether a line under a table's last row is the rest of one of that row's cells."""
    row, [cell, *others] = lines[last_row], lines[number]
    is_within_a_column = not others and not any(cell.left + 1 < each.left < cell.right for each in row)
    is_row_padded = last_row > 0 and gap_between(lines[last_row - 1], row) > LINE_GAP
    is_rest = cell.text[0].islower() or cell.left > row[0].right or is_row_padded
    return is_within_a_column and is_rest and gap_between(lines[number - 1], lines[number]) < LINE_GAP


def _continues(lines: list[Line]) -> bool:
    """Whether the first line and the last are rows of one table."""
    first, *between, last = lines
    labels = sum(cell.left < first[0].right for [cell] in between)
    if labels > _MOST_LABEL_LINES or any(gap_between(*pair) > _TABLE_GAP for pair in pairwise(lines)):
        return False
    # A new header under figures begins a new table.
    if _has_figures(first) and not _has_figures(last) and any(_YEAR.search(cell.text) for cell in last[1:]):
        return gap_between(*lines[-2:]) < PARAGRAPH_GAP and not between
    second_column = max(first[1].left, last[1].left)
    return not any(cell.left < first[0].right and cell.right > second_column for [cell] in between)


def _has_figures(line: Line) -> bool:
    return any(FIGURE.fullmatch(cell.text) and not _YEAR.fullmatch(cell.text) for cell in line[1:])


def table_text(lines: list[Line]) -> str:
    is_padded = [gap_between(*pair) > LINE_GAP for pair in pairwise(lines)]
    header_lines = _header_lines(lines)
    extents = _column_extents(lines[header_lines:] or lines, lines[:header_lines])
    rows = [_row(line, extents, is_header=number < header_lines) for number, line in enumerate(lines)]
    groups = [[rows[0]]]
    for row, begins_a_group in zip(rows[1:], is_padded, strict=True):
        groups += [[]] * begins_a_group
        groups[-1].append(row)
    if len(groups) > 2 and header_lines and all(map(_is_one_row, groups)):
        # Only the space around the cells is wide, so each group of close lines is a row.
        header_groups = max(sum(is_padded[:header_lines]), 1)
        header = [row for group in groups[:header_groups] for row in group]
        return markdown_table(_joined(header), map(_joined, groups[header_groups:]))
    body: list[Row] = []
    for number, row in enumerate(rows[header_lines:], header_lines):
        if body and not is_padded[number - 1] and _goes_on(body[-1], row):
            body[-1] = _joined([body[-1], row])
        else:
            body.append(row)
    return markdown_table(_joined([[""] * len(extents), *rows[:header_lines]]), body)


def _row(line: Line, extents: list[list[float]], *, is_header: bool) -> Row:
    row = [""] * len(extents)
    for cell in line:
        covered = _covered(extents, cell)
        # A heading over several columns is repeated in each.
        for column in covered if is_header and covered[0] else covered[:1]:
            row[column] = f"{row[column]} {cell.text}".lstrip()
    return row


def _joined(rows: list[Row]) -> Row:
    return [" ".join(filter(None, column)) for column in zip(*rows, strict=True)]


def _is_one_row(rows: list[Row]) -> bool:
    """Whether close lines can be the wrapped cells of one row."""
    if len(rows) == 1:
        return True
    columns = [[cell for cell in column if cell] for column in zip(*rows, strict=True)]
    if any(len(column) > 1 and any(map(FIGURE.fullmatch, column)) for column in columns):
        return False
    return any(len(column) < len(rows) or (" " in column[0] and column[1][0].islower()) for column in columns)


def _goes_on(above: Row, row: Row) -> bool:
    """Whether a line has the rest of some phrases in the line above, and nothing else where that has text."""
    pairs = [(start, rest) for start, rest in zip(above, row, strict=True) if start and rest]
    is_partial = not (all(above) and all(row))
    return is_partial and bool(pairs) and all(" " in start and rest[0].islower() for start, rest in pairs)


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
