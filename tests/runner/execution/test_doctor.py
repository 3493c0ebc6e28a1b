import pytest

from tests.support.endpoint import Error, call, say, tool_names, tool_results
from tests.support.sweeps import solver


def thinking(cached=0, growth=500, **fields):
    def model(body):
        turn = len(tool_results(body))
        usage = {
            "prompt_tokens": 5000 + growth * turn,
            "completion_tokens": 300,
            "cached_tokens": cached * turn,
        }
        return solver(body) | {"reasoning_content": "Hm.", "usage": usage, "model": "m-0301"} | fields

    return model


def test_it_plays_three_turns_of_each_harness_and_stores_nothing(sweep, endpoint, store):
    endpoint.script = thinking(cached=2500)
    out = sweep("harness=direct,react,longharness", "budget.turns=20,30", command="doctor").out
    assert [len(tool_results(body)) for body in endpoint.requests] == [0, 0, 1, 2, 0, 1, 2]
    assert "add_evidence" in tool_names(endpoint.requests[-1])
    line = next(line for line in out.splitlines() if "harness longharness on" in line)
    assert line.startswith("ok") and "3 turns; tool calling works" in line
    assert "reasoning came back in 3 of 3; the cache was hit for 65%" in line and "model m-0301" in line
    assert not store.exists()


@pytest.mark.parametrize(
    ("model", "remedy"),
    [
        (thinking(), "backbone.cache_markers=true"),
        (thinking(cached=2500, growth=40), "preserve_thinking=true"),
        (thinking(usage=None), "reported no usage"),
    ],
)
def test_what_costs_money_or_reasoning_is_a_warning(sweep, endpoint, model, remedy):
    endpoint.script = model
    out = sweep(command="doctor").out
    assert "warn  harness react" in out and remedy in out


@pytest.mark.parametrize(
    ("model", "remedy"),
    [
        (lambda body: say("hello"), "--enable-auto-tool-choice"),
        (lambda body: Error(401, "Bad key"), "api_key_env"),
        (lambda body: Error(429, headers={"Retry-After": "0"}), "requests_per_minute"),
        (
            lambda body: Error(400, "Bad history") if tool_results(body)[1:] else solver(body),
            "Turn 3: HTTP 400",
        ),
    ],
)
def test_each_failure_names_its_remedy(sweep, endpoint, model, remedy):
    endpoint.script = model
    assert remedy in sweep(command="doctor", status=1).out


def test_a_missing_key_and_the_cap_stop_it_before_any_call(sweep, endpoint):
    assert "set NO_SUCH_KEY" in sweep("backbone.api_key_env=NO_SUCH_KEY", command="doctor", status=1).out
    priced = ["backbone.price.input=100", "backbone.price.output=100", "max_cost_usd=0.01"]
    assert "could pass max_cost_usd" in sweep(*priced, command="doctor").out
    assert not endpoint.requests


def test_a_judge_makes_one_round_trip(sweep, endpoint):
    def model(body):
        if tool_names(body) != ["ping"]:
            return solver(body)
        return say("pong") if tool_results(body) else call("ping", word="hello")

    endpoint.script = model
    judge = ["judge=openai_compatible", "judge.model=judging", f"judge.base_url={endpoint.url}"]
    out = sweep("benchmark.grader=judge", *judge, command="doctor").out
    assert "judging: tool calling works" in out


def test_a_limit_that_must_be_lowered_twice_to_fit_the_window_is_no_failure(sweep, endpoint):
    too_long = Error(400, "This model's maximum context length is exceeded.")
    endpoint.script = lambda body: too_long if body["max_tokens"] > 1000 else solver(body)
    assert "3 turns" in sweep("backbone.max_output_tokens=4000", command="doctor").out
