"""Reads questions from CSV, TSV and xlsx, as people and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from evaluators.benchmarks.custom.cells import QuestionRow, as_text
from evaluators.benchmarks.custom.columns import Columns, Header, plain_name
from harness_core.corpus.documents.sheets import CALCULATE_IT, Sheet, read_sheets
from harness_core.errors import BadInput

_SEPARATORS = ",\t;|"
_MOST_TITLE_LINES = 50
_SPLIT_NUMBER = re.compile(r"\d\0\d{3}(?!\d)")


def delimited_rows(path: Path, text: str, columns: Columns) -> Iterator[QuestionRow]:
    # By default `csv` refuses cells of over 131,072 characters. The limit is global, so it is only raised.
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    lines = io.StringIO(text).readlines()
    titles, separator = _find_header(lines, columns)
    records = _records(path, lines, titles, separator)
    number, _, headings = next(records, (0, "", []))
    if not number:
        return
    header = columns.header(headings, f"{path}, row {number}")
    names = header.names
    named = max(index for index, name in enumerate(names) if name) + 1
    body = [(place, cells) for _, place, cells in records if any(cell.strip() for cell in cells)]
    body = [(place, cells) for place, cells in body if cells != headings]
    # An extra cell in every row is a trailing separator. In only some rows, it may be an unquoted `1,200`.
    width = max(len(names), min((len(cells) for _, cells in body), default=0))
    # If rows omit their last cells, an unquoted `1,200` adds a cell without exceeding the header's width.
    fewest = min([len(names), *(len(cells) for _, cells in body)])
    answer = next((names.index(name) for name in _answer_names(header) if name in names), len(names))
    for place, cells in body:
        row = QuestionRow(path, place, header.cells(cells), separator, header)
        if len(cells) > width or any(cell.strip() for cell in cells[named:]):
            raise row.error(
                f"it has {len(cells)} cells, and the header names {named}. "
                f"Put quotes around any cell that holds {separator!r}."
            )
        halves = cells[answer : answer + 2]
        if separator == "," and len(cells) > fewest and _SPLIT_NUMBER.search("\0".join(halves)):
            raise row.error(
                f"it has {len(cells)} cells where others have {fewest}, so {','.join(halves)} may be one "
                "answer. Put quotes around it, or give every row all its cells."
            )
        if len(cells) < named and cells is body[-1][1] and not text.endswith("\n"):
            raise row.error(
                "the file ends in the middle of this row. If it is whole, end it with a line break."
            )
        yield row


def _answer_names(header: Header) -> list[str]:
    return [header.sources.get(column, [column])[0] for column in ("answer", "answers")]


def _likeness(cells: Sequence[str], columns: Columns) -> tuple[int, int]:
    """Scores how much a row looks like the header. The first number is 2 if it has both needed columns."""
    names = [plain_name(cell) for cell in cells]
    known = sum(columns.has(column, names) for column in ("question", "answer"))
    # If no row has both columns, the score only decides which row the error message points to.
    return (known, 0) if known == 2 else (known if len(names) > 1 else 0, sum(map(bool, names[:2])))


def _find_header(lines: Sequence[str], columns: Columns) -> tuple[int, str]:
    """Returns the number of lines above the header, and the separator. Ties go to the earliest line."""

    def likeness(option: tuple[int, str]) -> tuple[int, int]:
        start, separator = option
        reader = csv.reader(islice(lines, start, start + 5), delimiter=separator, skipinitialspace=True)
        return _likeness(next(reader), columns)

    options = [(start, mark) for start in range(min(len(lines), _MOST_TITLE_LINES)) for mark in _SEPARATORS]
    return max(options, key=likeness, default=(0, ","))


def _records(
    path: Path, lines: Sequence[str], titles: int, separator: str
) -> Iterator[tuple[int, str, list[str]]]:
    """Yields each row's number as a spreadsheet shows it, its place for messages, and its cells."""
    reader = csv.reader(islice(lines, titles, None), delimiter=separator, skipinitialspace=True, strict=True)
    line = titles + 1
    try:
        for number, cells in enumerate(reader, titles + 1):
            yield number, f"row {number}" if line == number else f"row {number} (line {line})", cells
            line = titles + reader.line_num + 1
    except csv.Error as error:
        raise BadInput(
            f"{path}, line {line}: a quoted cell is not closed properly ({error}). "
            'Put quotes around the whole cell, and write a quote inside it as "".'
        ) from None


def workbook_rows(path: Path, columns: Columns) -> Iterator[QuestionRow]:
    """Reads every visible sheet that has the header. If there are several, a column `sheet` is added."""
    tops = [
        (max(enumerate(sheet.rows[:_MOST_TITLE_LINES], 1), key=lambda top: _likeness(top[1], columns)), sheet)
        for sheet in read_sheets(path.read_bytes())
        if not sheet.is_hidden and any(sheet.rows[:_MOST_TITLE_LINES])
    ]
    tops.sort(key=lambda top: _likeness(top[0][1], columns), reverse=True)
    # If no sheet has the header, the closest one is read, so that the error can list its columns.
    tops = [top for top in tops if _likeness(top[0][1], columns)[0] == 2] or tops[:1]
    for (start, headings), sheet in tops:
        header = columns.header(headings, f"{path}, sheet '{sheet.name}', row {start}")
        label = {"sheet": sheet.name} if len(tops) > 1 else {}
        for row, column in sheet.uncalculated:
            if row > start and any(header.names[column - 1 : column]):
                raise BadInput(
                    f"{path}, sheet '{sheet.name}', row {row}: the formula in '{header.names[column - 1]}' "
                    f"has no saved result. {CALCULATE_IT}."
                )
        for number, cells in _with_merged_cells(sheet, start, header):
            if cells[: len(headings)] != headings and any(
                map(as_text, (named := header.cells(cells)).values())
            ):
                yield QuestionRow(path, f"sheet '{sheet.name}', row {number}", label | named, header=header)


def _with_merged_cells(sheet: Sheet, start: int, header: Header) -> Iterable[tuple[int, list[str]]]:
    """Returns the numbered rows below the header. A cell merged across rows is copied to each of them."""
    rows = {
        number: cells + [""] * len(header.names)
        for number, cells in enumerate(sheet.rows[start:], start + 1)
        if cells
    }
    # A merged question is not copied: that would turn one question with several answers into duplicates.
    shared = set(header.names) - {header.sources.get("question", ["question"])[0]}
    for column, top, bottom in sheet.merged:
        if top in rows and shared.intersection(header.names[column - 1 : column]):
            for number in filter(rows.__contains__, range(top, min(bottom, len(sheet.rows)) + 1)):
                rows[number][column - 1] = rows[top][column - 1]
    return rows.items()
