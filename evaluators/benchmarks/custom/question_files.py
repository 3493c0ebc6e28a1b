"""Reads questions from CSV, TSV, xlsx, JSON Lines, JSON and Parquet, as people and spreadsheets save them."""

import csv
import io
import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, time
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

import webencodings

from evaluators.benchmarks.custom.columns import Columns, Header, plain_name
from harness_core.corpus.documents.converted import Unreadable
from harness_core.corpus.documents.sheets import CALCULATE_IT, Sheet, read_sheets
from harness_core.errors import BadInput

_SEPARATORS = ",\t;|"
_MOST_TITLE_LINES = 50
_MOST_DIGITS = 300
_BETWEEN_RECORDS = re.compile(r"[\s,\ufeff]*")
_SPLIT_NUMBER = re.compile(r"\d\0\d{3}(?!\d)")
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class QuestionRow:
    path: Path
    # Where the row is in the file, for messages, such as "row 7".
    place: str
    # The cells by column name, in lower case and with `_` between words.
    cells: dict[str, Any]
    # The separator between cells, if the file is a CSV file.
    separator: str | None = None
    header: Header | None = None

    def texts(self) -> dict[str, str]:
        return {column: self.text(column) for column, cell in self.cells.items() if not _holds_bytes(cell)}

    def text(self, column: str) -> str:
        """Returns the cell as text, or "" if it is empty or absent."""
        if _SURROGATE.search(text := as_text(self.cells.get(column))):
            raise self.error(f"'{column}' holds half of a \\u surrogate pair, which is not valid text.")
        return text

    def required(self, column: str) -> str:
        if not (text := self.text(column)):
            raise self.error(f"'{column}' is empty.")
        return text

    def error(self, problem: str) -> BadInput:
        return BadInput(f"{self.path}, {self.place}: {problem}")


def read_rows(path: Path, columns: Columns | None = None) -> list[QuestionRow]:
    """Returns the rows that are not empty. The file needs a column of questions, and answers or rubrics."""
    if not (read := _READERS.get(path.suffix.lower())):
        raise BadInput(f"{path}: save the questions as .csv, .tsv, .xlsx, .jsonl, .json or .parquet.")
    try:
        rows = [row for row in read(path, columns or Columns()) if any(map(as_text, row.cells.values()))]
    except Unreadable as error:
        raise BadInput(f"{path}: {error}.") from None
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror or error}.") from error
    except UnicodeDecodeError:
        raise BadInput(f"{path} has a cell of bytes that are not UTF-8 text.") from None
    if not rows:
        raise BadInput(f"{path} holds no questions.")
    return rows


def _holds_bytes(cell: Any) -> bool:
    """Whether a cell holds binary data, such as the pictures in some data sets on the Hub."""
    parts = cell.values() if isinstance(cell, dict) else cell if isinstance(cell, list) else ()
    return isinstance(cell, bytes) or any(map(_holds_bytes, parts))


def as_text(value: Any) -> str:
    """Converts a cell to text. Numbers get no exponent, which graders would read as a second number."""
    match value:
        case str():
            return value.replace("\N{NO-BREAK SPACE}", " ").strip()
        case None:
            return ""
        case bool():
            return str(value).lower()
        case float():
            return "" if math.isnan(value) else as_text(Decimal(repr(value)).normalize())
        case Decimal() if abs(value.adjusted()) < _MOST_DIGITS:
            return f"{value:f}"
        case bytes():
            return as_text(value.decode())
        case datetime() if value.time() == time():
            return str(value.date())
        case list():
            return f"[{', '.join(map(as_text, value))}]" if value else ""
    return str(value)


def _read_text(path: Path) -> str:
    """Reads UTF-8, or UTF-16 with a byte order mark. A code page cannot be told from a file's bytes."""
    advice = "Save the file as UTF-8 (in Excel, choose 'CSV UTF-8'), or as .xlsx."
    try:
        text = webencodings.decode(path.read_bytes(), "utf-8", errors="strict")[0]
    except UnicodeDecodeError as error:
        line = len(error.object[: error.end].splitlines())
        raise BadInput(
            f"{path}, line {line}: a character is not valid {error.encoding.upper()}. {advice}"
        ) from None
    if "\0" in text:
        raise BadInput(f"{path} holds NUL bytes, as UTF-16 without a byte order mark does. {advice}")
    return io.StringIO(text, newline=None).read()


