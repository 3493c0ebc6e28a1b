"""What the publisher of a monthly bulletin did: its issues, its figures, and each notice that corrected one.

Months and issues are counted from 0. Ports and goods are indexes.
"""

import random
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from evaluators.benchmarks.generated import GOODS, TOWNS
from harness_core.settings import Settings

Correction = Literal["replacement", "difference", "unit", "swap"]
NoticeKind = Correction | Literal["renaming", "withdrawal", "reinstatement", "amendment"]
Share = Annotated[float, Field(ge=0, le=1)]

_MOST_FIGURES = 1_000_000
# All series have the same range, so that any candidate may turn out to be the largest.
_FIGURES = range(20_000, 40_000)
_ERRORS = range(200, 9_000)
_TONNES_PER_UNIT = (2, 5, 10)
_REVISED_AT_SECOND_PRINT = 0.25
_CORRECTED_TWICE = 0.1
_REINSTATED = 0.25
# A port's year has a unit or swap notice this many times as often as a figure has a notice of its own.
_WIDE_NOTICES_PER_YEAR = 3
_FEWEST_MONTHS_TO_REVIEW = 6
# Any number of wordings up to six divides this, so that each wording is as likely as the others.
_WORDINGS = 60
_MOST_YEARS_MISDATED = 4
# This is above every figure, so a search for a notice's number finds only notices.
_FIRST_NOTICE = 70_001


