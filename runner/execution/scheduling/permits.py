"""Grants each request to a model, within its endpoint's limits and the cost cap."""

from collections import Counter, defaultdict, deque
from collections.abc import Container, Iterable
from dataclasses import dataclass

from harness_core.backbones.backbone import Backbone
from harness_core.backbones.gate import CallReport, Permit, Reserve, Result
from harness_core.outcomes import Ended, Outcome
from runner.execution.pool.pool import Link
from runner.execution.pool.protocol import PermitRequest, Refusal
from runner.execution.scheduling.concurrency import Sent
from runner.execution.scheduling.endpoint import Endpoint
from runner.execution.scheduling.ledger import Ledger
from runner.execution.scheduling.reply_room import ReplyRoom

CAP_REACHED = "the next call could pass max_cost_usd"


@dataclass(slots=True, eq=False)
class _Call:
    link: Link
    ticket: int
    job_id: str
    reserve: Reserve
    # Its job's position in the starting order. Judge jobs have -1.
    seniority: int
    # How many calls its job has made in this run.
    earlier_calls: int
    sent_at: float | None = None
    sent: Sent | None = None
    # The limit on its reply, for which money is reserved.
    reply_tokens: int = 0

    @property
    def is_a_verdict(self) -> bool:
        return self.seniority < 0

    @property
    def cost_usd(self) -> float:
        return self.reserve.cost_with(self.reply_tokens)


