"""The adaptive limit against simulated endpoints."""

import heapq
import random

import pytest

from runner.execution.scheduling.concurrency import AdaptiveLimit
from runner.execution.scheduling.endpoint import Quota

STEP = 0.02


def simulate(capacity, seconds=120, noise=0.0, seed=0):
    """Returns the share of the ideal rate in the run's second half and overall, and the share refused."""
    chance = random.Random(seed)
    limit = AdaptiveLimit(256)
    replies_at, busy, sent, refused = [], [], 0, 0
    for step in range(int(seconds / STEP)):
        now = step * STEP
        while replies_at and replies_at[0][0] <= now:
            limit.replied(replies_at[0][1], len(replies_at))
            heapq.heappop(replies_at)
        limit.observe(len(replies_at), now)
        for _ in range(limit.value - len(replies_at)):
            sent += 1
            request = limit.sent(len(replies_at) + 1)
            if len(replies_at) >= capacity(now) or chance.random() < noise:
                refused += 1
                limit.refused(request)
            else:
                heapq.heappush(replies_at, (now + 2 * chance.lognormvariate(0, 0.5), request))
        busy.append(min(len(replies_at) / capacity(now), 1))
    late = busy[len(busy) // 2 :]
    return sum(late) / len(late), sum(busy) / len(busy), refused / sent


@pytest.mark.parametrize("capacity", [8, 24, 200])
@pytest.mark.parametrize("seed", range(3))
def test_an_unknown_capacity_is_found_with_few_refusals(capacity, seed):
    _, use, refused = simulate(lambda now: capacity, seed=seed)
    assert use > 0.95
    assert refused < 0.045


@pytest.mark.parametrize(("before", "after"), [(10, 100), (100, 10)])
def test_a_capacity_that_changes_is_followed(before, after):
    late_use, _, refused = simulate(lambda now: before if now < 60 else after, seconds=400)
    assert late_use > 0.95
    assert refused < 0.06


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("noise", [0.02, 0.05])
def test_refusals_that_load_does_not_cause_do_not_collapse_the_limit(noise, seed):
    late_use, _, _ = simulate(lambda now: 24, seconds=300, noise=noise, seed=seed)
    assert late_use > 0.9


def test_a_quota_spaces_its_uses_and_takes_back_an_overestimate():
    quota = Quota(per_minute=600)
    quota.use(100, now=50)
    assert quota.free_at == pytest.approx(60)
    quota.correct(-75)
    assert quota.free_at == pytest.approx(52.5)
