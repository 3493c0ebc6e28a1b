"""Calculations name their inputs by id, and are redone when an input is corrected.

A literal in the code is refused if it equals a corrected value or a stale result, also inside a string,
rounded to three or more digits, or in another unit. So is arithmetic on literals that comes to a corrected
value. The model writes an unrelated constant as `constant(12)`. The values of variables are not followed.
"""

import ast
import re
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property

from harness_core.episode import Episode
from harness_core.harnesses import corpus_tools
from harness_core.harnesses.longharness.state import Evidence, EvidenceBank
from harness_core.harnesses.longharness.verified.code import ID, Code, parse, read_code
from harness_core.harnesses.longharness.verified.numbers import Printed, Value, fits, numbers_in, tidy
from harness_core.harnesses.longharness.verified.values import current_figures, outdated_figures, value_of
from harness_core.tools import Refused

_FORMATTED = re.compile(r"-?[$€£]?\d+(,\d{3})*(\.\d+)?%?")
_SHOWN_CHARACTERS = 300
_SMALL_COUNT = 1000


@dataclass
class Calculation:
    id: str
    code: Code
    result: str
    # All the evidence that it rests on, directly or through other calculations.
    evidence: tuple[Evidence, ...]
    is_stale: bool = False
    redone_as: "Calculation | None" = field(default=None, repr=False)

    @cached_property
    def value(self) -> Value | None:
        """Its last line, if that is a number or a list of numbers."""
        last_line = self.result.rpartition("\n")[2].strip()
        # Python would read 4,100 as a pair.
        if _FORMATTED.fullmatch(last_line):
            last_line = re.sub(r"[^-\d.]", "", last_line)
        try:
            value = ast.literal_eval(parse(last_line, "eval"))
            return tidy(list(value) if isinstance(value, list | tuple) else value)
        except (Refused, ValueError, TypeError, OverflowError):
            return None

    @cached_property
    def figures(self) -> list[float]:
        """Every number that it printed, sorted."""
        return sorted(value for number in numbers_in(self.result) for value in number.values)

    @property
    def latest(self) -> "Calculation":
        calculation = self
        while calculation.redone_as:
            calculation = calculation.redone_as
        return calculation

    @property
    def summary(self) -> str:
        return f"{self.id} = {_clipped(self.result)}"

    def describe(self) -> str:
        if self.is_stale:
            return f"{self.id}: stale" + (f", redone as {self.redone_as.id}" if self.redone_as else "")
        return f"{self.summary}, from: {_clipped(self.code.text)}"


