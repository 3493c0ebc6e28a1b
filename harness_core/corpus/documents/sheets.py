"""Reads the cells of a workbook as a spreadsheet shows them."""

import io
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from datetime import datetime, time
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any, NamedTuple

from harness_core.corpus.documents.converted import Unreadable

_LARGEST_UNPACKED_BYTES = 1_000_000_000
# A spreadsheet keeps this many digits. Further ones in the file are the noise of binary fractions.
_DIGITS = 15
_ROUNDING = Context(prec=400, rounding=ROUND_HALF_UP)
_LITERALS = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].')
# In "[$€-407]" and "[$-409]", the first dollar sign is not a currency.
_CURRENCY = re.compile(r"(?<=\[\$)[^-\]]+|(?<!\[)[$€£¥₹]")
_UNIT = re.compile(r'[0#](?:\\? )?" ?([^\W\d][^"]*)"')
_PLAIN_NUMBER_FORMAT = re.compile(r"[^#0?]*([#,]*)(0+)(?:\.(0+))?[^#0?,E/]*")
# A program that writes a workbook cannot calculate it. It saves no result, or saves 0 and asks the
# spreadsheet to calculate on opening.
_FORMULA_END = rb"(?:</(?:\w+:)?f>|<(?:\w+:)?f [^<>]*/>)\s*+"
_WITHOUT_A_RESULT = re.compile(_FORMULA_END + rb"(?!<(?:\w+:)?v>[^<])")
_ZERO_RESULT = re.compile(_FORMULA_END + rb"<(?:\w+:)?v>0<")
_NEVER_CALCULATED = re.compile(rb'fullCalcOnLoad="(?:1|true)"')
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_COMMENTS = re.compile(r"xl/comments[\w/]*\.xml")
CALCULATE_IT = "Open the workbook in a spreadsheet, recalculate it and save it"


class Sheet(NamedTuple):
    name: str
    is_hidden: bool
    # All rows from the first, including the empty ones.
    rows: list[list[str]]
    # The row and the column, from 1, of each formula that has no saved result and so stands as written.
    uncalculated: list[tuple[int, int]]
    # The column, the first row and the last row, from 1, of each merged cell.
    merged: list[tuple[int, int, int]]


def read_sheets(content: bytes) -> list[Sheet]:
    check_package(content)
    try:
        with warnings.catch_warnings(action="ignore"):
            return list(_sheets(content))
    except Exception as error:  # openpyxl has no error of its own for a damaged file.
        raise Unreadable(f"it is damaged: {error}") from None


def read_comments(content: bytes) -> Iterator[str]:
    """Each comment after the name of its cell. The library's quick mode does not load them."""
    from lxml import etree

    with zipfile.ZipFile(io.BytesIO(content)) as package:
        for name in filter(_COMMENTS.fullmatch, package.namelist()):
            try:
                comments = etree.fromstring(package.read(name)).iter("{*}comment")
            except (etree.XMLSyntaxError, zipfile.BadZipFile, zlib.error) as error:
                raise Unreadable(f"it is damaged: {error}") from None
            for comment in comments:
                yield f"{comment.get('ref')}: {''.join(run.text or '' for run in comment.iter('{*}t'))}"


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
    from openpyxl.utils import range_boundaries

    results, formulas = (
        openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=only) for only in (True, False)
    )
    with zipfile.ZipFile(io.BytesIO(content)) as package:
        parts = [name for name in package.namelist() if name.endswith("workbook.xml")]
        has_stand_ins = any(_NEVER_CALCULATED.search(package.read(name)) for name in parts)
    for sheet, written in zip(results.worksheets, formulas.worksheets, strict=True):
        # Some programs record a wrong size, and the cells outside it would be dropped.
        sheet.reset_dimensions()
        written.reset_dimensions()
        # In read-only mode openpyxl gives values without formulas or merged cells, so the XML is searched.
        with sheet._get_source() as source:  # type: ignore[attr-defined]
            xml = source.read()
        uncalculated = {}
        if _WITHOUT_A_RESULT.search(xml) or (has_stand_ins and _ZERO_RESULT.search(xml)):
            uncalculated = dict(_uncalculated(sheet, written, (None, 0) if has_stand_ins else (None,)))
        rows = []
        for number, cells in enumerate(sheet.iter_rows(), 1):
            row = [
                uncalculated.get((number, column))
                or ("" if cell.value is None else _shown(cell.value, cell.number_format))
                for column, cell in enumerate(cells, 1)
            ]
            while row and not row[-1]:
                row.pop()
            rows.append(row)
        merged = [range_boundaries(area.decode()) for area in _MERGED.findall(xml)]
        spans = [(left, top, bottom) for left, top, _, bottom in merged if left and top and bottom]
        yield Sheet(sheet.title, sheet.sheet_state != "visible", rows, list(uncalculated), spans)


def _uncalculated(
    results: Any, formulas: Any, stand_ins: tuple[int | None, ...]
) -> Iterator[tuple[tuple[int, int], str]]:
    """The place and the text of each formula with no saved result. An empty text is a result."""
    for pairs in map(zip, results.iter_rows(), formulas.iter_rows()):
        for result, formula in pairs:
            if formula.data_type == "f" and result.data_type == "n" and result.value in stand_ins:
                text = getattr(formula.value, "text", formula.value)
                yield (formula.row, formula.column), text if isinstance(text, str) else "="


def _shown(value: object, number_format: str) -> str:
    """Formats a cell. Dates are in ISO form. A number keeps its unit, decimals and leading zeros."""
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
            first_section = number_format.partition(";")[0]
            if currency := _CURRENCY.search(first_section):
                return "-" * text.startswith("-") + currency[0] + text.removeprefix("-")
            return text + (f" {unit[1]}" if (unit := _UNIT.search(first_section)) else percent)
        case datetime() if value.time() == time():
            return str(value.date())
    return str(value).replace("_x000D_", "")