class Publication(Settings):
    """The settings that decide the documents. Most of them are a source of difficulty."""

    # The same seed and settings always give the same documents and questions.
    seed: int = 0
    # The number of monthly issues. `documents` x `ports` x `goods` may be at most a million.
    documents: int = Field(180, ge=24, le=1800)
    # The number of ports. Each has a table in every issue.
    ports: int = Field(24, ge=4, le=len(TOWNS) // 2)
    # The number of goods, which are the columns of each table.
    goods: int = Field(4, ge=2, le=len(GOODS))
    # The fewest and the most months that an issue's tables show.
    window: tuple[Annotated[int, Field(ge=2)], Annotated[int, Field(le=24)]] = (4, 8)
    # The share of figures that get a replacement or a difference. Three times this share of each port's years
    # get a notice of a unit or a swap. With 0, the tables alone answer each question.
    corrections: float = Field(0.12, ge=0, le=0.5)
    # How notices may correct a figure: with a new figure, a difference, another unit or two swapped columns.
    forms: tuple[Correction, ...] = Field(("replacement", "difference", "unit", "swap"), min_length=1)
    # The most months from a figure's last monthly print to its first notice, and from there to each next.
    longest_delay: int = Field(36, ge=1)
    # The share of notices that a later notice withdraws.
    withdrawn: Share = 0.25
    # The share of notices that give the number of a table in place of the port's name.
    by_table_number: Share = 0.3
    # The share of notices that give the wrong year, until a later one amends it. This applies only to
    # replacements and differences that name their port and are never withdrawn.
    misdated: Share = 0.1
    # The share of each port's years that a later review prints again, with stale figures.
    stale_reprints: Share = 0.5
    # The share of ports that get a new name.
    renamed: Share = 0.5
    # The share of issues that put the tables in a new order.
    table_moves: Share = 0.06
    # The share of issues that never came out.
    missing_issues: float = Field(0.05, ge=0, le=0.3)

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if (figures := self.documents * self.ports * self.goods) > _MOST_FIGURES:
            raise ValueError(f"documents x ports x goods is {figures:,}; the limit is {_MOST_FIGURES:,}")
        if self.window[0] > self.window[1]:
            raise ValueError("window gives the fewest months first, as in [4,8]")
        return self


class Figure(NamedTuple):
    port: int
    good: int
    month: int


@dataclass(eq=False)
class Notice:
    kind: NoticeKind
    issue: int
    # This picks one of the ways to word the notice.
    wording: int
    port: int = 0
    goods: tuple[int, ...] = ()
    months: range = range(0)
    # The months that its text gives. They differ from `months` if it is misdated.
    printed_months: range = range(0)
    # The new figure, the tonnes to add, or the tonnes in one unit.
    amount: int = 0
    # The issue by whose table number it names the port, if it does so.
    cited_issue: int | None = None
    # The correction that this notice withdraws, reinstates or amends.
    about: "Notice | None" = None
    # The later notices that are about this one, oldest first.
    sequels: list["Notice"] = field(default_factory=list)
    number: int = 0

    def months_corrected(self, issue: int) -> range:
        """The months that it changes, for a reader of every issue up to this one."""
        latest = [notice for notice in (self, *self.sequels) if notice.issue <= issue][-1:]
        if not latest or latest[0].kind == "withdrawal":
            return range(0)
        return self.months if latest[0].kind == "amendment" else self.printed_months


class Bulletin:
    def __init__(self, publication: Publication) -> None:
        self.publication = publication
        self._chance = random.Random(f"errata/{publication.seed}")
        self.issues = self._draw_issues()
        self.last_issue = self.issues[-1]
        # The months that each issue shows, and the issues that show each month.
        self.windows: dict[int, range] = {}
        self.prints: dict[int, list[int]] = defaultdict(list)
        # The ports in the order of each issue's tables.
        self.orders: dict[int, list[int]] = {}
        self._draw_layouts()

        self.notices: list[Notice] = []
        self.corrections: dict[Figure, list[Notice]] = defaultdict(list)
        self.misdated: list[Notice] = []
        self.provisional: dict[Figure, int] = {}
        self.settled: dict[Figure, int] = {}
        self.renamings: dict[int, Notice] = {}
        self._names = self._chance.sample(TOWNS, 2 * publication.ports)
        # By port and year, the issue that reviews it.
        self.reviews: dict[tuple[int, int], int] = {}
        for port in range(publication.ports):
            if self._happens(publication.renamed):
                self.renamings[port] = self._publish("renaming", self._chance.choice(self.issues[1:]), port)
            for start in range(0, publication.documents, 12):
                self._draw_year(port, range(start, min(start + 12, publication.documents)))
        for notice in list(self.notices):
            is_plain = len(notice.months) == 1 and notice.cited_issue is None and not notice.sequels
            if is_plain and self._happens(publication.misdated):
                self._misdate(notice)
        self._chance.shuffle(self.notices)
        self.notices.sort(key=lambda notice: notice.issue)
        for number, notice in enumerate(self.notices, _FIRST_NOTICE):
            notice.number = number

    def name(self, port: int, issue: int = 0) -> str:
        is_renamed = port in self.renamings and self.renamings[port].issue <= issue
        return self._names[2 * port + is_renamed]

    def as_printed(self, figure: Figure, issue: int) -> int:
        """The figure in this issue's monthly table. Those tables take no account of notices."""
        return (self.provisional if issue < self.settled_in(figure.month) else self.settled)[figure]

    def settled_in(self, month: int) -> int:
        """The issue that prints this month for the second time. The last months never get one."""
        return self.prints[month][1] if len(self.prints[month]) > 1 else self.last_issue + 1

    def as_known(self, figure: Figure, issue: int, missed: Container[Notice] = ()) -> int:
        """The figure for a reader of every issue up to this one, who has overlooked the `missed` notices."""
        value = self.as_printed(figure, issue)
        for notice in self.corrections.get(figure, ()):
            if figure.month not in notice.months_corrected(issue) or notice in missed:
                continue
            if notice.kind == "swap":
                value = self.settled[figure._replace(good=sum(notice.goods) - figure.good)]
            elif notice.kind == "unit":
                value *= notice.amount
            else:
                value = notice.amount + (value if notice.kind == "difference" else 0)
        return value

    def as_reviewed(self, figure: Figure) -> int:
        """A review shows the figures as they stood when the last month of its year was first printed."""
        return self.as_known(figure, self.prints[figure.month // 12 * 12 + 11][0])

    def as_last_printed(self, figure: Figure, issue: int) -> int:
        is_reviewed = self.reviews.get((figure.port, figure.month // 12), issue + 1) <= issue
        return self.as_reviewed(figure) if is_reviewed else self.as_printed(figure, issue)

    def _draw_issues(self) -> list[int]:
        """The issues that came out. The first and the last always do, and no two in a row are missing."""
        issues, last = [0], self.publication.documents - 1
        for issue in range(1, last):
            if issues[-1] != issue - 1 or not self._happens(self.publication.missing_issues):
                issues.append(issue)
        return [*issues, last]

    def _draw_layouts(self) -> None:
        order = list(range(self.publication.ports))
        for place, issue in enumerate(self.issues):
            start = issue + 1 - self._chance.randint(*self.publication.window)
            # The window must hold the months that the previous issue first printed, to settle them.
            start = max(min(start, self.issues[place - 2] + 1 if place > 1 else 0), 0)
            self.windows[issue] = range(start, issue + 1)
            for month in self.windows[issue]:
                self.prints[month].append(issue)
            if self._happens(self.publication.table_moves):
                order = self._chance.sample(order, len(order))
            self.orders[issue] = order

    def _draw_year(self, port: int, months: range) -> None:
        publication, chance = self.publication, self._chance
        figures = [Figure(port, *pair) for pair in product(range(publication.goods), months)]
        for figure in figures:
            self.settled[figure] = self.provisional[figure] = chance.choice(_FIGURES)
            if self._happens(_REVISED_AT_SECOND_PRINT):
                self.provisional[figure] += self._error()
        wide = [form for form in publication.forms if form in ("unit", "swap")]
        if wide and self._happens(_WIDE_NOTICES_PER_YEAR * publication.corrections):
            self._correct_several(chance.choice(wide), port, months)
        if single := [form for form in publication.forms if form in ("replacement", "difference")]:
            # A figure with a unit or swap notice gets no other, since their order would be hard to read.
            for figure in figures:
                if figure not in self.corrections and self._happens(publication.corrections):
                    self._correct_one(single, figure)
        review = self._later(self.prints[months[-1]][-1] + _FEWEST_MONTHS_TO_REVIEW)
        if review and len(months) == 12 and self._happens(publication.stale_reprints):
            self.reviews[port, months[0] // 12] = review

    def _correct_one(self, forms: Sequence[Correction], figure: Figure) -> None:
        previous = self.prints[figure.month][-1]
        for _ in range(1 + self._happens(_CORRECTED_TWICE)):
            if not (issue := self._later(previous)):
                return
            previous = issue
            form = self._chance.choice(forms)
            months = range(figure.month, figure.month + 1)
            notice = self._correct(form, issue, figure.port, (figure.good,), months)
            notice.amount = self._error() + (self.settled[figure] if form == "replacement" else 0)
            if self._happens(self.publication.by_table_number):
                notice.cited_issue = self._chance.choice(self.prints[figure.month])

    def _correct_several(self, form: Correction, port: int, year: range) -> None:
        months = year[self._chance.randrange(10) :][: self._chance.randint(3, 6)]
        if len(months) < 2 or not (issue := self._later(self.prints[months[-1]][-1])):
            return
        goods = tuple(self._chance.sample(range(self.publication.goods), 2 if form == "swap" else 1))
        notice = self._correct(form, issue, port, goods, months)
        if form == "unit":
            notice.amount = self._chance.choice(_TONNES_PER_UNIT)
            for month, printed in product(months, (self.provisional, self.settled)):
                printed[Figure(port, goods[0], month)] //= notice.amount

    def _correct(
        self, form: Correction, issue: int, port: int, goods: tuple[int, ...], months: range
    ) -> Notice:
        notice = self._publish(form, issue, port)
        notice.goods, notice.months, notice.printed_months = goods, months, months
        for good, month in product(goods, months):
            self.corrections[Figure(port, good, month)].append(notice)
        # Figures that were printed in another unit would be absurd without their notice.
        if form != "unit" and self._happens(self.publication.withdrawn) and (withdrawn := self._later(issue)):
            notice.sequels.append(self._publish("withdrawal", withdrawn, about=notice))
            if self._happens(_REINSTATED) and (reinstated := self._later(withdrawn)):
                notice.sequels.append(self._publish("reinstatement", reinstated, about=notice))
        return notice

    def _misdate(self, notice: Notice) -> None:
        """Makes the notice name the same month of another year, and publishes the amendment."""
        years = self._chance.randint(1, _MOST_YEARS_MISDATED) * self._chance.choice((-1, 1))
        named = Figure(notice.port, notice.goods[0], notice.months[0] + 12 * years)
        has_left_tables = named in self.settled and self.prints[named.month][-1] < notice.issue
        if has_left_tables and named not in self.corrections and (amended := self._later(notice.issue)):
            notice.printed_months = range(named.month, named.month + 1)
            notice.sequels.append(self._publish("amendment", amended, about=notice))
            self.corrections[named].append(notice)
            self.misdated.append(notice)

    def _publish(self, kind: NoticeKind, issue: int, port: int = 0, about: Notice | None = None) -> Notice:
        self.notices.append(Notice(kind, issue, self._chance.randrange(_WORDINGS), port, about=about))
        return self.notices[-1]

    def _later(self, issue: int) -> int | None:
        """An issue some months after this one, unless the bulletin has ended by then."""
        place = bisect_left(self.issues, issue + self._chance.randint(1, self.publication.longest_delay))
        return self.issues[place] if place < len(self.issues) else None

    def _error(self) -> int:
        return self._chance.choice(_ERRORS) * self._chance.choice((-1, 1))

    def _happens(self, share: float) -> bool:
        return self._chance.random() < share
