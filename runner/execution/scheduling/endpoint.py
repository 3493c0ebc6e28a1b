"""One endpoint's state: its concurrency, its quotas, and whether it is up."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness_core.backbones.backbone import Backbone
from harness_core.backbones.gate import LEAST_REPLY_TOKENS, UNTIMED_TOKENS_PER_SECOND, CallReport, Result
from runner.execution.scheduling.concurrency import AdaptiveLimit, Sent

# An endpoint is down after this many failures in a row, if that is also more than the calls in flight. It
# then gets one probe request at a time, at intervals that double from the first value to the longest.
_FAILURES_OF_AN_OUTAGE = 5
_FIRST_PROBE_SECONDS = 1.0
_LONGEST_PROBE_SECONDS = 15.0
_ANSWERS = (Result.REPLIED, Result.OVERFLOW, Result.FILTERED, Result.MISCONFIGURED)
# A 500, a stall or a garbled reply may be caused by one bad request as well as by an outage.
_AMBIGUOUS = (Result.FAILED, Result.LOST)
# Such failures count once for each job, so the last few jobs of a run could never show an outage. If at least
# two have each repeated their failure this often, they wait as in an outage instead of using up their tries.
_REPEATS_THAT_SUGGEST_AN_OUTAGE = 2
# This many such results in a row make us give up on the endpoint. Rejected requests and failed connections
# count only until its first answer, when they most likely mean a wrong setting.
_HOPELESS_AFTER = {Result.HOPELESS: 3, Result.REJECTED: 8, Result.UNREACHABLE: 4}
# A server that was started together with the run gets this long to begin listening.
_SECONDS_TO_COME_UP = 2.5
# The measured speed of output is trusted once this many long replies have been timed.
_REPLIES_THAT_SHOW_A_PACE = 5


class Quota:
    """Spreads a per-minute quota evenly: each use delays the next by its share of the minute."""

    def __init__(self, per_minute: float | None) -> None:
        self._seconds_each = 60 / per_minute if per_minute else 0.0
        self.free_at = 0.0

    def use(self, amount: float, now: float) -> None:
        self.free_at = max(self.free_at, now) + amount * self._seconds_each

    def correct(self, amount: float) -> None:
        self.free_at += amount * self._seconds_each


@dataclass
class RepliesSeen:
    """What an endpoint's replies in this run tell about its next ones."""

    longest: int = 0
    has_tool_calls: bool = False
    # Whether a limit that we lowered has cut a reply off.
    has_cut_a_reply: bool = False
    # Whether it has billed more tokens than a request allowed, in which case lowering the limit saves
    # nothing.
    ignores_limits: bool = False
    _timed: int = 0
    _fastest: float = 0.0

    @property
    def most_tokens_per_second(self) -> float:
        return (
            2 * self._fastest
            if self._timed >= _REPLIES_THAT_SHOW_A_PACE
            else max(2 * self._fastest, UNTIMED_TOKENS_PER_SECOND)
        )

    def add(self, report: CallReport, limit: int) -> None:
        self.longest = max(self.longest, report.output_tokens)
        self.has_tool_calls |= report.has_tool_calls
        self.has_cut_a_reply |= report.result == Result.ADJUSTED and report.output_tokens > 0
        self.ignores_limits |= report.output_tokens > limit * 1.05 > 0
        # The time of a short reply is mostly the wait for its first token.
        if report.output_tokens >= LEAST_REPLY_TOKENS and report.seconds:
            self._timed += 1
            self._fastest = max(self._fastest, report.output_tokens / report.seconds)