class Calculations:
    def __init__(self, episode: Episode, bank: EvidenceBank, *, bind_names: bool) -> None:
        self._episode = episode
        self._bank = bank
        self._bind_names = bind_names
        self.log: dict[str, Calculation] = {}

    @property
    def current(self) -> list[Calculation]:
        return [calculation for calculation in self.log.values() if not calculation.is_stale]

    def evidence_behind(self, ids: list[str] | tuple[str, ...]) -> tuple[Evidence, ...]:
        """The evidence behind these evidence and result ids. Raises `Refused` if any is not current."""
        behind: list[str] = []
        for each in ids:
            calculation = self.log.get(each)
            if calculation is None and each.startswith("C"):
                raise Refused(f"'{each}' is not the id of a result. Use one that calculate returned.")
            if calculation and calculation.is_stale:
                latest = calculation.latest
                advice = "Calculate it again." if latest.is_stale else f"Use {latest.summary}."
                raise Refused(f"{each} is stale. {advice}")
            behind += [record.id for record in calculation.evidence] if calculation else [each]
        return tuple(self._bank.citable(each) for each in dict.fromkeys(behind))

    def read_code(self, text: str) -> Code:
        code = read_code(text, self._bank.records.keys() | self.log.keys())
        return code if self._bind_names else replace(code, names=())

    def refuse_outdated_literals(self, code: Code) -> None:
        if found := self._outdated_literal(code):
            literal, origin = found
            raise Refused(
                f"{literal} is {origin}. Name the current value by its id. Only if you mean an unrelated "
                f"constant, write constant({literal})."
            )

    async def run(self, code: Code, evidence: tuple[Evidence, ...]) -> Calculation | str:
        """The calculation, or its error."""
        inputs = {name: self._value(name) for name in code.names}
        result, succeeded = await corpus_tools.calculate(self._episode, code.runnable, inputs)
        if not succeeded:
            return result
        calculation = Calculation(f"C{len(self.log) + 1}", code, result, evidence)
        self.log[calculation.id] = calculation
        return calculation

    async def propagate(self) -> list[Calculation]:
        """Marks as stale what a correction has just undermined, and redoes what can be. Returns the stale."""
        stale = []
        for calculation in self.current:
            code = calculation.code
            has_outdated_literal = self._outdated_literal(code) is not None
            if (
                has_outdated_literal
                or not all(record.is_valid for record in calculation.evidence)
                or any(self.log[name].is_stale for name in code.names if name in self.log)
            ):
                calculation.is_stale = True
                calculation.redone_as = None if has_outdated_literal else await self._redo(calculation)
                stale.append(calculation)
        return stale

    def _outdated_literal(self, code: Code) -> tuple[Value, str] | None:
        """Finds a literal that equals an outdated figure, perhaps rounded or scaled, and says its origin."""
        # A sign is an operator, so no literal has one.
        outdated = {abs(number): origin for number, origin in outdated_figures(self._bank).items()}
        # Arithmetic on literals may come to a stale result by chance, so it is compared only with corrected
        # evidence.
        literals = code.typed | (code.folded & outdated.keys())
        results = [number for each in self.current for number in each.figures]
        current = {abs(number) for number in (*current_figures(self._bank), *results)}
        for each in self.log.values():
            if each.is_stale:
                gone = set(map(abs, each.figures)) - current - each.code.typed
                outdated |= dict.fromkeys(gone, f"the result of {each.id}, which is stale")
        old_sizes, current_sizes = sorted(outdated), sorted(current)
        for literal in sorted(literals):
            if literal in outdated:
                return tidy(literal), outdated[literal]
            if (copy := _as_a_copy(literal)) and fits(copy, old_sizes) and not fits(copy, current_sizes):
                size = next(size for size in old_sizes if fits(copy, [size]))
                return tidy(literal), f"{tidy(size)} rounded or in another unit, {outdated[size]}"
        return None

    async def _redo(self, calculation: Calculation) -> Calculation | None:
        code = calculation.code
        latest = {name: (self.log.get(name) or self._bank.records[name]).latest.id for name in code.names}
        text = ID.sub(lambda name: latest.get(name[0], name[0]), code.text)
        if text == code.text:
            return None
        try:
            cited = [*latest.values(), *(record.latest.id for record in calculation.evidence)]
            redone = await self.run(self.read_code(text), self.evidence_behind(cited))
        except Refused:
            return None
        return redone if isinstance(redone, Calculation) else None

    def _value(self, name: str) -> Value:
        if name in self.log:
            value, advice = self.log[name].value, "Only a number or a list of numbers can be named."
        else:
            value, advice = value_of(self._bank.records[name]), "Add the evidence again, with its value."
        if value is None:
            raise Refused(f"{name} has no value. {advice}")
        return value


def _as_a_copy(literal: float) -> Printed | None:
    """The literal as a rounded copy of a figure, or `None` for a likely constant: 12, 0.5 or 1000."""
    number = Decimal(repr(literal)).normalize().as_tuple()
    if len(number.digits) < 2 or (literal < _SMALL_COUNT and float(literal).is_integer()):
        return None
    precision = 10.0 ** min(int(number.exponent), 0) if len(number.digits) > 2 else 0
    return Printed(0, 0, (literal,), precision)


def _clipped(text: str) -> str:
    text = "; ".join(text.splitlines())
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}..."
