"""Dates in document names and in queries.

A period is a month or a whole year, as one number: 13 times the year, plus the month from 0 or `WHOLE_YEAR`.
"""

import re

from harness_core.corpus.retrievers.bm25.terms import MONTH_NUMBERS, MONTHS

WHOLE_YEAR = 12
PER_YEAR = 13
FIRST_YEAR, LAST_YEAR = 1700, 2099

_YEAR = r"(?<![0-9])(?<![0-9][.,])(?P<year>(?:1[789]|20)[0-9]{2})"
_MONTH = rf"(?<![a-z])(?P<month>{'|'.join(MONTH_NUMBERS)})(?![a-z])"
_DATE_PART = re.compile(rf"{_YEAR}(?:[-_/](?P<number>0[1-9]|1[0-2]))?(?![0-9])|{_MONTH}|\bthrough\b")
_COMPACT_DATE = re.compile(rf"{_YEAR}(?P<number>0[1-9]|1[0-2])(?:[0-3][0-9])?(?![0-9])")
_MOST_PERIODS = 120


def periods_in(text: str) -> list[int]:
    """In "April, May and June 1987" all three months are of 1987; "2015 through 2019" is five years."""
    text = text.lower()
    periods: list[int] = []
    months: list[int] = []
    is_range = is_inclusive = "inclusive" in text
    for part in _DATE_PART.finditer(text):
        if part["month"]:
            months.append(MONTH_NUMBERS[part["month"]])
        elif not part["year"]:
            is_range = True
        else:
            if part["number"]:
                months.append(int(part["number"]) - 1)
            named = [int(part["year"]) * PER_YEAR + month for month in months or [WHOLE_YEAR]]
            if is_range and len(ends := (periods + named)[-2:]) == 2:
                named = _through(*ends) or named
            periods += named
            months, is_range = [], is_inclusive
    if months and periods and periods[-1] % PER_YEAR == WHOLE_YEAR:  # As in "1953 June".
        year = periods.pop() // PER_YEAR
        periods += [year * PER_YEAR + month for month in months]
    return list(dict.fromkeys(periods))[:_MOST_PERIODS]


def _through(first: int, last: int) -> list[int]:
    """Every year, or every month. Nothing if that is too many to point anywhere."""
    is_yearly = last % PER_YEAR == WHOLE_YEAR
    span = [period for period in range(first, last + 1) if (period % PER_YEAR == WHOLE_YEAR) == is_yearly]
    return span if len(span) <= _MOST_PERIODS else []


def period_name(period: int) -> str:
    year, month = divmod(period, PER_YEAR)
    return str(year) if month == WHOLE_YEAR else f"{MONTHS[month].title()} {year}"


def date_of_name(name: str) -> int:
    """The first period in a document's own name, or else in its folders' names, or 0."""
    for part in (name.rpartition("/")[2], name):
        if periods := periods_in(part):
            return periods[0]
        if compact := _COMPACT_DATE.search(part):
            return int(compact["year"]) * PER_YEAR + int(compact["number"]) - 1
    return 0
