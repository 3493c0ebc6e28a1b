"""Reads questions from JSON and JSON Lines, in the layouts that scripts and pandas write."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

from evaluators.benchmarks.custom.cells import QuestionRow
from evaluators.benchmarks.custom.columns import Columns, Header, plain_name
from harness_core.errors import BadInput

_BETWEEN_RECORDS = re.compile(r"[\s,\ufeff]*")


def json_rows(path: Path, text: str, columns: Columns) -> Iterator[QuestionRow]:
    """Reads both a JSON document and JSON Lines, whatever the file's suffix."""
    values = list(_json_values(path, text))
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
