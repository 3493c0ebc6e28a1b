"""Draws the steps of a question at random, so that notices decide where they lead."""

import random
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import cycle, islice

from evaluators.benchmarks.errata.bulletin import Bulletin, Figure, Notice
from evaluators.benchmarks.errata.chains import ChainStep, Part, Reader, follow, handed_on, is_turned

_PARTS: tuple[Part, ...] = ("month", "good", "port")
_MONTHS_COMPARED, _PORTS_COMPARED = (3, 5), 3
_LARGEST_DIVISOR = 100
_TRIES_PER_STEP = 30
_TRIES_PER_LATE_FIND = 3
_SHARE_TURNED = 2 / 3
# A late find comes at least one of these numbers of steps after the step that it overturns, unless the chain
# ends sooner.
_FEWEST_STEPS_LATE, _MOST_STEPS_LATE = (2, 3), 5
# With fewer misdated notices in the period, a late find takes too many tries to draw.
_FEWEST_MISDATED = 3


class ChainDrawer:
    """Draws steps about the months of `period`, for a reader of every issue up to `issue`."""

    def __init__(self, bulletin: Bulletin, chance: random.Random, period: range, issue: int) -> None:
        self._bulletin, self._chance, self._period, self._issue = bulletin, chance, period, issue
        self._truth: Reader = cache(partial(bulletin.as_known, issue=issue))
        self._misdated = [
            notice
            for notice in bulletin.misdated
            if notice.sequels[0].issue <= issue
            and notice.months[0] in period
            and notice.printed_months[0] in period
        ]
        # What the figures of each step differ in, and how many figures the last step has.
        self._parts: list[Part] = []
        self._inputs = 0

    def draw(self, depth: int, inputs: int, has_late_find: bool) -> tuple[ChainStep, ...] | None:
        """`None` if two figures tie for the largest, or if no place was found for a late find."""
        if has_late_find and len(self._misdated) < _FEWEST_MISDATED:
            return None
        first = self._chance.randrange(len(_PARTS))
        self._parts, self._inputs = [*islice(cycle(_PARTS), first, first + depth), "month"], inputs
        # The overturned step comes early, so that much work rests on it by the time that it is found.
        # It is not the first step, at which readers tend to survey the notices before they use any figure.
        earliest = min(self._chance.randint(1, depth // 3 + 1), depth - 1)
        steps: list[ChainStep] = []
        while len(steps) <= depth:
            if has_late_find and earliest <= len(steps):
                # The steps before it are kept for a few tries, since drawing them is the slow part.
                tries = (self._with_late_find(steps) for _ in range(_TRIES_PER_LATE_FIND))
                if not (steps := next(filter(None, tries), [])):
                    return None
                has_late_find = False
            else:
                steps.append(self._next_step(steps))
        compared = [sorted(map(self._truth, figures)) for figures in follow(steps[:-1], self._truth)]
        return None if any(each[-1] == each[-2] for each in compared) else tuple(steps)

    def _next_step(self, steps: list[ChainStep]) -> ChainStep:
        """Most often, a step whose largest figure is not the one that the tables give."""
        tries = self._tries(steps)
        step = next(tries)
        if self._is_last(steps) or self._chance.random() >= _SHARE_TURNED:
            return step
        handed = handed_on(steps, self._truth)
        return next(
            (each for each in tries if is_turned(each.figures(*handed), self._bulletin, self._truth)), step
        )

    def _with_late_find(self, steps: list[ChainStep]) -> list[ChainStep] | None:
        """Adds a step that depends on a misdated notice, and then steps that lead to that notice.

        A reader who has not seen the notice hands on a wrong figure. From there, a later step comes to the
        figure that the notice's text names. Looking up the notice's number then shows its amendment.
        """
        if not (overturned := self._step_overturned_by_notice(steps)):
            return None
        step, notice = overturned
        longer, soonest = [*steps, step], self._chance.choice(_FEWEST_STEPS_LATE)
        for steps_late in range(1, _MOST_STEPS_LATE + 1):
            is_due = steps_late >= soonest or self._is_last(longer)
            if is_due and (finding := self._step_that_finds(notice, longer)):
                return [*longer, finding]
            if self._is_last(longer):
                break
            longer.append(self._next_step(longer))
        return None

    def _step_overturned_by_notice(self, steps: list[ChainStep]) -> tuple[ChainStep, Notice] | None:
        handed = handed_on(steps, self._truth)
        for step in self._tries(steps):
            notice = self._chance.choice(self._misdated)
            aimed = self._aim(step, Figure(notice.port, notice.goods[0], notice.months[0]), *handed)
            if aimed and _differ(aimed.figures(*handed), self._truth, self._unaware_of(notice)):
                return aimed, notice
        return None

    def _step_that_finds(self, notice: Notice, steps: list[ChainStep]) -> ChainStep | None:
        """A step whose result the misdated text would change, so the reader must look the notice up."""
        unaware = self._unaware_of(notice)
        handed = handed_on(steps, unaware)
        named = Figure(notice.port, notice.goods[0], notice.printed_months[0])

        def unamended(figure: Figure) -> int:
            return self._bulletin.as_known(figure, notice.issue) if figure == named else unaware(figure)

        for step in self._tries(steps):
            aimed = self._aim(step, named, *handed)
            if aimed and (self._is_last(steps) or _differ(aimed.figures(*handed), unaware, unamended)):
                return aimed
        return None

    def _aim(self, step: ChainStep, target: Figure, before: Figure, value: int) -> ChainStep | None:
        """The step, moved so that a reader who is handed `before` and `value` comes to the target."""
        candidates = list(step.candidates)
        span = len(candidates) if step.part == "month" else 1
        start = target.month - self._chance.randrange(span) - value % step.divisor
        if start not in self._starts(span, step.divisor):
            return None
        if step.part == "port" and target.port not in candidates:
            candidates[self._chance.randrange(len(candidates))] = target.port
        port, good = None if step.port is None else target.port, None if step.good is None else target.good
        step = replace(step, candidates=tuple(candidates), start=start, port=port, good=good)
        return step if target in step.figures(before, value) else None

    def _tries(self, earlier: list[ChainStep]) -> Iterator[ChainStep]:
        """Random steps that could come next."""
        publication, chance, part = self._bulletin.publication, self._chance, self._parts[len(earlier)]
        names_port = part != "port" and not (earlier and earlier[-1].part == "port")
        names_good = part != "good" and not any(step.part == "good" for step in earlier)
        for _ in range(_TRIES_PER_STEP):
            span = 1
            if part == "month":
                span = self._inputs if self._is_last(earlier) else chance.randint(*_MONTHS_COMPARED)
                candidates = tuple(range(span))
            elif part == "port":
                candidates = tuple(chance.sample(range(publication.ports), _PORTS_COMPARED))
            else:
                candidates = tuple(range(publication.goods))
            room = len(self._starts(span, 1))
            divisor = min(_LARGEST_DIVISOR, room // 10 * 10 or room) if earlier else 1
            yield ChainStep(
                part,
                candidates,
                chance.choice(self._starts(span, divisor)),
                divisor,
                chance.randrange(publication.ports) if names_port else None,
                chance.randrange(publication.goods) if names_good else None,
            )

    def _starts(self, span: int, divisor: int) -> range:
        """From these months, every remainder stays within the period, so a wrong figure looks right."""
        return self._period[: len(self._period) + 2 - span - divisor]

    def _is_last(self, earlier: list[ChainStep]) -> bool:
        return len(earlier) == len(self._parts) - 1

    def _unaware_of(self, notice: Notice) -> Reader:
        return partial(self._bulletin.as_known, issue=self._issue, missed={notice})


def _differ(figures: list[Figure], one: Reader, other: Reader) -> bool:
    """Whether two readers get different results from a step with these figures."""
    return max(map(one, figures)) != max(map(other, figures))