class Endpoint:
    def __init__(self, backbones: Sequence[Backbone], concurrency: int) -> None:
        """Among the backbones that share it, the lowest quota and the longest `outage_seconds` apply."""
        self.backbones = backbones
        self.backbone = backbones[0]
        self.limit = AdaptiveLimit(min(concurrency, self.backbone.most_calls_in_flight or concurrency))
        self.in_flight = 0
        self.replies = 0
        self.replies_seen = RepliesSeen()
        self._overloaded_at = 0.0
        # Why we have stopped calling it, if we have.
        self.given_up: str | None = None
        # The jobs whose current call has had an ambiguous failure, each with the time of the first one.
        self.suspects: dict[str, float] = {}
        # The jobs that are backing off after a 429.
        self.resting: set[str] = set()
        self._requests = Quota(min(filter(None, (b.requests_per_minute for b in backbones)), default=None))
        self._tokens = Quota(min(filter(None, (b.tokens_per_minute for b in backbones)), default=None))
        self._patience = max(backbone.outage_seconds for backbone in backbones)
        # When the latest request that got an answer was sent.
        self._worked_at = 0.0
        self._last_reason = ""
        self._failing_since = self._next_probe = 0.0
        self._forget_failures()

    def _forget_failures(self) -> None:
        self._failures: list[Result] = []
        self._failed_jobs: set[str] = set()
        self._down_since: float | None = None
        self._probe_seconds = _FIRST_PROBE_SECONDS
        self._repeated_failures = 0
        self._seems_hopeless = self._has_had_its_chance = self._is_outage_in_doubt = False

    @property
    def is_down(self) -> bool:
        return self._down_since is not None

    def has_room(self, now: float) -> bool:
        if self._seems_hopeless or now < self.free_at():
            return False
        if self.is_down:
            return self.in_flight == 0
        self.limit.observe(self.in_flight, now)
        return self.in_flight < self.limit.value

    def free_at(self) -> float:
        """The earliest time at which the quotas, and any wait between probes, allow another request."""
        return max(self._requests.free_at, self._tokens.free_at, self._next_probe if self.is_down else 0)

    def send(self, tokens: int, now: float) -> Sent:
        self.in_flight += 1
        self._requests.use(1, now)
        self._tokens.use(tokens, now)
        return self.limit.sent(self.in_flight)

    def release(self, tokens_claimed: int, tokens_used: int = 0) -> None:
        self.in_flight -= 1
        self._tokens.correct(tokens_used - tokens_claimed)

    def learn(self, report: CallReport, job_id: str, sent: Sent, sent_at: float, now: float) -> None:
        """Updates the endpoint's state from a request that it answered or failed. Call `release` first."""
        was_probe = self._down_since is not None and sent_at > self._down_since
        if report.result in _ANSWERS:
            if was_probe:
                self.limit.restart()
            self.limit.replied(sent, self.in_flight + 1)
            self.replies += 1
            self._worked_at = max(self._worked_at, sent_at)
            self.suspects.pop(job_id, None)
            self._forget_failures()
            return
        if report.result == Result.OVERLOADED:
            # The server fails all its calls together, so the limit is cut once for them all.
            if sent_at > self._overloaded_at:
                self.limit.halve(self.in_flight + 1)
                self._overloaded_at = now
            return
        if report.result == Result.RATE_LIMITED:
            self.limit.refused(sent)
            self.resting.add(job_id)
        if not self._speaks_of_the_endpoint(report.result, job_id, now) and not self.is_down:
            self._pause_if_few_jobs_keep_failing(now)
            return
        if not self._failures:
            self._failing_since = now
        self._failures.append(report.result)
        self._last_reason = report.reason
        self._seems_hopeless |= self._is_hopeless(report.result, now)
        if report.result not in (Result.REJECTED, Result.HOPELESS):
            self._pause_if_down(report, was_probe, now)

    def check_patience(self, now: float) -> None:
        """Gives up on a dead endpoint, but not while a call is in flight, as that one may still succeed."""
        if self.given_up or self.in_flight:
            return
        if self._seems_hopeless:
            self.given_up = self._last_reason
        elif self._has_had_its_chance and now - self._failing_since >= self._patience:
            if self._is_outage_in_doubt and len(self._failed_jobs) < _FAILURES_OF_AN_OUTAGE:
                # The requests themselves may be at fault. They use up their tries, and other jobs go on.
                self._down_since = None
            else:
                self.given_up = f"down for {self._patience:g} seconds (outage_seconds). {self._last_reason}"

    def seconds_down(self, now: float) -> float:
        return now - self._failing_since if self.is_down else 0.0

    def _speaks_of_the_endpoint(self, result: Result, job_id: str, now: float) -> bool:
        """Whether this failure is evidence of an outage.

        An ambiguous failure counts once for each job, and not at all if a later request has succeeded.
        """
        if result not in _AMBIGUOUS:
            return result != Result.REJECTED or not self.replies
        is_news = job_id not in self._failed_jobs
        self._failed_jobs.add(job_id)
        return self.suspects.setdefault(job_id, now) > self._worked_at and is_news

    def _is_hopeless(self, result: Result, now: float) -> bool:
        if result not in _HOPELESS_AFTER or (self.replies and result != Result.HOPELESS):
            return False
        if result == Result.UNREACHABLE and now - self._failing_since < _SECONDS_TO_COME_UP:
            return False
        return self._failures[-_HOPELESS_AFTER[result] :] == [result] * _HOPELESS_AFTER[result]

    def _pause_if_few_jobs_keep_failing(self, now: float) -> None:
        jobs = sum(result in _AMBIGUOUS for result in self._failures)
        if jobs < 2 or not self.replies or self._is_outage_in_doubt:
            return
        self._repeated_failures += 1
        if self._repeated_failures >= jobs * _REPEATS_THAT_SUGGEST_AN_OUTAGE and not self.in_flight:
            self._is_outage_in_doubt, self._down_since = True, now

    def _pause_if_down(self, report: CallReport, was_probe: bool, now: float) -> None:
        if not self.is_down:
            if len(self._failures) < max(_FAILURES_OF_AN_OUTAGE, self.in_flight + 1):
                return
            self._down_since, self._is_outage_in_doubt = now, False
        if was_probe:
            self._probe_seconds = min(self._probe_seconds * 2, _LONGEST_PROBE_SECONDS)
        wait = report.retry_after or 0
        # Hanging calls alone can use up `outage_seconds`. So we give up only after a probe has failed too, or
        # when the server asks us to wait longer than that.
        self._has_had_its_chance |= was_probe or wait > self._patience
        self._next_probe = max(self._next_probe, now + max(self._probe_seconds, wait))
