"""Finds how many concurrent calls an endpoint can serve, from which requests it refuses with a 429."""

import itertools
from collections import Counter, deque
from typing import NamedTuple

# The limit starts here and, while it is fully used, grows by a quarter every tenth of a second. It ramps up
# by time and not by replies, because a refusal comes back at once and a reply takes seconds.
_FIRST_LIMIT = 8.0
_RAMP_SECONDS = 0.1
# News of a full endpoint can come late, so the ramp is gentler once any request has been refused.
_RAMP_FACTOR, _RAMP_FACTOR_AFTER_A_REFUSAL = 1.35, 1.1
_FIRST_GAIN = 0.125
# After the ramp, each reply adds the gain to the limit and each refusal subtracts one, so the share of calls
# that are refused settles near the gain. Each cut halves the gain, down to this floor.
_LEAST_GAIN = 0.02
# A limit counts as proven once the endpoint has given this many replies under it.
_REPLIES_THAT_PROVE_A_LIMIT = 10
# A single refusal may take the limit this far below the proven one. The proven limit can be slightly too
# high, because calls that we are still sending or parsing count as in flight.
_SLACK_BELOW_PROVEN = 0.04
# This many consecutive requests refused mean that the endpoint is full. It takes more where stray refusals
# are common, since short runs then happen by chance.
_RUN_OF_REFUSALS, _RUN_AMONG_STRAYS = 4, 6
_REFUSALS_REMEMBERED = 256
# A burst is three refusals among the last five results.
_BURST_REFUSALS, _BURST_RESULTS = 3, 5
# A refusal at or below this share of a load that has worked is a stray: load did not cause it.
_LIGHT_LOAD = 0.8
# Stray refusals are ignored until they hit this share of the lightly loaded requests.
_NOTABLE_STRAY_SHARE = 0.03
# The count of calls being served is a moving average over as many replies as the limit, plus this many.
_SMOOTHING_REPLIES = 10


class Sent(NamedTuple):
    # The request's position among all those sent to its endpoint.
    number: int
    # The number of calls in flight when it was sent, including itself.
    load: int
    # The number of replies that the endpoint had given when it was sent.
    replies: int


