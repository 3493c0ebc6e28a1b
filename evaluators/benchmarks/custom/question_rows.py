"""What the cells of a questions file mean: ids, answer keys and categories."""

import ast
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import PurePosixPath

from evaluators.benchmarks.custom.cells import QuestionRow, as_text
from evaluators.scoring.grader import Key
from harness_core.digests import digest

# What spreadsheets and data frames write into a cell that has no value.
_NO_VALUE = {"nan", "null", "none", "na", "n/a", "#n/a", "<na>", "-"}
_BETWEEN_ENTRIES = re.compile(r"[;|\r\n]")
# pandas writes a list into a CSV cell as `['a', 'b']`, and an array as `['a' 'b']`.
_QUOTED = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
_PYTHON_LIST = re.compile(rf"\[\s*(?:(?:{_QUOTED})[,\s]*)+\]")
_ID_CHARACTERS = 10
_NOT_CATEGORIES = re.compile(
    r"id|question|answers?|rubric|documents|cluster|"
    r"(superseded_)?(answer|evidence)|source_(files|docs)|unnamed_\d+|index.*|"
)
_MOST_CATEGORY_VALUES = 100
_LONGEST_CATEGORY = 60


def with_ids(
    rows: Sequence[QuestionRow], content: Callable[[QuestionRow], object] = lambda row: row.text("question")
) -> Iterator[tuple[str, QuestionRow]]:
    """Pairs each row with its id.

    If the file has no ids, an id is a hash of `content(row)`, so editing other rows or a key keeps it.
    """
    has_ids = any(row.text("id") for row in rows)
    places: dict[str, str] = {}
    copies: Counter[str] = Counter()
    for row in rows:
        if has_ids:
            task_id = row.required("id")
        else:
            # The leading letter keeps the command line from reading an id as a number.
            copies[task_id := f"q{digest(content(row))[:_ID_CHARACTERS]}"] += 1
            task_id += f"-{copies[task_id]}" if copies[task_id] > 1 else ""
        if task_id in places:
            raise row.error(f"duplicate id '{task_id}', which {places[task_id]} has too.")
        places[task_id] = row.place
        yield task_id, row


def optional(row: QuestionRow, column: str) -> str:
    text = row.text(column)
    return "" if text.lower() in _NO_VALUE else text


def further_categories(rows: Sequence[QuestionRow], used: Collection[str]) -> list[dict[str, str]]:
    """Returns each row's categories: its cells in the other columns that hold a few short labels.

    `Easy` and `easy.` count as one label, spelled as it first appears.
    """
    headers = {id(row.header): row.header for row in rows if row.header}.values()
    used = {*used, *(path[0] for header in headers for path in header.sources.values())}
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
    """Returns the cell as a list, parsing text if needed, or `None` if it holds something else."""
    value = row.cells.get(column)
    if isinstance(value, str) and (text := value.strip()).startswith("["):
        try:
            value = json.loads(text, parse_float=str)
        except (ValueError, RecursionError):
            return _python_list(text)
    return value if isinstance(value, list) else None


def _python_list(text: str) -> list[object] | None:
    # Word processors turn the straight quotes of a typed list into curly ones.
    text = text if "'" in text or '"' in text else re.sub("[\u201c\u201d]", '"', text)
    try:
        return (
            list(map(ast.literal_eval, re.findall(_QUOTED, text))) if _PYTHON_LIST.fullmatch(text) else None
        )
    except (SyntaxError, ValueError):
        return None


def entries(row: QuestionRow, column: str) -> list[str]:
    """Returns the entries of a list, or of a text split at semicolons, bars and line breaks."""
    if isinstance(row.cells.get(column), dict):
        fields = ", ".join(row.cells[column])
        raise row.error(
            f"'{column}' has the fields {fields}. Name one: benchmark.columns.{column}=COLUMN.FIELD"
        )
    listed = json_list(row, column)
    if listed is None:
        if (text := row.text(column)).startswith("[") and text.count("[") == 1 and text.endswith("]"):
            raise row.error(f'\'{column}\' is not a valid list. Write it as ["first", "second"].')
        listed = list(_BETWEEN_ENTRIES.split(text))
    if any(isinstance(entry, dict) for entry in listed):
        raise row.error(f"'{column}' must list texts. Name a field: benchmark.columns.{column}=COLUMN.FIELD")
    return list(dict.fromkeys(filter(None, map(as_text, listed))))


class KeyReader:
    """Builds answer keys. It finds source documents in the corpus even if their folder or suffix differs."""

    def __init__(self, documents: Sequence[str]) -> None:
        self._documents = set(documents)
        self._by_stem: dict[str, list[str]] = {}
        for name in documents:
            self._by_stem.setdefault(PurePosixPath(name).stem, []).append(name)

    def read(self, row: QuestionRow, answer: str, superseded_answer: str = "") -> Key:
        evidence = tuple(self._evidence(row))
        names = entries(row, "source_files") if optional(row, "source_files") else []
        sources = [*map(self.document, names)] or [document for document, _ in evidence]
        return Key(answer, superseded_answer or None, tuple(dict.fromkeys(sources)), evidence)

    def document(self, name: str) -> str:
        """Returns the corpus's name for a document, or `name` itself if none or several match."""
        if name in self._documents:
            return name
        path = PurePosixPath(name.replace("\\", "/"))
        if str(path) in self._documents:
            return str(path)
        matches = self._by_stem.get(path.stem) or self._by_stem.get(path.name, [])
        return matches[0] if len(matches) == 1 else name

    def _evidence(self, row: QuestionRow) -> Iterator[tuple[str, str]]:
        """Yields (document, quote) pairs. Free text, which many data sets have in this column, is ignored."""
        listed = json_list(row, "evidence")
        if listed is None and row.text("evidence").startswith("[{"):
            raise row.error('\'evidence\' is not valid JSON. Write it as [{"file": "...", "quote": "..."}].')
        for entry in listed or ():
            if isinstance(entry, dict) and entry.get("file") and entry.get("quote"):
                yield self.document(as_text(entry["file"])), as_text(entry["quote"])


def _holds_labels(rows: Sequence[QuestionRow], column: str) -> bool:
    if any(isinstance(row.cells.get(column), list | dict | bytes) for row in rows):
        return False
    labels = {row.text(column) for row in rows}
    return len(labels) <= _MOST_CATEGORY_VALUES and all(
        len(label) <= _LONGEST_CATEGORY and "\n" not in label for label in labels
    )
