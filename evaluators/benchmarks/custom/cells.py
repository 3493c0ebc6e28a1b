"""A row of a questions file, and its cells as text."""

import math
import re
from dataclasses import dataclass
from datetime import datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any

from evaluators.benchmarks.custom.columns import Header
from harness_core.errors import BadInput

_MOST_DIGITS = 300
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