def _delimited_rows(path: Path, columns: Columns) -> Iterator[QuestionRow]:
    text = _read_text(path)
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


def _workbook_rows(path: Path, columns: Columns) -> Iterator[QuestionRow]:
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


def _json_rows(path: Path, columns: Columns) -> Iterator[QuestionRow]:
    """Reads both a JSON document and JSON Lines, whatever the file's suffix."""
    values = list(_json_values(path, _read_text(path)))
    if len(values) == 1:
        values = [
            (f"entry {number}", entry) for number, entry in enumerate(_entries(values[0][1], columns), 1)
        ]
    headers: dict[tuple[str, ...], Header] = {}
    for place, record in values:
        if record is None or record == {}:
            continue
        if not isinstance(record, dict):
            raise BadInput(f'{path}, {place}: expected an object such as {{"question": ..., "answer": ...}}.')
        if (keys := tuple(record)) not in headers:
            headers[keys] = columns.header(keys, f"{path}, {place}", is_whole=False)
        yield QuestionRow(path, place, headers[keys].cells(record.values()), header=headers[keys])
    if headers:
        names = dict.fromkeys(name for header in headers.values() for name in header.names)
        columns.check_given(names, str(path))


def _json_values(path: Path, text: str) -> Iterator[tuple[str, Any]]:
    decoder = json.JSONDecoder(parse_float=Decimal, object_pairs_hook=_without_repeated_keys)
    end, counted, line = 0, 0, 1
    while (gap := _BETWEEN_RECORDS.match(text, end)) and gap.end() < len(text):
        line, counted = line + text.count("\n", counted, gap.end()), gap.end()
        try:
            value, end = decoder.raw_decode(text, gap.end())
        except json.JSONDecodeError as error:
            raise BadInput(
                f"{path}, line {error.lineno}, column {error.colno}: this is not valid JSON ({error.msg})."
            ) from None
        except (ValueError, ArithmeticError, RecursionError) as error:
            raise BadInput(f"{path}, in the JSON that starts on line {line}: {error}.") from None
        yield f"line {line}", value


def _without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        raise ValueError(f"the key '{Counter(key for key, _ in pairs).most_common(1)[0][0]}' occurs twice")
    return record


def _entries(value: Any, columns: Columns) -> list[Any]:
    """Finds the records in a list, a list under one key, an object keyed by id, or pandas' column layout."""

    def is_question(part: Any) -> bool:
        return isinstance(part, dict) and columns.has("question", [*map(plain_name, part)])

    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    parts = list(value.values())
    if all(map(is_question, parts)):
        has_ids = any(columns.has("id", [*map(plain_name, part)]) for part in parts)
        return parts if has_ids else [{"id": name, **part} for name, part in value.items()]
    lists = [part for part in parts if isinstance(part, list) and any(map(is_question, part))]
    if len(lists) == 1:
        return lists[0]
    if is_question(value) and not lists and all(isinstance(part, list | dict) for part in parts):
        by_row = [dict(enumerate(part)) if isinstance(part, list) else part for part in parts]
        if all(column.keys() == by_row[0].keys() for column in by_row):
            return [dict(zip(value, (cells[key] for cells in by_row), strict=True)) for key in by_row[0]]
    return [value]


def _parquet_rows(path: Path, columns: Columns) -> Iterator[QuestionRow]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with path.open("rb") as file:
            table = pq.ParquetFile(file).read()
        # Casting through text keeps a single-precision 0.1 from becoming 0.10000000149.
        values = [
            (
                column.cast(pa.string()).cast(pa.float64()) if column.type == pa.float32() else column
            ).to_pylist()
            for column in table.columns
        ]
    except (pa.ArrowException, ValueError) as error:
        raise BadInput(f"{path} cannot be read as Parquet: {error}") from None
    header = columns.header(table.column_names, str(path))
    for number, cells in enumerate(zip(*values, strict=True), 1):
        yield QuestionRow(path, f"row {number}", header.cells(cells), header=header)


_READERS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), _delimited_rows),
    **dict.fromkeys((".xlsx", ".xlsm"), _workbook_rows),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), _json_rows),
    **dict.fromkeys((".parquet", ".pq"), _parquet_rows),
}
QUESTION_SUFFIXES = frozenset(_READERS)
