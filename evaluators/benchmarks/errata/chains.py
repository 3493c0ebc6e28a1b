"""Questions in steps. Each step takes the largest of some figures, which decides what the next is about.

A step hands on its port or good, and its figure sets the next step's month. If only the port or the good were
handed on, a reader could look up every candidate for every step at once.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from evaluators.benchmarks.errata.bulletin import Bulletin, Figure
from evaluators.benchmarks.generated import GOODS, Formula, month_name

Part = Literal["month", "good", "port"]
# How a reader values a figure.
Reader = Callable[[Figure], int]


@dataclass(frozen=True)
class ChainStep:
    """The figures of one step, or of the calculation. They differ in one part."""

    part: Part
    # Goods, ports, or months counted from the step's own.
    candidates: tuple[int, ...]
    # The step's month is `start`, plus the remainder when the figure before is divided by `divisor`.
    start: int
    divisor: int
    # `None` for the one that an earlier step picked.
    port: int | None
    good: int | None

    def figures(self, before: Figure, value: int) -> list[Figure]:
        port = before.port if self.port is None else self.port
        good = before.good if self.good is None else self.good
        month = self.start + value % self.divisor
        if self.part == "month":
            return [Figure(port, good, month + offset) for offset in self.candidates]
        if self.part == "good":
            return [Figure(port, each, month) for each in self.candidates]
        return [Figure(each, good, month) for each in self.candidates]


def follow(steps: Sequence[ChainStep], reader: Reader) -> list[list[Figure]]:
    """The figures that this reader comes to at each step."""
    followed: list[list[Figure]] = []
    for step in steps:
        followed.append(step.figures(*_largest_of_latest(followed, reader)))
    return followed


def handed_on(steps: Sequence[ChainStep], reader: Reader) -> tuple[Figure, int]:
    """The figure and value that this reader takes from these steps into the next one."""
    return _largest_of_latest(follow(steps, reader), reader)


def _largest_of_latest(followed: list[list[Figure]], reader: Reader) -> tuple[Figure, int]:
    """Before the first step there is no such figure, and that step ignores what it is handed."""
    if not followed:
        return Figure(0, 0, 0), 0
    return (largest := max(followed[-1], key=reader)), reader(largest)


@dataclass(frozen=True)
class Chain:
    # The last of these holds the figures of the calculation.
    steps: tuple[ChainStep, ...]
    calculation: Formula
    # The last issue that counts, if the question asks what was known on a date.
    as_of: int | None

    def answer(self, reader: Reader) -> str | None:
        return self.calculation.answer([reader(figure) for figure in follow(self.steps, reader)[-1]])


def is_turned(figures: list[Figure], bulletin: Bulletin, truth: Reader) -> bool:
    """Whether the tables alone give another largest figure."""
    return max(map(truth, figures)) != max(bulletin.settled[figure] for figure in figures)


def wording(chain: Chain, bulletin: Bulletin) -> str:
    known = "as it finally stands"
    if chain.as_of is not None:
        known = f"as it stood on 15 {month_name(chain.as_of + 1)}, going only by the issues out by that day"
    lines = [
        f"Use every figure {known}. Figures are in tonnes. Ports are named here as in the first issue. "
        "Counting on by 0 months leaves the month as it is."
    ]
    picked: dict[Part, str] = {}
    for number, step in enumerate(chain.steps, 1):
        port = picked.get("port") if step.port is None else bulletin.name(step.port)
        good = picked.get("good") if step.good is None else GOODS[step.good]
        month = month_name(step.start)
        text = f"Step {number}. "
        if number > 1:
            text += f"Divide the figure from step {number - 1} by {step.divisor}, and count on from {month} "
            text += "by as many months as the remainder. "
            month = "the month reached"
        span = f"the {len(step.candidates)} months that begin with {month}"
        if number == len(chain.steps):
            rounding = ", to two decimals" if chain.calculation.decimals else ""
            text += f"What is the {chain.calculation.name} of the monthly exports of {good} from {port} "
            text += f"over {span}{rounding}?"
        elif step.part == "month":
            text += f"Take the largest monthly figure for {good} from {port} in {span}."
        elif step.part == "good":
            text += f"Take the good of which {port} exported most in {month}, and its figure."
        else:
            *others, last = map(bulletin.name, step.candidates)
            text += f"Of {', '.join(others)} and {last}, take the port that exported most of {good} "
            text += f"in {month}, and its figure."
        lines.append(text)
        picked[step.part] = f"the {step.part} from step {number}"
    return "\n".join(lines)