class Permits:
    def __init__(self, backbones: Iterable[Backbone], concurrency: int, ledger: Ledger) -> None:
        sharing = defaultdict(list)
        for backbone in backbones:
            sharing[backbone.endpoint].append(backbone)
        self.endpoints = {key: Endpoint(each, concurrency) for key, each in sharing.items()}
        self._concurrency = concurrency
        self._ledger = ledger
        self._calls: dict[tuple[Link, int], _Call] = {}
        self._waiting: dict[str, deque[_Call]] = {key: deque() for key in self.endpoints}
        self._in_flight_by_server: Counter[str] = Counter()

    def ask(self, link: Link, ask: PermitRequest, seniority: int, earlier_calls: int) -> None:
        call = _Call(link, ask.ticket, ask.job_id, ask.reserve, seniority, earlier_calls)
        self._calls[link, ask.ticket] = call
        self._waiting[ask.reserve.endpoint].append(call)
        self.endpoints[ask.reserve.endpoint].resting.discard(ask.job_id)

    def report(self, link: Link, report: CallReport, now: float) -> str:
        """Returns the id of the job that made the call."""
        call = self._calls.pop((link, report.ticket))
        self._release(call, report.cost_usd, report.tokens)
        endpoint = self.endpoints[call.reserve.endpoint]
        endpoint.replies_seen.add(report, call.reply_tokens)
        if report.result not in (Result.STOPPED, Result.ADJUSTED) and call.sent and call.sent_at is not None:
            endpoint.learn(report, call.job_id, call.sent, call.sent_at, now)
        return call.job_id

    def withdraw(self, link: Link, ticket: int, may_have_been_sent: bool = False) -> None:
        if (call := self._calls.pop((link, ticket), None)) is None:
            return
        if call.sent_at is None:
            self._waiting[call.reserve.endpoint].remove(call)
        else:
            self._release(call, call.cost_usd if may_have_been_sent else 0.0, 0)

    def forget(self, lost: Link) -> None:
        for link, ticket in [key for key in self._calls if key[0] is lost]:
            self.withdraw(link, ticket, may_have_been_sent=True)

    def grant(self, now: float, awaited: Container[str], running_jobs: int) -> None:
        """Sends a permit or a refusal to each waiting request that can have one now.

        `awaited` are the endpoints with jobs that have yet to start.
        """
        # The endpoint with the fewest calls goes first, so that models on one server share `concurrency`
        # fairly.
        for key, endpoint in sorted(self.endpoints.items(), key=lambda pair: pair[1].in_flight):
            waiting = self._waiting[key]
            endpoint.check_patience(now)
            while waiting and endpoint.given_up:
                self._refuse(waiting.popleft(), Outcome.PROVIDER_ERROR, endpoint.given_up)
            server = endpoint.backbone.server
            while (
                waiting and endpoint.has_room(now) and self._in_flight_by_server[server] < self._concurrency
            ):
                call = self._next_call(key, awaited)
                usd_left = self._ledger.left(call.is_a_verdict)
                call.reply_tokens = self._room(call.reserve).granted(usd_left, running_jobs)
                if self._ledger.covers(call.cost_usd, call.is_a_verdict):
                    self._send(call, endpoint, now)
                elif self._ledger.awaits_settlement:
                    break
                else:
                    kept = 0.0 if call.is_a_verdict else self._ledger.kept_for_verdicts
                    self._ledger.refused = call.cost_usd + kept
                    self._refuse(call, Outcome.INTERRUPTED, CAP_REACHED)
                waiting.remove(call)

    def next_change(self, now: float) -> float | None:
        """The next time at which a quota or a wait between probes lets a waiting request through."""
        times = [self.endpoints[key].free_at() for key, waiting in self._waiting.items() if waiting]
        return min((time for time in times if time > now), default=None)

    def jobs_awaiting_replies(self) -> set[str]:
        return {call.job_id for call in self._calls.values() if call.sent_at is not None}

    def longest_wait(self, now: float) -> float:
        return max(
            (now - call.sent_at for call in self._calls.values() if call.sent_at is not None), default=0.0
        )

    def least_cost(self, reserve: Reserve) -> float:
        """The least money that must be left under the cap for this request to be sent."""
        return reserve.cost_with(self._room(reserve).least)

    def _room(self, reserve: Reserve) -> ReplyRoom:
        return ReplyRoom(reserve, self.endpoints[reserve.endpoint].replies_seen, self._ledger)

    def _next_call(self, key: str, awaited: Container[str]) -> _Call:
        waiting, endpoint = self._waiting[key], self.endpoints[key]
        if endpoint.is_down:  # The best probe is a request that has not failed yet.
            return min(waiting, key=lambda call: call.job_id in endpoint.suspects)
        if self._ledger.cap is not None:
            reserve = waiting[0].reserve
            if not self._ledger.covers(reserve.cost_with(self._room(reserve).usual) * len(waiting)):
                # Money is short, so it goes to the oldest jobs, which are nearest to finishing.
                return min(waiting, key=lambda call: call.seniority)
        if key not in awaited:
            # No job is left to start. Those with the fewest calls go first, so that all end together.
            return min(waiting, key=lambda call: call.earlier_calls)
        return waiting[0]

    def _send(self, call: _Call, endpoint: Endpoint, now: float) -> None:
        call.sent_at = now
        call.sent = endpoint.send(call.reserve.tokens, now)
        self._in_flight_by_server[endpoint.backbone.server] += 1
        self._ledger.reserve(call.cost_usd)
        usd_left = self._ledger.left(call.is_a_verdict)
        permit = Permit(
            call.ticket,
            is_probe=endpoint.is_down,
            replies=endpoint.replies,
            reply_tokens=call.reply_tokens if call.reply_tokens < call.reserve.most_reply_tokens else None,
            most_tokens_per_second=endpoint.replies_seen.most_tokens_per_second,
            is_alone=endpoint.limit.value == 1,
            closing_tokens=self._room(call.reserve).closing_point(call.reply_tokens, usd_left),
        )
        call.link.order(permit)

    def _release(self, call: _Call, cost: float, tokens: int) -> None:
        endpoint = self.endpoints[call.reserve.endpoint]
        endpoint.release(call.reserve.tokens, tokens)
        self._in_flight_by_server[endpoint.backbone.server] -= 1
        self._ledger.settle(call.cost_usd, cost)

    def _refuse(self, call: _Call, outcome: Outcome, reason: str) -> None:
        del self._calls[call.link, call.ticket]
        call.link.order(Refusal(call.ticket, Ended(outcome, reason)))