class AdaptiveLimit:
    """The number of calls that may be in flight to one endpoint.

    It ramps up until a run of consecutive requests is refused. From then on replies raise it slowly and
    refusals lower it by one. Single refusals stop lowering it 4% below the proven limit, unless it is far
    above the number of calls really being served. Going lower takes a burst of refusals or, at an endpoint
    that also refuses at random, a run of them.
    """

    def __init__(self, ceiling: int) -> None:
        self._ceiling = ceiling
        self._numbers = itertools.count()
        self._replies = 0
        self.restart()

    def restart(self) -> None:
        self._limit = min(_FIRST_LIMIT, self._ceiling)
        self._gain = _FIRST_GAIN
        self._ramping = True
        self._full_since: float | None = None
        self._proven = 1
        # The estimated number of calls being served at once, and its peak since the endpoint was last full.
        self._serving = self._most_served = 0.0
        self._replies_at_this_limit = 0
        self._replies_since_cut = 0
        self._loads_of_refused: dict[int, int] = {}
        self._latest_were_refused: deque[bool] = deque(maxlen=_BURST_RESULTS)
        self._sent_at_load: Counter[int] = Counter()
        self._refused_at_load: Counter[int] = Counter()
        self._counted_from = 0
        self.has_stray_refusals = False

    @property
    def value(self) -> int:
        return int(self._limit)

    def observe(self, in_flight: int, now: float) -> None:
        if not self._ramping or in_flight < self._limit / 2:
            self._full_since = None
        elif self._full_since is None:
            self._full_since = now
        elif now - self._full_since >= _RAMP_SECONDS and in_flight >= self.value:
            factor = _RAMP_FACTOR_AFTER_A_REFUSAL if self._refused_at_load else _RAMP_FACTOR
            self._move_to(self._limit * factor)
            self._full_since = now

    def replied(self, request: Sent, in_flight: int) -> None:
        self._replies += 1
        # On average, as many replies come during a call as there are calls being served. Unlike the calls in
        # flight, this count leaves out those that are about to be refused.
        self._serving += (self._replies - request.replies - self._serving) / (self.value + _SMOOTHING_REPLIES)
        self._most_served = max(self._most_served, min(self._serving, self.value))
        self._latest_were_refused.append(False)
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
        self._sent_at_load[in_flight] += 1
        return Sent(next(self._numbers), in_flight, self._replies)

    def refused(self, request: Sent) -> None:
        self._refused_at_load[request.load] += request.number >= self._counted_from
        self._latest_were_refused.append(True)
        stray_share = self._stray_share()
        self.has_stray_refusals = stray_share > 0
        if run := self._run_with(request, stray_share):
            self._found_full(run)
        elif self._ramping:
            return
        elif stray_share and self.value < (worked := int(self._most_served) - 1):
            self._move_to(worked)  # The refusals that lowered the limit turned out to be strays.
            self._proven = self.value
            return
        elif not stray_share and sum(self._latest_were_refused) >= _BURST_REFUSALS:
            self._move_to(self._limit - 1)
            self._proven -= self._proven > self.value
        elif self._is_near_the_proven_limit or self._is_far_above_what_is_served:
            self._move_to(self._limit - 1)
        else:
            return
        self._gain = max(self._gain / 2, _LEAST_GAIN)
        self._ramping, self._replies_since_cut = False, 0

    @property
    def _is_near_the_proven_limit(self) -> bool:
        return self.value > self._proven - int(self._proven * _SLACK_BELOW_PROVEN)

    @property
    def _is_far_above_what_is_served(self) -> bool:
        is_measured = self._replies > 4 * (self.value + _SMOOTHING_REPLIES)
        return is_measured and _LIGHT_LOAD * (self.value - 1) > self._most_served

    def _stray_share(self) -> float:
        """The share of requests that are refused at a light load, or zero if it is too small to matter."""
        heaviest = _LIGHT_LOAD * (self.value if self._ramping else self._most_served)
        sent, refused = (
            sum(count for load, count in counts.items() if load <= heaviest)
            for counts in (self._sent_at_load, self._refused_at_load)
        )
        return refused / sent if refused > 1 and refused > _NOTABLE_STRAY_SHARE * sent else 0.0

    def _found_full(self, run: list[int]) -> None:
        served = max(min(run) - 1, 1)
        # During the ramp single refusals do not lower the limit, so the whole run is subtracted now.
        self._move_to(max(self._limit - (len(run) if self._ramping else 1), min(served, self._limit)))
        self._proven = min(served if self._ramping else self._proven, self.value)
        self._most_served = self._serving = min(self._serving, served)
        # Requests sent during the ramp arrive in any order, so their recorded loads are unreliable.
        if self._ramping:
            self._sent_at_load.clear()
            self._refused_at_load.clear()
            self._counted_from = next(self._numbers)

    def _run_with(self, request: Sent, stray_share: float) -> list[int]:
        """The loads at which the requests of this refusal's run were sent.

        Empty if it is not part of a run.
        """
        refused = self._loads_of_refused
        refused[request.number] = request.load
        if len(refused) > _REFUSALS_REMEMBERED:
            del refused[next(iter(refused))]
        first = last = request.number
        while first - 1 in refused:
            first -= 1
        while last + 1 in refused:
            last += 1
        if last - first + 1 < (_RUN_AMONG_STRAYS if stray_share else _RUN_OF_REFUSALS):
            return []
        return [refused[number] for number in range(first, last + 1)]

    def halve(self, in_flight: int) -> None:
        """For a server where one call too many fails all calls. The limit regrows slowly afterwards."""
        self._move_to(min(self.value, in_flight) // 2)
        self._proven, self._most_served = min(self._proven, self.value), 0.0
        self._gain, self._ramping, self._replies_since_cut = _LEAST_GAIN, False, 0

    def _move_to(self, limit: float) -> None:
        before, self._limit = self.value, max(min(limit, self._ceiling), 1)
        if self.value != before:
            self._replies_at_this_limit = 0
