"""OfficeQA's answer matching, as of the publisher's commit 7b9a3c1.

Its oddities are kept on purpose, because scores are comparable with published ones only if every verdict is
the same.
"""

import re
from functools import cached_property, lru_cache
from typing import NamedTuple

from evaluators.scoring.final_answer import final_answer

LONGEST_ANSWER = 250
_UNIT_REACH = 20

_CURRENCY = "[$£€¥₹¢₩₽]"
_AMOUNT = r"(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?"
_CURRENCY_SIGN = re.compile(_CURRENCY)
_ACCOUNTING_NEGATIVE = re.compile(rf"\(\s*(?:({_CURRENCY})\s*)?({_AMOUNT})\s*\)")
_THOUSANDS_RUN = re.compile(r"(?<![\d.])\d{1,3}(?:,\d{3})+(?!\d)")
_TOKEN = re.compile(r"(-?\d+\.?\d*)%?")
_LIST_ITEM = re.compile(rf"(-?{_AMOUNT})%?")
_BRACKETED = re.compile(r"\[([^\[\]]+)\]")
_DIGIT = re.compile(r"\d")
_UNITS = {
    "trillion": re.compile(r"\btrillions?\b"),
    "billion": re.compile(r"\b(?:billions?|b)\b"),
    "million": re.compile(r"\b(?:millions?|m)\b"),
    "thousand": re.compile(r"\b(?:thousands?|k)\b"),
}
_SCALE_WORD = re.compile(r"\b(?:(?:trillion|billion|million|thousand|hundred)s?|percent|percentage)\b")
_INNER_PERCENT = re.compile(r"\b%\b")
_PUNCTUATION = re.compile(r"[^\w\s]")
_ASIDE = re.compile(r"\([^)]*\)")
_MARKUP = re.compile(r"<[^<>]*>")


def score_answer(truth: str, prediction: str, tolerance: float = 0.0) -> float:
    """1.0 if OfficeQA counts the prediction as right, else 0.0. A tolerance of 0.05 allows an error of 5%."""
    if not (isinstance(truth, str) and isinstance(prediction, str) and truth and 0 <= tolerance <= 1):
        return 0.0
    answer = final_answer(prediction)
    return float(_is_bare(answer) and _agree(_read(truth), _read(answer), tolerance))


def has_number(text: str) -> bool:
    """Whether the rules compare this truth by its numbers, and not as text."""
    return _DIGIT.search(text) is not None


class _Number(NamedTuple):
    value: float
    unit: str | None = None

    def accepts(self, predicted: "_Number", tolerance: float) -> bool:
        if self.unit and predicted.unit and self.unit != predicted.unit:
            return False
        if self.value == 0:
            return predicted.value == 0
        return abs(self.value - predicted.value) / abs(self.value) <= tolerance


class _Reading:
    """A key or an answer, parsed into its numbers and words."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.tidy = " ".join(text.replace("\N{MINUS SIGN}", "-").split())
        plain = _THOUSANDS_RUN.sub(lambda run: run[0].replace(",", ""), _without_money(self.tidy))
        self.numbers = [_Number(float(token[1]), _unit_near(token)) for token in _TOKEN.finditer(plain)]
        self.numbers_but_years = [number for number in self.numbers if not _is_year(number.value)]

    @cached_property
    def label(self) -> str:
        words = _SCALE_WORD.sub("", _TOKEN.sub("", self.tidy.lower()).replace(",", ""))
        label = " ".join(_PUNCTUATION.sub(" ", _INNER_PERCENT.sub("", words)).split())
        return label if len(label) > 1 else ""

    @cached_property
    def words(self) -> list[str]:
        return _ASIDE.sub("", self.text.strip().lower().strip('"').strip("'")).split()

    @cached_property
    def bracket_body(self) -> str | None:
        before, *rest = _BRACKETED.split(self.tidy)
        return rest[0] if len(rest) == 2 and not has_number(before + rest[1]) else None

    @cached_property
    def is_ordered_list(self) -> bool:
        return len(self.numbers) > 1 and self.bracket_body is not None and self.lists(self.numbers, 0)

    def lists(self, expected: list[_Number], tolerance: float) -> bool:
        """Whether splitting the text at some of its commas gives these numbers, in order.

        A comma may separate two items or two groups of digits. Tracking the positions at which the next item
        can start avoids trying every combination.
        """
        pieces = (self.bracket_body or self.tidy).split(",")
        starts = {0}
        for number in expected:
            starts = {
                end
                for start in starts
                for end in range(start + 1, len(pieces) + 1)
                if (item := _list_item(",".join(pieces[start:end]))) and number.accepts(item, tolerance)
            }
        return len(pieces) in starts


# Cached, because each answer is scored at several tolerances, and each key against many answers.
_read = lru_cache(maxsize=1 << 14)(_Reading)


def _is_bare(answer: str) -> bool:
    return (
        0 < len(answer) <= LONGEST_ANSWER
        and len(answer.splitlines()) == 1
        and "unable to determine" not in answer.lower()
    )


def _agree(truth: _Reading, answer: _Reading, tolerance: float) -> bool:
    expected = truth.numbers
    if not expected:
        return not answer.numbers and truth.words == answer.words
    if _MARKUP.search(answer.text):
        return False
    years_count = len(truth.numbers_but_years) < len(expected) or (len(expected) == 1 and truth.label)
    given = answer.numbers if years_count else answer.numbers_but_years
    if truth.is_ordered_list:
        return answer.lists(expected, tolerance) or (
            len(given) == len(expected)
            and all(number.accepts(other, tolerance) for number, other in zip(expected, given, strict=True))
        )
    return (
        len(given) == len(expected)
        and all(any(number.accepts(other, tolerance) for other in given) for number in expected)
        and _labels_agree(truth, answer)
    )


def _labels_agree(truth: _Reading, answer: _Reading) -> bool:
    if not truth.label:
        return True
    return bool(answer.label) and (truth.label in answer.label or answer.label in truth.label)


def _is_year(value: float) -> bool:
    return 1900 <= value <= 2100 and value.is_integer()


def _without_money(text: str) -> str:
    return _CURRENCY_SIGN.sub("", _ACCOUNTING_NEGATIVE.sub(_as_negative, text))


def _as_negative(brackets: re.Match[str]) -> str:
    currency, amount = brackets.groups()
    return brackets[0] if not currency and _is_year(float(amount.replace(",", ""))) else f"-{amount}"


def _unit_near(token: re.Match[str]) -> str | None:
    around = token.string[max(token.start() - _UNIT_REACH, 0) : token.end() + _UNIT_REACH].lower()
    if around == around.upper():  # A shortcut for the many answers that have no letters.
        return None
    return next((unit for unit, pattern in _UNITS.items() if pattern.search(around)), None)


def _list_item(text: str) -> _Number | None:
    item = _LIST_ITEM.fullmatch(_without_money(text.strip()))
    return _Number(float(item[1].replace(",", ""))) if item else None
