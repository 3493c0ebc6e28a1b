"""Dates in document names and in queries.

A period is a month or a whole year, as one number: 13 times the year, plus the month from 0 or `WHOLE_YEAR`.
"""

import re
from pathlib import PurePosixPath

from bm25s.stopwords import STOPWORDS_EN_PLUS

from harness_core.corpus.retrievers.bm25.terms import MONTH_NUMBERS, MONTHS

WHOLE_YEAR = 12
PER_YEAR = 13
FIRST_YEAR, LAST_YEAR = 1700, 2099

_YEAR = r"(?<![0-9$€£¥])(?<![0-9][.,])(?P<year>(?:1[789]|20)[0-9]{2})"
_MONTH = rf"(?<![a-z])(?P<month>{'|'.join(MONTH_NUMBERS)})(?![a-z])"
# In "2023_10K" the 10 is not a month.
_DATE_PART = re.compile(rf"{_YEAR}(?:[-_/](?P<number>0[1-9]|1[0-2])(?![a-z]))?(?![0-9])|{_MONTH}", re.I)
_COMPACT_DATE = re.compile(rf"{_YEAR}(?P<number>0[1-9]|1[0-2])(?:[0-3][0-9])?(?![0-9])")
# These are also ordinary words or people's names, so they are months only beside another part of a date.
_DOUBTFUL = frozenset({"may", "march", "mar", "august", "jan", "sep", "dec"})
_JOINER = r"(?:[\W_]|and|or|to|of|through|thru)*"
_DAY = r"[0-9]{1,2}(?:st|nd|rd|th)?(?![0-9a-z%])"
_DATE_FOLLOWS = re.compile(rf"{_JOINER}(?:{_YEAR}|{_DAY}|{_MONTH})", re.I)
_DATE_PRECEDES = re.compile(rf"(?:[0-9]|{_MONTH}){_JOINER}$", re.I)
_WORD_FOLLOWS = re.compile(r" [a-z]")
# After these words "may" and "march" are verbs, as in "What may 2023 bring?"
_VERB_FOLLOWS = re.compile(r"\b(?:what|which|that|who|how|why|it|we|they|will) $", re.I)
# In "fiscal 2008-09" and "the 2010-11 season" the second number is a year, not a month.
_SPAN_NAMED = re.compile(r"\b(?:fiscal|years?|season)\b", re.I)
# What may stand between the two ends of a range: a day, the word that joins them, and "the end of fiscal".
_LINK = re.compile(
    r"[\W0-9]*?(?P<word>through|thru|to|and|[-\u2013])\W*(?:(?:the|end|of|fiscal|calendar|years?|fy|[0-9]++)\W*+)*",
    re.I,
)
# Before a noun, as in "inclusive growth", the word says nothing of the dates.
_INCLUSIVE = re.compile(
    rf"\W*inclusive(?:ly)?\b(?! (?!(?:{'|'.join(STOPWORDS_EN_PLUS)}|using)\b)[a-z])", re.I
)
# A date as it stands in a name. A number before it is kept, since it may be that of a shop or a district.
_DATE_IN_NAME = re.compile(
    r"(?<![0-9])(?:1[789]|20)[0-9]{2}(?:[-_./ ]?(?:0[1-9]|1[0-2])(?![a-z])(?:[-_./ ]?[0-3][0-9])?)?(?![0-9])"
    rf"|{_MONTH}(?:[-_. ][0-3][0-9](?![0-9]))?|(?<![a-z])(?:q[1-4]|h[12])(?![0-9])"
)
_MOST_PERIODS = 120


def periods_in(text: str) -> list[int]:
    """In "April, May and June 1987" all three months are of 1987; "2015 through 2019" is five years."""
    periods: list[int] = []
    months: list[int] = []
    link, last_end = "", None
    for part in _DATE_PART.finditer(text):
        if part["month"] and not _is_month(text, part):
            continue
        if last_end and (joined := _LINK.fullmatch(text[last_end : part.start()][:60])):
            link = joined["word"].lower()
        last_end = part.end()
        if part["month"]:
            months.append(MONTH_NUMBERS[part["month"].casefold()])
            continue
        if part["number"] and not _spans_two_years(text, part):
            months.append(int(part["number"]) - 1)
        named = [int(part["year"]) * PER_YEAR + month for month in months or [WHOLE_YEAR]]
        if _is_range(text, link, part.end()) and len(ends := (periods[-1:] + named)[-2:]) == 2:
            named = _through(*ends) or named
        periods += named
        months, link = [], ""
    if months and periods and periods[-1] % PER_YEAR == WHOLE_YEAR:  # As in "1953 June".
        year = periods.pop() // PER_YEAR
        periods += [year * PER_YEAR + month for month in months]
    return list(dict.fromkeys(periods))[:_MOST_PERIODS]


def _is_month(text: str, part: re.Match[str]) -> bool:
    word, before = part["month"], max(part.start() - 30, 0)
    if word in ("may", "march") and _VERB_FOLLOWS.search(text, before, part.start()):
        return False
    if word.casefold() not in _DOUBTFUL or _DATE_FOLLOWS.match(text, part.end(), part.end() + 30):
        return word.casefold() in MONTH_NUMBERS
    is_verb = word.islower() and _WORD_FOLLOWS.match(text, part.end())
    return bool(_DATE_PRECEDES.search(text, before, part.start())) and not is_verb


def _spans_two_years(text: str, part: re.Match[str]) -> bool:
    is_next_year = int(part["number"]) == (int(part["year"]) + 1) % 100
    return is_next_year and bool(_SPAN_NAMED.search(text, max(part.start() - 12, 0), part.end() + 12))


def _is_range(text: str, link: str, end: int) -> bool:
    """ "From 1950 to 1960" may compare two years, so only "through" or "inclusive" makes a range."""
    if link in ("through", "thru"):
        return True
    return bool(link and _INCLUSIVE.match(text, end)) and (link != "and" or "between" in text.lower())


def _through(first: int, last: int) -> list[int]:
    """Every year or every month of a range, or nothing if the range is too long to narrow a search."""
    is_yearly = last % PER_YEAR == WHOLE_YEAR
    span = [period for period in range(first, last + 1) if (period % PER_YEAR == WHOLE_YEAR) == is_yearly]
    return span if len(span) <= _MOST_PERIODS else []


def period_name(period: int) -> str:
    year, month = divmod(period, PER_YEAR)
    return str(year) if month == WHOLE_YEAR else f"{MONTHS[month].title()} {year}"


def words_of_name(name: str) -> tuple[str, ...]:
    """What a document's name says of its subject: its words, except for months."""
    words = re.findall(r"[^\W\d_]{2,}", _without_suffix(name))
    return tuple(word for word in words if word not in MONTH_NUMBERS)


def series_of_name(name: str) -> tuple[str, ...]:
    """What the issues of one periodical have in common: all of their names but the date."""
    return tuple(re.findall(r"[^\W_]+", _DATE_IN_NAME.sub(" ", _without_suffix(name))))


def _without_suffix(name: str) -> str:
    return PurePosixPath(name).with_suffix("").as_posix().casefold()


def date_of_name(name: str) -> int:
    """The first period in a document's own name, or else in its folders' names, or 0."""
    for part in (name.rpartition("/")[2], name):
        if periods := periods_in(part):
            return periods[0]
        if compact := _COMPACT_DATE.search(part):
            return int(compact["year"]) * PER_YEAR + int(compact["number"]) - 1
    return 0
