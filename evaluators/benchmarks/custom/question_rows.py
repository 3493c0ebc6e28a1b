"""What the cells of a questions file mean: ids, answer keys and categories."""

import json
import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from pathlib import PurePosixPath

from evaluators.benchmarks.custom.question_files import QuestionRow, as_text
from evaluators.scoring.grader import Key

# What spreadsheets and data frames write into a cell that has no value.
_NO_VALUE = {"nan", "null", "none", "na", "n/a", "#n/a", "<na>", "-"}
_BETWEEN_NAMES = re.compile(r"[;\r\n]")
_NOT_CATEGORIES = re.compile(
    r"id|question|answer|cluster|(superseded_)?(answer|evidence)|source_(files|docs)|unnamed_\d+|index.*|"
)
_MOST_CATEGORY_VALUES = 100
_LONGEST_CATEGORY = 60


def with_ids(rows: Sequence[QuestionRow]) -> Iterator[tuple[str, QuestionRow]]:
    """A file without ids numbers its questions from 1."""
    has_ids = any(row.text("id") for row in rows)
    places: dict[str, str] = {}
    for number, row in enumerate(rows, 1):
        task_id = row.required("id") if has_ids else str(number)
        if task_id in places:
            raise row.error(f"duplicate id '{task_id}', which {places[task_id]} has too.")
        places[task_id] = row.place
        yield task_id, row


def optional(row: QuestionRow, column: str) -> str:
    text = row.text(column)
    return "" if text.lower() in _NO_VALUE else text


def further_categories(rows: Sequence[QuestionRow], used: Collection[str]) -> list[dict[str, str]]:
    """For each row, its cells in the further columns that hold a few short labels.

    `Easy` and `easy.` are one label, in the spelling that comes first.
    """
    columns = [
        column
        for column in dict.fromkeys(column for row in rows for column in row.cells)
        if column not in used and not _NOT_CATEGORIES.fullmatch(column) and _holds_labels(rows, column)
    ]
    spellings: dict[tuple[str, str], str] = {}

    def spelled(column: str, label: str) -> str:
        plain = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
        return spellings.setdefault((column, plain), label)

    return [{name: spelled(name, label) for name, label in categories(row, columns).items()} for row in rows]


def categories(row: QuestionRow, columns: Sequence[str]) -> dict[str, str]:
    return {column: label for column in columns if (label := row.text(column))}


def json_list(row: QuestionRow, column: str) -> list[object] | None:
    """A list, which in a CSV cell is JSON text. `None` if the cell holds something else."""
    value = row.cells.get(column)
    if isinstance(value, str):
        try:
            value = json.loads(value, parse_float=str)
        except (ValueError, RecursionError):
            return None
    return value if isinstance(value, list) else None


class KeyReader:
    """Names documents as the corpus does, though a file may leave out the folder or give another suffix."""

    def __init__(self, documents: Sequence[str]) -> None:
        self._documents = set(documents)
        self._by_stem: dict[str, list[str]] = {}
        for name in documents:
            self._by_stem.setdefault(PurePosixPath(name).stem, []).append(name)

    def read(self, row: QuestionRow, answer: str, superseded_answer: str = "") -> Key:
        evidence = tuple(self._evidence(row))
        sources = [*map(self._document, _source_names(row))] or [document for document, _ in evidence]
        return Key(answer, superseded_answer or None, tuple(dict.fromkeys(sources)), evidence)

    def _document(self, name: str) -> str:
        if name in self._documents:
            return name
        path = PurePosixPath(name.replace("\\", "/"))
        if str(path) in self._documents:
            return str(path)
        matches = self._by_stem.get(path.stem) or self._by_stem.get(path.name, [])
        return matches[0] if len(matches) == 1 else name

    def _evidence(self, row: QuestionRow) -> Iterator[tuple[str, str]]:
        """Many data sets use this column for free text, which names no document and is passed over."""
        entries = json_list(row, "evidence")
        if entries is None and row.text("evidence").startswith("[{"):
            raise row.error('\'evidence\' is not valid JSON. Write it as [{"file": "...", "quote": "..."}].')
        for entry in entries or ():
            if isinstance(entry, dict) and entry.get("file") and entry.get("quote"):
                yield self._document(as_text(entry["file"])), as_text(entry["quote"])


def _source_names(row: QuestionRow) -> list[str]:
    listed = json_list(row, "source_files")
    names = _BETWEEN_NAMES.split(optional(row, "source_files")) if listed is None else listed
    return [name for name in map(as_text, names) if name]


def _holds_labels(rows: Sequence[QuestionRow], column: str) -> bool:
    if any(isinstance(row.cells.get(column), list | dict | bytes) for row in rows):
        return False
    labels = {row.text(column) for row in rows}
    return len(labels) <= _MOST_CATEGORY_VALUES and all(
        len(label) <= _LONGEST_CATEGORY and "\n" not in label for label in labels
    )
