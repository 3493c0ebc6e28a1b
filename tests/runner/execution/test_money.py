import asyncio
import os
import signal

import pytest

from tests.support.endpoint import Error, say, tool_results
from tests.support.sweeps import rows, solver, write_benchmark

PRICED = ["backbone.price.input=100", "backbone.price.output=100", "backbone.max_output_tokens=100"]


def charged(endpoint):
    return (endpoint.input_tokens + endpoint.output_tokens) * 100 / 1e6


def test_the_cap_holds_across_runs_finishes_what_it_starts_and_can_be_raised(
    sweep, store, tmp_path, endpoint
):
    forty = [*PRICED, *write_benchmark(tmp_path, 40)]
    for cap in (2, 2, 4):
        assert "Raise max_cost_usd" in sweep(*forty, f"max_cost_usd={cap}", status=1).err
        assert cap - 0.6 < charged(endpoint) <= cap
        assert sum(row["outcome"] != "answered" for row in rows(store)) <= 2
    sweep(*forty, "max_cost_usd=100")
    assert endpoint.replies == 160
    assert sum(row["cost_usd"] for row in rows(store)) == pytest.approx(charged(endpoint))


def test_a_resumed_episode_does_not_make_the_next_ones_look_cheap(sweep, store, tmp_path, endpoint):
    forty = [*PRICED, *write_benchmark(tmp_path, 40)]
    endpoint.script = lambda body: Error(400) if len(tool_results(body)) == 3 else solver(body)
    sweep(*forty, "limit=1", status=1)
    for journal in (store / "journals/episodes").iterdir():  # As if it had been killed before its last call.
        journal.write_text("".join(journal.read_text().splitlines(keepends=True)[:-1]))
    endpoint.script = solver
    sweep(*forty, "max_cost_usd=1.5", status=1)
    assert sum(row["outcome"] != "answered" for row in rows(store)) <= 1


def test_a_cap_on_an_unknown_price_is_refused_and_an_explicit_zero_works(sweep, endpoint):
    assert "price" in sweep("max_cost_usd=5", status=2).err
    assert not endpoint.requests
    assert "$0" in sweep("max_cost_usd=0", "backbone.price.input=0", "backbone.price.output=0").out


def test_a_stalled_call_is_ended_repeated_and_kept_on_the_books(sweep, store, endpoint):
    async def stall_once(body):
        await asyncio.sleep(60 if len(endpoint.requests) == 1 else 0)
        return solver(body)

    endpoint.script = stall_once
    sweep(*PRICED, "backbone.call_seconds=3", "limit=1")
    [row] = rows(store)
    assert row["estimated_cost_usd"] > 0
    assert row["cost_usd"] == pytest.approx(charged(endpoint) + row["estimated_cost_usd"])


def test_a_judge_is_under_the_cap_and_a_failed_verdict_is_only_graded_again(cli, sweep, store, endpoint):
    def judged_by(reply):
        return lambda body: reply if body["model"] != "scripted" else solver(body)

    judge = ["judge=openai_compatible", "judge.model=judge", f"judge.base_url={endpoint.url}"]
    judge += [override.replace("backbone", "judge") for override in PRICED]
    free = ["backbone.price.input=0", "backbone.price.output=0", "benchmark.grader=judge"]
    assert "judge=NAME" in sweep(*free, status=2).err

    endpoint.script = judged_by(Error(400))
    sweep(*free, *judge, "max_cost_usd=0.001", status=1)
    assert len(endpoint.requests) == 16
    endpoint.script = judged_by(say("It is hard to tell."))
    sweep(*free, *judge, status=1)
    endpoint.script = judged_by(say('{"verdict": "CORRECT"}'))
    assert "100.0" in cli("score", store, "executor=local").out
    assert sum(body["model"] == "scripted" for body in endpoint.requests) == 16
    assert [row["cost_usd"] > 0 for row in rows(store, "grades")] == [True] * 4

    endpoint.script = judged_by(say('{"verdict": "INCORRECT"}'))
    assert "(strict)" in cli("score", store, "executor=local", "judge.model=strict", "judge.name=strict").out
    assert len(rows(store, "grades")) == 8


def test_ctrl_c_waits_for_paid_calls_in_flight(sweep, store, endpoint):
    async def interrupt(body):
        if len(endpoint.requests) == 2:
            os.kill(os.getpid(), signal.SIGINT)
            await asyncio.sleep(0.6)
        return solver(body)

    endpoint.script = interrupt
    sweep(*PRICED, "limit=1", status=130)
    assert len(endpoint.requests) == 2
    sweep(*PRICED, "limit=1")
    assert len(endpoint.requests) == 4
    assert rows(store)[0]["charged_usd"] == pytest.approx(charged(endpoint))


def test_a_pilot_that_ran_before_the_price_was_set_counts_against_the_cap(sweep, endpoint):
    sweep("backbone.max_output_tokens=100", "limit=2")
    spent = charged(endpoint)
    assert f"${spent:.2f} of" in sweep(*PRICED, f"max_cost_usd={spent}", status=1).err
    assert charged(endpoint) == spent
