"""Finds the numbers in a text, in each way that they can fairly be read, and compares them."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

# One number or a series.
Value = float | list[float]

_UNGROUPED = r"\d++(?:\.\d++)?|(?<![\w.])\.\d++"
_USUAL = re.compile(
    rf"(?:(?<![,\d])\d{{1,3}}(?:(?:,\d\d)*,\d{{3}})++(?!,?\d)(?:\.\d++)?|{_UNGROUPED})(?:[eE][-+]?\d{{1,2}}\b)?"
)
_BETWEEN_COMMAS = re.compile(_UNGROUPED)
_SPACE_GROUPED = re.compile(r"(?<![\d.,])\d{1,3}(?:[ '\u00a0\u2009\u202f]\d{3}(?!\d))++(?:[.,]\d++)?")
# 1.234,5 and 1.234.567 and 4,5; but 1.234 alone is a decimal.
_CONTINENTAL = re.compile(
    r"(?<![\d.,])(?:\d{1,3}(?:\.\d{3})++,\d++|\d{1,3}(?:\.\d{3}){2,}+|\d++,\d\d?)(?![.,]?\d)"
)
_FRACTION = re.compile(r"(?<![\d/])(?:(\d{1,6})[- ])?(\d{1,3})/([1-9]\d{0,2})(?![\d/])")
_MINUS = re.compile(r"(?<![\w-])[-\u2212\u2013][$€£]?\Z")
_PERHAPS_MINUS = re.compile(r"(?:[-\u2212\u2013] ?[$€£]?|\([$€£]?)\Z")
_LOOK_BACK = 4
_LONGEST_NUMBER = 300
_MONTH = r"\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:[a-z]*(?:uary|ch|il|e|y|ust|ber)|t)?\b\.?"
_DAY = r"\b\d\d?(?:st|nd|rd|th)?\b"
_YEAR = r"\b(?:1[6-9]|20)\d\d\b"
_DATE = re.compile(
    rf"(?:{_DAY} )?{_MONTH} (?:{_DAY},? )?{_YEAR}|{_MONTH} {_DAY}(?![.,]\d)|{_YEAR}-\d\d(?:-\d\d)?\b"
    r"|\b\d\d?/\d\d?/\d{2,4}\b|\b(?:Q|H|M|FY|CY)\d+\b",
    re.IGNORECASE,
)
# Percentages, basis points, and thousands up to trillions.
_SCALES = (1.0, *(10.0 ** (sign * power) for power in (2, 3, 4, 6, 9, 12) for sign in (1, -1)))
_FLOAT_ERROR = 1e-12


@dataclass(frozen=True)
class Printed:
    start: int
    end: int
    # Its value, with both signs if the text is ambiguous, as in "(4,100)" or "1953-54".
    values: tuple[float, ...]
    # What one unit in its last digit is worth.
    precision: float


def numbers_in(text: str) -> list[Printed]:
    """The numbers in the text, read in the English way, as in 1,234.5."""
    return [_printed(text, match, match[0].replace(",", "")) for match in _matches(_USUAL, text)]


def readings_in(text: str, *, commas_separate: bool = False) -> list[Printed]:
    """`numbers_in`, plus other readings of the same digits, such as 4 100, 1.234,5 and 2-1/2."""
    found = numbers_in(text)
    if commas_separate:
        found += [_printed(text, match, match[0]) for match in _matches(_BETWEEN_COMMAS, text)]
    for match in _matches(_SPACE_GROUPED, text):
        found.append(_printed(text, match, re.sub(r"[^\d.]", "", match[0].replace(",", "."))))
    for match in _matches(_CONTINENTAL, text):
        found.append(_printed(text, match, match[0].replace(".", "").replace(",", ".")))
    for match in _FRACTION.finditer(text):
        whole, above, below = map(int, match.groups("0"))
        found.append(_printed(text, match, str(whole + above / below)))
    return found


def without_dates(text: str) -> str:
    """Blanks out the digits that are part of a date, or of a name such as Q3 or FY1953."""
    return _DATE.sub(lambda date: " " * len(date[0]), text)


def figures_in(text: str) -> list[float]:
    return [_tidy(number.values[0]) for number in numbers_in(without_dates(text))]


def is_year(number: float) -> bool:
    return re.fullmatch(_YEAR, str(_tidy(number))) is not None


def fits(number: Printed, sorted_values: list[float], *, scaled: bool = True) -> bool:
    """Whether it is one of the values up to rounding and, if `scaled`, in another unit."""
    # Any value is 0 in a unit that is large enough.
    scales = _SCALES if scaled and number.values[0] else _SCALES[:1]
    slack = number.precision / 2 + abs(number.values[0]) * _FLOAT_ERROR
    return any(
        bisect_left(sorted_values, (reading - slack) * scale)
        < bisect_right(sorted_values, (reading + slack) * scale)
        for scale in scales
        for reading in number.values
    )


def tidy(value: Value) -> Value:
    """Turns whole numbers into integers, which print and index as the model expects."""
    if isinstance(value, list):
        return [_tidy(number) for number in value]
    return _tidy(value)


def members(value: Value | None) -> list[float]:
    return [] if value is None else value if isinstance(value, list) else [value]


def _tidy(number: float) -> float:
    number = float(number)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def _matches(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    return (match for match in pattern.finditer(text) if len(match[0]) <= _LONGEST_NUMBER)


def _printed(text: str, match: re.Match[str], digits: str) -> Printed:
    number, start = Decimal(digits), match.start()
    size = float(number)
    before = max(start - _LOOK_BACK, 0), start
    values: tuple[float, ...] = (size,)
    if _PERHAPS_MINUS.search(text, *before):
        values = (-size,) if _MINUS.search(text, *before) else (size, -size)
    return Printed(start, match.end(), values, 10.0 ** int(number.as_tuple().exponent))
