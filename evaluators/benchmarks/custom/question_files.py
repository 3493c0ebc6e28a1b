"""Reads a questions file in any of the supported formats."""

import io
import re
from collections.abc import Iterator
from pathlib import Path

import webencodings

from evaluators.benchmarks.custom.cells import QuestionRow, as_text
from evaluators.benchmarks.custom.columns import Columns
from evaluators.benchmarks.custom.json_files import json_rows
from evaluators.benchmarks.custom.table_files import delimited_rows, workbook_rows
from harness_core.corpus.documents.converted import Unreadable
from harness_core.errors import BadInput

_TEXT_READERS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), delimited_rows),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), json_rows),
}
_WORKBOOKS = (".xlsx", ".xlsm")
QUESTION_SUFFIXES = frozenset({*_TEXT_READERS, *_WORKBOOKS, ".parquet", ".pq"})
# A file that was copied from a chat with a model often still has the Markdown fence around it.
_FENCED = re.compile(r"(\s*)```\w*[ \t]*(\n.*\n)```\s*", re.DOTALL)


def read_rows(path: Path, columns: Columns | None = None) -> list[QuestionRow]:
    """Returns the rows that are not empty. The file needs a column of questions, and answers or rubrics."""
    if path.suffix.lower() not in QUESTION_SUFFIXES:
        raise BadInput(f"{path}: save the questions as .csv, .tsv, .xlsx, .jsonl, .json or .parquet.")
    try:
        rows = [row for row in _all_rows(path, columns or Columns()) if any(map(as_text, row.cells.values()))]
    except Unreadable as error:
        raise BadInput(f"{path}: {error}.") from None
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror or error}.") from error
    except UnicodeDecodeError:
        raise BadInput(f"{path} has a cell of bytes that are not UTF-8 text.") from None
    if not rows:
        raise BadInput(f"{path} holds no questions.")
    return rows


def _all_rows(path: Path, columns: Columns) -> Iterator[QuestionRow]:
    if read := _TEXT_READERS.get(suffix := path.suffix.lower()):
        return read(path, _read_text(path), columns)
    return (workbook_rows if suffix in _WORKBOOKS else _parquet_rows)(path, columns)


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
    text = io.StringIO(text, newline=None).read()
    if (place := text.find("\0")) >= 0:
        line = text.count("\n", 0, place) + 1
        raise BadInput(
            f"{path}, line {line}: there is a NUL character. Delete it. If there are many, the file is "
            f"UTF-16 without a byte order mark. {advice}"
        )
    # The opening fence's line break stays, so that messages give the right line numbers.
    return fenced.expand(r"\1\2") if (fenced := _FENCED.fullmatch(text)) else text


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
