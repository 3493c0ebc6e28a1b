"""Finds how many calls an endpoint takes at once."""

import itertools
from typing import NamedTuple

_FIRST_LIMIT = 8.0
_RAMP_SECONDS = 0.1
_RAMP_FACTOR = 1.25
_FIRST_GAIN = 0.125
# One call in 1 / gain is refused once the limit has settled.
_LEAST_GAIN = 0.02
_REPLIES_THAT_PROVE_A_LIMIT = 10
# Some calls that count as in flight are still in our hands, so a capacity blurs by one part in this.
_BLUR = 25
# A full endpoint refuses one request after another. Chance seldom refuses this many in a row.
_RUN_OF_REFUSALS = 4
_REFUSALS_REMEMBERED = 256
_STRAY_SAMPLE, _COMMON_STRAY_SHARE = 200, 0.06


class Sent(NamedTuple):
    # Its place among the requests to its endpoint.
    number: int
    # The calls in flight, with it.
    load: int


class AdaptiveLimit:
    """A refusal comes back at once and a reply takes seconds, so the limit first grows with time.

    After that, each reply adds the gain and each refusal takes one off. Only a run of refusals cuts a limit
    that has worked: going over a real capacity brings one, and stray refusals would wear it down to nothing.
    """

    def __init__(self, ceiling: int) -> None:
        self._ceiling = ceiling
        self._numbers = itertools.count()
        self.restart()

    def restart(self) -> None:
        self._limit = min(_FIRST_LIMIT, self._ceiling)
        self._gain = _FIRST_GAIN
        self._ramping = True
        self._full_since: float | None = None
        self._proven = 1
        self._replies_at_this_limit = 0
        self._replies_since_cut = 0
        self._loads_of_refused: dict[int, int] = {}

    @property
    def value(self) -> int:
        return int(self._limit)

    def observe(self, in_flight: int, now: float) -> None:
        if not self._ramping or in_flight < self._limit / 2:
            self._full_since = None
        elif self._full_since is None:
            self._full_since = now
        elif now - self._full_since >= _RAMP_SECONDS and in_flight >= self.value:
            self._move_to(self._limit * _RAMP_FACTOR)
            self._full_since = now

    def replied(self, in_flight: int) -> None:
        if in_flight < self._limit / 2:
            return
        self._replies_at_this_limit += 1
        if self._replies_at_this_limit >= _REPLIES_THAT_PROVE_A_LIMIT:
            self._proven = max(self._proven, min(self.value, in_flight))
        self._move_to(self._limit + self._gain)
        self._replies_since_cut += 1
        if self._replies_since_cut * self._gain > 3:
            # Several refusals were due and none came: the capacity has grown.
            self._gain, self._replies_since_cut = min(self._gain * 2, 1), 0

    def sent(self, in_flight: int) -> Sent:
        return Sent(next(self._numbers), in_flight)

    def refused(self, request: Sent) -> None:
        served = self._served_before_a_run(request)
        if served is not None:
            if self._ramping:
                self._move_to(min(self._limit, served))
                self._proven = self.value
            elif self.value > served:
                self._move_to(self._limit - 1)
            self._proven = min(self._proven, self.value)
        elif not self._ramping and self.value > self._proven - self._proven // _BLUR:
            self._move_to(self._limit - 1)
        else:
            return
        self._gain = max(self._gain / 2, _LEAST_GAIN)
        self._ramping, self._replies_since_cut = False, 0

    def _served_before_a_run(self, request: Sent) -> int | None:
        """If this refusal is part of a run, the number of calls that the endpoint was serving."""
        refused = self._loads_of_refused
        refused[request.number] = request.load
        if len(refused) > _REFUSALS_REMEMBERED:
            del refused[next(iter(refused))]
        first = last = request.number
        while first - 1 in refused:
            first -= 1
        while last + 1 in refused:
            last += 1
        # Where many requests are refused singly, chance makes longer runs too.
        earlier = range(max(first - _STRAY_SAMPLE, 0), first)
        single = sum(n in refused and not (n - 1 in refused or n + 1 in refused) for n in earlier)
        are_strays_common = single > 1 + _COMMON_STRAY_SHARE * len(earlier)
        if last - first + 1 < _RUN_OF_REFUSALS + 3 * are_strays_common:
            return None
        return min(refused[number] for number in range(first, last + 1)) - 1

    def halve(self, in_flight: int) -> None:
        """For a server at which one call too many makes all fail, so that the limit must grow slowly."""
        self._move_to(min(self.value, in_flight) // 2)
        self._proven = min(self._proven, self.value)
        self._gain, self._ramping, self._replies_since_cut = _LEAST_GAIN, False, 0

    def _move_to(self, limit: float) -> None:
        before, self._limit = self.value, max(min(limit, self._ceiling), 1)
        if self.value != before:
            self._replies_at_this_limit = 0
