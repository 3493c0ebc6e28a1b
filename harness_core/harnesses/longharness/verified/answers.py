"""Traces each number in the final answer to its origin, for `bind_calculations` and its corrections.

A number must be an evidence value or a result, up to rounding and a scale of 100, 10,000 or a power of 1,000.
Dates are exempt. A number with no origin is questioned once. One that fits only a corrected value or a stale
result holds the answer back, however often it is submitted.
"""

from dataclasses import replace

from harness_core.harnesses.longharness.state import Evidence, EvidenceBank
from harness_core.harnesses.longharness.verified.calculations import Calculations
from harness_core.harnesses.longharness.verified.numbers import (
    Printed,
    fits,
    is_year,
    numbers_in,
    readings_in,
    without_dates,
)
from harness_core.harnesses.longharness.verified.values import current_figures, figures_of, outdated_figures

_LONGEST_CHECKED = 10_000


class AnswerCheck:
    """Sorts an answer's numbers into those with a current origin, an outdated one, or none."""

    def __init__(
        self, answer: str, cited: tuple[Evidence, ...], bank: EvidenceBank, calculations: Calculations
    ) -> None:
        self._text = text = without_dates(answer[:_LONGEST_CHECKED])
        self._bank = bank
        self._calculations = calculations
        self._outdated = outdated_figures(bank)
        results = [number for each in calculations.current for number in each.figures]
        self._current = sorted([*current_figures(bank), *results])
        self._meant = sorted([*(number for record in cited for number in figures_of(record)), *results])
        self._numbers = numbers_in(text)
        # A list may be written with no spaces: [100,200].
        readings = readings_in(text, commas_separate="[" in text)
        explained = {
            place for each in readings if self._is_current(each) for place in range(each.start, each.end)
        }
        self._unexplained = [
            number
            for number in self._numbers
            if any(text[place] != "," and place not in explained for place in range(number.start, number.end))
        ]

    @property
    def has_only_current_numbers(self) -> bool:
        return bool(self._numbers) and not self._unexplained

    def stale_origin(self) -> str | None:
        """Says which of its numbers only corrected evidence or a stale calculation accounts for."""
        for number in self._unexplained:
            shown = self._shown(number)
            # An answer often gives the size of a fall without its sign.
            size = replace(number, values=(number.values[0], -number.values[0]))
            if fits(size, self._current, scaled=False) and not set(number.values) & self._outdated.keys():
                continue
            for calculation in self._calculations.log.values():
                if calculation.is_stale and fits(size, calculation.figures):
                    latest = calculation.latest
                    redone = "" if latest.is_stale else f" It was redone as {latest.summary}."
                    return f"{shown} is the result of {calculation.id}, which is stale.{redone}"
            for value, origin in self._outdated.items():
                if fits(size, [value]):
                    return f"{shown} is {origin}."
        return None

    def without_origin(self) -> list[str]:
        stated = {number.values[0] for record in self._bank.valid for number in numbers_in(record.fact)}
        years = {f"{number:g}" for number in stated - self._outdated.keys() if is_year(number)}
        numbers = {self._shown(number): number for number in self._unexplained}
        return [
            shown
            for shown, number in numbers.items()
            if shown not in years and not fits(_rounded_to_its_zeros(number, shown), self._current)
        ]

    def _is_current(self, number: Printed) -> bool:
        """Whether it fits a current figure.

        A number that equals an outdated figure may be rescaled only to fit cited evidence or a result.
        Otherwise an outdated 12 would pass as an unrelated 12,345 in thousands.
        """
        if self._outdated.keys().isdisjoint(number.values):
            return fits(number, self._current)
        return fits(number, self._current, scaled=False) or fits(number, self._meant)

    def _shown(self, number: Printed) -> str:
        return ("-" if number.values[0] < 0 else "") + self._text[number.start : number.end]


def _rounded_to_its_zeros(number: Printed, shown: str) -> Printed:
    """Treats trailing zeros as rounding: 4,900 may be 4,862 to the nearest hundred."""
    digits = shown.replace(",", "").removeprefix("-")
    if not (digits.isdigit() and number.values[0]):
        return number
    return replace(number, precision=float("1" + digits[len(digits.rstrip("0")) :]))
