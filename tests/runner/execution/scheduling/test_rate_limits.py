"""The permits and the backlog together, against a simulated endpoint and on a simulated clock."""

import heapq
import itertools
import random
from types import SimpleNamespace

import pytest

from harness_core.backbones.backbone import OpenAICompatible
from harness_core.backbones.gate import CallReport, Reserve, Result
from runner.execution.pool.protocol import PermitRequest
from runner.execution.scheduling.backlog import Backlog, SandboxRoom
from runner.execution.scheduling.ledger import Ledger
from runner.execution.scheduling.permits import Permits

BACKBONE = OpenAICompatible(name="b", model="m", base_url="http://127.0.0.1/v1")
TURNS, RETRY_AFTER, ONE_WAY = 5, 1.0, 0.005


class Sweep:
    """Stands for a worker, and for an endpoint that refuses calls above its capacity and some at random."""

    def __init__(self, capacity, stray, latency, concurrency, calls, seed, lag):
        self.capacity, self.stray, self.latency, self.chance = capacity, stray, latency, random.Random(seed)
        self.lag = lag
        ledger = Ledger(None, 0)
        self.permits = Permits([BACKBONE], concurrency, ledger)
        self.backlog = Backlog(self.permits.endpoints, ledger, SandboxRoom(1, 1), {})
        for number in range(calls // TURNS):
            self.backlog.add(SimpleNamespace(id=number, backbones=[BACKBONE], environment=None, shelf=""))
        self.now, self.due, self.serials, self.askers, self.turns = 0.0, [], itertools.count(), {}, {}
        self.serving = self.sent = self.refused = self.busy_seconds = 0

    def run(self):
        self.tick()
        while self.backlog.running:
            self.now, _, step = heapq.heappop(self.due)
            step()
            self.advance()

    def after(self, seconds, step):
        heapq.heappush(self.due, (self.now + seconds, next(self.serials), step))

    def tick(self):
        self.advance()
        self.after(0.05, self.tick)

    def advance(self):
        while entry := self.backlog.start_next():
            self.turns[entry.job.id] = 0
            self.ask(entry.job.id)
        self.permits.grant(self.now, self.backlog.awaited_endpoints(), len(self.backlog.running))

    def ask(self, job):
        self.askers[ticket := next(self.serials)] = job
        self.permits.ask(
            self, PermitRequest(job, ticket, Reserve(BACKBONE.endpoint, 0, 0)), job, self.turns[job]
        )

    def order(self, permit):
        self.after(ONE_WAY, lambda: self.arrive(permit.ticket))

    def arrive(self, ticket):
        self.sent += 1
        if self.serving >= self.capacity or self.chance.random() < self.stray:
            self.refused += 1
            self.after(self.way_back(), lambda: self.report(ticket, Result.RATE_LIMITED))
        else:
            self.serving += 1
            self.busy_seconds += (seconds := self.latency * self.chance.lognormvariate(0, 0.5))
            self.after(seconds, lambda: self.reply(ticket))

    def way_back(self):
        """A busy machine hears of results late, and many at a time."""
        return ONE_WAY + (self.lag and -self.now % self.lag + self.lag * (int(self.now) % 3))

    def reply(self, ticket):
        self.serving -= 1
        self.after(self.way_back(), lambda: self.report(ticket, Result.REPLIED))

    def report(self, ticket, result):
        job = self.permits.report(self, CallReport(ticket, result), self.now)
        self.turns[job] += result == Result.REPLIED
        if self.turns[job] == TURNS:
            self.backlog.end(job, is_finished=True)
        else:
            self.after(RETRY_AFTER * (result != Result.REPLIED), lambda: self.ask(job))


def simulate(capacity=10_000, stray=0.0, latency=2.0, concurrency=256, rounds=40, seed=0, lag=0):
    """Returns the share of the ideal rate, and the share of requests that were refused."""
    slots = min(capacity, concurrency)
    sweep = Sweep(capacity, stray, latency, concurrency, slots * rounds, seed, lag)
    sweep.run()
    return sweep.busy_seconds / slots / sweep.now, sweep.refused / sweep.sent


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("bound", [{"capacity": 8}, {"capacity": 24}, {"concurrency": 64}])
def test_refusals_that_load_does_not_cause_cost_little_of_the_rate(bound, seed):
    calm, _ = simulate(**bound, seed=seed)
    rate, refused = simulate(**bound, stray=0.1, seed=seed)
    assert rate > 0.8 * calm
    assert refused < 0.22


def test_stray_refusals_cost_little_with_many_quick_calls():
    quick = {"latency": 0.2, "concurrency": 200, "rounds": 60}
    assert simulate(**quick, stray=0.1)[0] > 0.8 * simulate(**quick)[0]


def test_refusals_that_a_busy_machine_scatters_are_still_taken_for_load():
    assert simulate(24, rounds=60, lag=0.3)[1] < 0.06


@pytest.mark.parametrize("capacity", [8, 24])
def test_a_real_capacity_is_used_with_few_refusals(capacity):
    rate, refused = simulate(capacity, rounds=100)
    assert rate > 0.92
    assert refused < 0.045
