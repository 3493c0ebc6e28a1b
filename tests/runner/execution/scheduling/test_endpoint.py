"""When an endpoint is paused or given up, on a simulated clock."""

from harness_core.backbones.backbone import Backbone
from harness_core.backbones.gate import CallReport, Result
from runner.execution.scheduling.endpoint import Endpoint


def endpoint_with(*settings, in_flight=0):
    endpoint = Endpoint([Backbone(name="b", model="openai/m", **each) for each in settings or [{}]], 256)
    for _ in range(in_flight):
        endpoint.send(0, 0)
    return endpoint


def end(endpoint, result, job, sent_at, now):
    sent = endpoint.limit.sent(endpoint.in_flight)
    endpoint.release(0)
    endpoint.learn(CallReport(0, result, reason="why"), str(job), sent, sent_at, now)
    endpoint.check_patience(now)


def request(endpoint, result, job, now):
    endpoint.send(0, now)
    end(endpoint, result, job, now, now + 0.01)


def test_quick_refusals_do_not_stop_a_backbone_whose_slow_calls_succeed():
    endpoint = endpoint_with(in_flight=1)
    for job in range(10):
        request(endpoint, Result.REJECTED, job, 1)
    end(endpoint, Result.REPLIED, "slow", 0, 30)
    assert not endpoint.given_up
    assert endpoint.has_room(30)


def test_requests_that_fail_while_later_ones_succeed_are_no_outage():
    endpoint = endpoint_with()
    for job in range(10):
        request(endpoint, Result.FAILED, job, job + 1)
        request(endpoint, Result.REPLIED, "healthy", job + 1.5)
    for turn in range(50):
        request(endpoint, Result.FAILED, turn % 10, 20 + turn)
    assert not endpoint.is_down


def test_an_outage_of_hanging_calls_is_probed_before_it_is_given_up():
    endpoint = endpoint_with(in_flight=8)
    for job in range(6):
        end(endpoint, Result.LOST, job, 0, 1200)
    for job in (6, 7):
        end(endpoint, Result.LOST, job, 1100, 2300)
    assert endpoint.is_down
    assert not endpoint.given_up
    assert endpoint.has_room(2302)
    request(endpoint, Result.FAILED, 0, 2302)
    assert "outage_seconds" in endpoint.given_up


def test_two_requests_that_always_fail_pause_the_endpoint_once_and_never_stop_it():
    endpoint = endpoint_with()
    request(endpoint, Result.REPLIED, "healthy", 1)
    for turn in range(6):
        assert not endpoint.is_down
        request(endpoint, Result.FAILED, turn % 2, 2 + turn)
    assert endpoint.is_down
    for turn in range(10):
        request(endpoint, Result.FAILED, turn % 2, 1000 + turn)
        assert not endpoint.is_down and not endpoint.given_up


def test_a_small_capacity_is_not_forgotten_at_each_reply():
    endpoint = endpoint_with(in_flight=8)
    for job in range(7):
        end(endpoint, Result.RATE_LIMITED, job, 0, 0.1)
    end(endpoint, Result.REPLIED, 7, 0, 1000)
    assert not endpoint.given_up
    assert endpoint.limit.value <= 3


def test_backbones_that_share_an_endpoint_get_its_lowest_quota():
    endpoint = endpoint_with({}, {"requests_per_minute": 6}, {"requests_per_minute": 60}, in_flight=1)
    assert endpoint.free_at() == 10
