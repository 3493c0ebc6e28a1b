"""Questions in steps. Each takes the largest of some figures, which decides what the next is about."""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from evaluators.benchmarks.errata.bulletin import Bulletin, Figure
from evaluators.benchmarks.generated import GOODS, Calculation, month_name

Part = Literal["month", "good", "port"]
# How a reader values a figure.
Reader = Callable[[Figure], int]

# Each step picks the part that the step after it needs.
_PARTS: tuple[Part, ...] = ("month", "good", "port")
_MONTHS_COMPARED, _PORTS_COMPARED = (4, 6), 3
_TRIES_PER_LINK = 30


@dataclass(frozen=True)
class Link:
    """One step. Parts that it neither compares nor names are those that earlier steps left."""

    part: Part
    candidates: tuple[int, ...]
    # The parts that the question names outright.
    named: dict[Part, int]

    def figures(self, before: Figure) -> list[Figure]:
        fixed = before._replace(**{str(part): value for part, value in self.named.items()})
        return [fixed._replace(**{self.part: candidate}) for candidate in self.candidates]


@dataclass(frozen=True)
class Chain:
    links: tuple[Link, ...]
    # The months of the calculation. After a step that picks a month, they are counted from that one.
    months: range
    named: dict[Part, int]
    calculation: Calculation
    # The last issue that counts, if the question asks what was known on a date.
    as_of: int | None

    def follow(self, reader: Reader) -> tuple[list[list[Figure]], list[Figure]]:
        """The figures that each step compares, and those of the calculation."""
        compared, figure = [], Figure(0, 0, 0)
        for link in self.links:
            compared.append(link.figures(figure))
            figure = max(compared[-1], key=reader)
        start = figure.month if self.follows_a_month else 0
        return compared, Link("month", tuple(start + month for month in self.months), self.named).figures(
            figure
        )

    def answer(self, reader: Reader) -> str | None:
        return self.calculation.answer([reader(figure) for figure in self.follow(reader)[1]])

    @property
    def follows_a_month(self) -> bool:
        return bool(self.links) and self.links[-1].part == "month"


class ChainDrawer:
    """Draws chains within `period`, for a reader who knows the figures as `truth` does."""

    def __init__(self, bulletin: Bulletin, chance: random.Random, period: range, truth: Reader) -> None:
        self._bulletin, self._chance, self._period, self._truth = bulletin, chance, period, truth

    def draw(self, depth: int, inputs: int, calculation: Calculation, as_of: int | None) -> Chain | None:
        """`None` if two figures tie for the largest."""
        links: list[Link] = []
        figure, first = Figure(0, 0, 0), self._chance.randrange(len(_PARTS))
        for step in range(depth):
            part = _PARTS[(first + step) % len(_PARTS)]
            link = self._turned_link(part, links, figure, room=inputs if step == depth - 1 else 0)
            values = sorted(map(self._truth, link.figures(figure)))
            if values[-1] == values[-2]:
                return None
            links.append(link)
            figure = max(link.figures(figure), key=self._truth)
        chain = Chain(tuple(links), self._span(inputs), self._named("month", links), calculation, as_of)
        return replace(chain, months=range(1, inputs + 1), named={}) if chain.follows_a_month else chain

    def _turned_link(self, part: Part, earlier: list[Link], before: Figure, room: int) -> Link:
        """Two steps in three are, if one can be found, such that the tables alone point the wrong way."""
        for _ in range(_TRIES_PER_LINK if self._chance.random() < 2 / 3 else 1):
            link = Link(part, self._candidates(part, room), self._named(part, earlier))
            figures = link.figures(before)
            if max(figures, key=self._truth) != max(figures, key=self._bulletin.settled.__getitem__):
                break
        return link

    def _candidates(self, part: Part, room: int) -> tuple[int, ...]:
        """`room` is the number of months that must be left after each candidate month."""
        if part == "month":
            count = self._chance.randint(*_MONTHS_COMPARED)
            return tuple(self._span(count + room)[:count])
        if part == "port":
            return tuple(self._chance.sample(range(self._bulletin.publication.ports), _PORTS_COMPARED))
        return tuple(range(self._bulletin.publication.goods))

    def _named(self, part: Part, earlier: list[Link]) -> dict[Part, int]:
        """A part that no step has picked is named. So is the port, unless the last step picked it."""
        picked = {link.part for link in earlier if link.part != "port" or link is earlier[-1]}
        choices: dict[Part, range] = {
            "month": self._period,
            "good": range(self._bulletin.publication.goods),
            "port": range(self._bulletin.publication.ports),
        }
        return {
            other: self._chance.choice(choices[other]) for other in _PARTS if other not in {part, *picked}
        }

    def _span(self, length: int) -> range:
        return self._period[self._chance.randint(0, len(self._period) - length) :][:length]


def wording(chain: Chain, bulletin: Bulletin) -> str:
    words: dict[Part, Callable[[int], str]] = {
        "month": month_name,
        "good": GOODS.__getitem__,
        "port": bulletin.name,
    }
    known: dict[Part, str] = {}
    if chain.as_of is None:
        lines = ["Use every figure as it finally stands."]
    else:
        lines = [
            f"Use every figure as it stood on 15 {month_name(chain.as_of + 1)}, going only by the issues "
            "that had come out by that day."
        ]
    lines[0] += " Ports are named here as in the first issue."
    for step, link in enumerate(chain.links, 1):
        known |= {part: words[part](value) for part, value in link.named.items()}
        names = [words[link.part](candidate) for candidate in link.candidates]
        if link.part == "month":
            choice = f"Of the months {names[0]} to {names[-1]} inclusive, take the one in which"
            choice += f" {known['port']} exported the most tonnes of {known['good']}"
        elif link.part == "good":
            choice = f"Take the good of which {known['port']} exported the most tonnes in {known['month']}"
        else:
            choice = f"Of {', '.join(names[:-1])} and {names[-1]}, take the port that"
            choice += f" exported the most tonnes of {known['good']} in {known['month']}"
        lines.append(f"Step {step}. {choice}.")
        known[link.part] = f"the {link.part} from step {step}"
    known |= {part: words[part](value) for part, value in chain.named.items()}
    span = f"the months {month_name(chain.months[0])} to {month_name(chain.months[-1])} inclusive"
    if chain.follows_a_month:
        span = f"the {len(chain.months)} months that directly follow {known['month']}"
    rounding = " to two decimals" if chain.calculation.decimals else ""
    lines.append(
        f"What is the {chain.calculation.name} of the monthly exports of {known['good']} from "
        f"{known['port']} over {span}, in tonnes{rounding}?"
    )
    return "\n".join(lines)
