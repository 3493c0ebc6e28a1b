"""Reads the cells of a workbook as a spreadsheet shows them."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import datetime, time
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import NamedTuple

from harness_core.corpus.documents.converted import Unreadable

_LARGEST_UNPACKED_BYTES = 1_000_000_000
# A spreadsheet keeps this many digits. Further ones in the file are the noise of binary fractions.
_DIGITS = 15
_ROUNDING = Context(prec=400, rounding=ROUND_HALF_UP)
_LITERALS = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].')
_PLAIN_NUMBER_FORMAT = re.compile(r"[^#0?]*([#,]*)(0+)(?:\.(0+))?[^#0?,E/]*")


class Sheet(NamedTuple):
    name: str
    is_hidden: bool
    # From the first row, empty ones too.
    rows: list[list[str]]


def read_sheets(content: bytes) -> list[Sheet]:
    check_package(content)
    try:
        with warnings.catch_warnings(action="ignore"):
            return list(_sheets(content))
    except Exception as error:  # openpyxl has no error of its own for a damaged file.
        raise Unreadable(f"it is damaged: {error}") from None


def check_package(content: bytes) -> None:
    """Office's files are zip archives, unless they have a password."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as package:
            size = sum(member.file_size for member in package.infolist())
    except zipfile.BadZipFile:
        raise Unreadable("it is damaged, has a password, or is not what its suffix says") from None
    if size > _LARGEST_UNPACKED_BYTES:
        raise Unreadable(
            f"unpacked, it is over the limit of {_LARGEST_UNPACKED_BYTES // 10**6:,} MB. Split it"
        )


def _sheets(content: bytes) -> Iterator[Sheet]:
    import openpyxl

    for sheet in openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets:
        # Some programs record a wrong size, and the cells outside it would be dropped.
        sheet.reset_dimensions()
        rows = []
        for cells in sheet.iter_rows():
            row = ["" if cell.value is None else _shown(cell.value, cell.number_format) for cell in cells]
            while row and not row[-1]:
                row.pop()
            rows.append(row)
        yield Sheet(sheet.title, sheet.sheet_state != "visible", rows)


def _shown(value: object, number_format: str) -> str:
    """Dates are ISO's. A number keeps its percent sign, its decimals and its leading zeros."""
    match value:
        case bool():
            return str(value).upper()
        case int() | float():
            number = Decimal(value) if isinstance(value, int) else Decimal(f"{value:.{_DIGITS}g}")
            pattern = _LITERALS.sub("", number_format).partition(";")[0]
            if percent := "%" * ("%" in pattern):
                number = (number * 100).normalize()
            if not (parts := _PLAIN_NUMBER_FORMAT.fullmatch(pattern)):
                return f"{number:f}{percent}"
            number = number.quantize(Decimal(1).scaleb(-len(parts[3] or "")), context=_ROUNDING)
            text = f"{number:,f}" if "," in parts[1] else f"{number:f}".zfill(len(parts[2]))
            return text + percent
        case datetime() if value.time() == time():
            return str(value.date())
    return str(value).replace("_x000D_", "")
