"""Questions in steps. Each takes the largest of some figures, which decides what the next is about.

A step hands on its port or good, and its figure sets the next step's month. If only the port or the good were
handed on, a reader could look up every candidate for every step at once.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from evaluators.benchmarks.errata.bulletin import Bulletin, Figure
from evaluators.benchmarks.generated import GOODS, Formula, month_name

Part = Literal["month", "good", "port"]
# How a reader values a figure.
Reader = Callable[[Figure], int]

_PARTS: tuple[Part, ...] = ("month", "good", "port")
_MONTHS_COMPARED, _PORTS_COMPARED = (3, 5), 3
_LARGEST_DIVISOR = 100
_TRIES_PER_LINK = 30
_SHARE_TURNED = 2 / 3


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
        return [Figure(port, good, month)._replace(**{self.part: each}) for each in self.candidates]


@dataclass(frozen=True)
class Chain:
    # The steps, and last the figures of the calculation.
    links: tuple[ChainStep, ...]
    calculation: Formula
    # The last issue that counts, if the question asks what was known on a date.
    as_of: int | None

    def follow(self, reader: Reader) -> list[list[Figure]]:
        followed, largest, value = [], Figure(0, 0, 0), 0
        for link in self.links:
            followed.append(link.figures(largest, value))
            value = reader(largest := max(followed[-1], key=reader))
        return followed

    def answer(self, reader: Reader) -> str | None:
        return self.calculation.answer([reader(figure) for figure in self.follow(reader)[-1]])


def is_turned(figures: list[Figure], bulletin: Bulletin, truth: Reader) -> bool:
    """Whether the tables alone give another largest figure."""
    return max(map(truth, figures)) != max(bulletin.settled[figure] for figure in figures)


class ChainDrawer:
    """Draws links within `period`, for a reader who knows the figures as `truth` does."""

    def __init__(self, bulletin: Bulletin, chance: random.Random, period: range, truth: Reader) -> None:
        self._bulletin, self._chance, self._period, self._truth = bulletin, chance, period, truth

    def draw(self, depth: int, inputs: int) -> tuple[ChainStep, ...] | None:
        """`None` if two figures tie for the largest."""
        links: list[ChainStep] = []
        largest, value, first = Figure(0, 0, 0), 0, self._chance.randrange(len(_PARTS))
        for step in range(depth):
            part = _PARTS[(first + step) % len(_PARTS)]
            for _ in range(_TRIES_PER_LINK if self._chance.random() < _SHARE_TURNED else 1):
                link = self._link(part, self._candidates(part), links)
                figures = link.figures(largest, value)
                if is_turned(figures, self._bulletin, self._truth):
                    break
            *_, second, largest = sorted(figures, key=self._truth)
            if (value := self._truth(largest)) == self._truth(second):
                return None
            links.append(link)
        return *links, self._link("month", tuple(range(inputs)), links)

    def _candidates(self, part: Part) -> tuple[int, ...]:
        publication = self._bulletin.publication
        if part == "port":
            return tuple(self._chance.sample(range(publication.ports), _PORTS_COMPARED))
        return tuple(range(publication.goods if part == "good" else self._chance.randint(*_MONTHS_COMPARED)))

    def _link(self, part: Part, candidates: tuple[int, ...], earlier: list[ChainStep]) -> ChainStep:
        """Every remainder leads to months within the period, so a wrong figure is not found out."""
        publication, chance = self._bulletin.publication, self._chance
        starts = self._period[: len(self._period) + 1 - (len(candidates) if part == "month" else 1)]
        divisor = min(_LARGEST_DIVISOR, len(starts) // 10 * 10 or len(starts)) if earlier else 1
        has_port = bool(earlier) and earlier[-1].part == "port"
        has_good = any(link.part == "good" for link in earlier)
        return ChainStep(
            part,
            candidates,
            chance.choice(starts[: len(starts) + 1 - divisor]),
            divisor,
            None if has_port or part == "port" else chance.randrange(publication.ports),
            None if has_good or part == "good" else chance.randrange(publication.goods),
        )


def wording(chain: Chain, bulletin: Bulletin) -> str:
    known = "as it finally stands"
    if chain.as_of is not None:
        known = f"as it stood on 15 {month_name(chain.as_of + 1)}, going only by the issues out by that day"
    lines = [f"Use every figure {known}. Figures are in tonnes. Ports are named here as in the first issue."]
    picked: dict[Part, str] = {}
    for step, link in enumerate(chain.links, 1):
        port = picked.get("port") if link.port is None else bulletin.name(link.port)
        good = picked.get("good") if link.good is None else GOODS[link.good]
        month = month_name(link.start)
        text = f"Step {step}. "
        if step > 1:
            text += f"Divide the figure from step {step - 1} by {link.divisor}, and count on from {month} "
            text += "by as many months as the remainder. "
            month = "the month reached"
        span = f"the {len(link.candidates)} months that begin with {month}"
        if step == len(chain.links):
            rounding = ", to two decimals" if chain.calculation.decimals else ""
            text += f"What is the {chain.calculation.name} of the monthly exports of {good} from {port} "
            text += f"over {span}{rounding}?"
        elif link.part == "month":
            text += f"Take the largest monthly figure for {good} from {port} in {span}."
        elif link.part == "good":
            text += f"Take the good of which {port} exported most in {month}, and its figure."
        else:
            *others, last = map(bulletin.name, link.candidates)
            text += f"Of {', '.join(others)} and {last}, take the port that exported most of {good} "
            text += f"in {month}, and its figure."
        lines.append(text)
        picked[link.part] = f"the {link.part} from step {step}"
    return "\n".join(lines)
