"""The cap is usable with default settings, and is still never passed."""

import asyncio
import json
import os
import pty
import random
import signal

import pytest
from aiohttp import web

from harness_core.backbones.gate import UNTIMED_TOKENS_PER_SECOND
from runner.storage.writer import writing
from tests.support.cli import COMMAND, leaderboard
from tests.support.endpoint import Error, chunk, say, tool_results
from tests.support.sweeps import question_number, rows, solver, wait_until, write_benchmark

PRICED = ["backbone.price.input=3", "backbone.price.output=15"]


def billed(endpoint):
    return (endpoint.input_tokens * 3 + endpoint.output_tokens * 15) / 1e6


def spend(store):
    with writing(store) as writer:
        return writer.total_spend()


def writing_at_length(length):
    """A server that cuts a reply at the request's limit, and bills what it made."""

    def reply(body):
        wanted, limit = length(body), body.get("max_tokens") or 128_000
        usage = {"prompt_tokens": len(str(body)) // 4, "completion_tokens": min(wanted, limit)}
        return (solver(body) if wanted <= limit else say("First,", finish_reason="length")) | {"usage": usage}

    return reply


def test_a_cap_below_one_whole_reply_runs_a_cheap_job(sweep, endpoint):
    sweep(*PRICED, "max_cost_usd=0.1")
    assert all(body["max_tokens"] * 15 / 1e6 < 0.1 for body in endpoint.requests)


def test_a_cap_that_is_far_away_changes_no_request(sweep, endpoint):
    sweep(*PRICED, "max_cost_usd=1000")
    assert not any("max_tokens" in body for body in endpoint.requests)


def test_a_small_cap_runs_many_calls_at_once(sweep, tmp_path, endpoint):
    waiting, eight_at_once = set(), asyncio.Event()

    async def answers_only_a_crowd(body):
        waiting.add(question_number(body))
        if len(waiting) == 8:
            eight_at_once.set()
        await eight_at_once.wait()
        return solver(body)

    endpoint.script = answers_only_a_crowd
    settings = ["backbone.call_seconds=30", "backbone.tries=1", *write_benchmark(tmp_path, 8)]
    sweep(*PRICED, "harness=direct", "max_cost_usd=5", *settings)


def test_a_reply_that_the_cap_cut_off_is_an_interruption(sweep, store, endpoint):
    endpoint.script = writing_at_length(lambda body: 20_000)
    one = [*PRICED, "harness=direct", "tasks=[q1]"]
    assert "Raise max_cost_usd" in sweep(*one, "max_cost_usd=0.2", status=1).err
    assert [row["outcome"] for row in rows(store)] == ["interrupted"]
    assert billed(endpoint) <= 0.2
    sweep(*one, "max_cost_usd=2")
    assert leaderboard(store)[0]["exact_match"] == 1
    assert leaderboard(store)[0]["cut_replies"] == len(endpoint.requests) - 1 > 0
    assert leaderboard(store)[0]["cost_usd"] == pytest.approx(billed(endpoint))


def test_after_one_cut_no_call_is_shortened_and_the_score_is_marked(sweep, store, tmp_path, endpoint):
    endpoint.script = writing_at_length(lambda body: 40_000 if len(endpoint.requests) in (1, 4) else 100)
    settings = ["harness=direct", "concurrency=1", "max_cost_usd=4", *write_benchmark(tmp_path, 5)]
    table = " ".join(sweep(*PRICED, *settings).out.split())
    assert ["max_tokens" in body for body in endpoint.requests] == [True] + [False] * 5
    assert "60.0◊" in table
    assert "moved the score by up to 20.0 points" in table
    assert leaderboard(store)[0]["resampled_episodes"] == 1


def test_a_verdict_that_the_cap_cut_off_marks_the_score_too(sweep, endpoint):
    cut = say("First,", finish_reason="length", usage={"prompt_tokens": 200, "completion_tokens": 32_768})
    endpoint.script = [say("101"), cut, say('{"verdict": "CORRECT"}')]
    judge = [each.replace("backbone", "judge") for each in (*endpoint.overrides, *PRICED)]
    one = ["harness=direct", "tasks=[q1]", "benchmark.grader=judge", "max_cost_usd=4"]
    assert "100.0◊" in sweep(*PRICED, *judge, *one).out


def test_the_users_own_limit_is_never_lowered_for_the_cap(sweep, endpoint):
    endpoint.script = writing_at_length(lambda body: 3000)
    sweep(*PRICED, "harness=direct", "backbone.max_output_tokens=10000", "max_cost_usd=0.2", status=1)
    assert [body["max_tokens"] for body in endpoint.requests] == [10_000] * 2


def test_the_last_cents_of_a_cap_are_not_spent_on_a_reply_that_would_be_cut(sweep, store, endpoint):
    huge_prompt = {"usage": {"prompt_tokens": 980_000, "completion_tokens": 10}}
    capped = [*PRICED, "harness=direct", "max_cost_usd=3"]
    endpoint.script = lambda body: solver(body) | huge_prompt
    sweep(*capped, "limit=1")
    endpoint.script = writing_at_length(lambda body: 8000)
    assert "Raise max_cost_usd" in sweep(*capped, status=1).err
    assert len(endpoint.requests) == 1


@pytest.mark.parametrize("seed", range(4))
def test_the_cap_is_never_passed(sweep, store, tmp_path, endpoint, seed):
    chance = random.Random(seed)
    endpoint.script = writing_at_length(lambda body: int(chance.lognormvariate(7, 1.8)) + 1)
    for cap in (0.3, 1, 3):
        sweep(*PRICED, *write_benchmark(tmp_path, 40), f"max_cost_usd={cap}", status=1)
        assert spend(store) == pytest.approx(billed(endpoint))
        assert billed(endpoint) <= cap
    assert {row["outcome"] for row in rows(store)} <= {"answered", "interrupted"}


def test_a_server_that_ignores_max_tokens_does_not_pass_the_cap(sweep, store, endpoint):
    async def sixty_thousand_tokens(body):
        for tokens in range(2000, 60_001, 2000):
            endpoint.output_tokens += 2000
            yield f"data: {json.dumps(chunk(content='word ' * 2000))}\n\n".encode()
            if "max_tokens" in body and tokens > body["max_tokens"] * 1.2:
                await asyncio.Event().wait()  # Until we close the stream.
        usage = {"prompt_tokens": len(str(body)) // 4, "completion_tokens": 60_000}
        yield f"data: {json.dumps(chunk('stop') | {'usage': usage})}\n\n".encode()

    endpoint.script = lambda body: web.Response(body=sixty_thousand_tokens(body))
    one = [*PRICED, "harness=direct", "tasks=[q1]"]
    assert "Raise max_cost_usd" in sweep(*one, "max_cost_usd=0.5", status=1).err
    assert len(endpoint.requests) == 1
    assert billed(endpoint) <= spend(store) <= 0.5
    sweep(*one, "max_cost_usd=4")
    assert [row["outcome"] for row in rows(store)] == ["answered"]
    assert billed(endpoint) <= spend(store) <= 4


@pytest.mark.parametrize("limit", ["null", 6000])
def test_a_lone_stream_that_ignores_max_tokens_is_closed_within_the_cap(sweep, store, endpoint, limit):
    async def never_ends(body):
        # Prose of this length is not clearly past the limit, although one more like it would pass the cap.
        yield f"data: {json.dumps(chunk(content='word ' * 4000))}\n\n".encode()
        await asyncio.Event().wait()

    endpoint.script = lambda body: web.Response(body=never_ends(body))
    one = [*PRICED, "harness=direct", "tasks=[q1]", f"backbone.max_output_tokens={limit}"]
    sweep(*one, "backbone.silence_seconds=30", "max_cost_usd=0.103", status=1)
    assert [(row["outcome"], row["cut_replies"]) for row in rows(store)] == [("interrupted", 1)]
    assert spend(store) <= 0.103


def test_after_one_reply_past_its_limit_the_longest_possible_reply_is_reserved(sweep, endpoint):
    endpoint.script = lambda body: solver(body) | {"usage": {"prompt_tokens": 900, "completion_tokens": 3000}}
    sweep(*PRICED, "tasks=[q1]", "backbone.max_output_tokens=1000", "max_cost_usd=0.5", status=1)
    assert len(endpoint.requests) == 1


@pytest.mark.parametrize(
    ("is_refused", "message"),
    [
        (lambda body: body.get("max_tokens", 0) > 4096, "The valid range of max_tokens is [1, 4096]"),
        (
            lambda body: "max_tokens" in body,
            "'max_tokens' is not supported. Use 'max_completion_tokens' instead.",
        ),
    ],
)
def test_a_limit_of_ours_that_the_server_refuses_is_changed(sweep, endpoint, is_refused, message):
    endpoint.script = lambda body: Error(400, message) if is_refused(body) else solver(body)
    sweep(*PRICED, "max_cost_usd=2")
    assert all(body.get("max_tokens") or body["max_completion_tokens"] for body in endpoint.requests)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_call_that_is_cut_short_is_charged_by_its_time(sweep, store, endpoint, monkeypatch, number):
    async def signals(body):
        os.kill(os.getpid(), number)
        await asyncio.Event().wait()

    endpoint.script = signals
    monkeypatch.setattr("runner.execution.sweep._GRACE_SECONDS", 0)
    sweep(*PRICED, "limit=1", "max_cost_usd=100", status=130)
    [row] = rows(store)
    [opened, *_, stopped] = rows(store, "events")
    seconds = (stopped["time"] - opened["time"]).total_seconds()
    assert 0 < row["cost_usd"] <= row["charged_usd"] < 0.03 + seconds * UNTIMED_TOKENS_PER_SECOND * 15 / 1e6


def test_a_run_whose_terminal_closes_stores_its_work(overrides, store, endpoint):
    async def stalls_on_the_second_turn(body):
        await (asyncio.Event().wait() if tool_results(body) else asyncio.sleep(0))
        return solver(body)

    endpoint.script = stalls_on_the_second_turn
    terminal, its_other_end = pty.openpty()
    name = os.ttyname(its_other_end)
    opening = [(os.POSIX_SPAWN_OPEN, descriptor, name, os.O_RDWR, 0) for descriptor in range(3)]
    arguments = [COMMAND, "run", *overrides, "limit=1"]
    process = os.posix_spawn(COMMAND, arguments, os.environ, file_actions=opening, setsid=True)
    wait_until(lambda: len(endpoint.requests) == 2)
    os.close(its_other_end)
    os.close(terminal)
    assert os.waitstatus_to_exitcode(os.waitpid(process, 0)[1]) == 130
    assert [(row["outcome"], row["turns"]) for row in rows(store)] == [("interrupted", 1)]


@pytest.mark.parametrize("judge_price", [20, 100, 400])
def test_enough_is_kept_back_for_the_judge(sweep, store, tmp_path, endpoint, judge_price):
    costs = []

    def reply(body):
        is_judge = body["model"] == "judge"
        costs.append(250 * (judge_price if is_judge else 100) / 1e6)
        usage = {"usage": {"prompt_tokens": 200, "completion_tokens": 50}}
        return (say('{"verdict": "CORRECT"}') if is_judge else solver(body)) | usage

    endpoint.script = reply
    settings = ["judge=openai_compatible", "judge.model=judge", f"judge.base_url={endpoint.url}"]
    for group, price in (("backbone", 100), ("judge", judge_price)):
        settings += [f"{group}.price.input={price}", f"{group}.price.output={price}"]
        settings += [f"{group}.max_output_tokens=100"]
    settings += ["harness=direct", "benchmark.grader=judge", *write_benchmark(tmp_path, 80)]
    sweep(*settings, "max_cost_usd=2", status=1)
    answered = sum(row["outcome"] == "answered" for row in rows(store))
    assert leaderboard(store)[0]["scored"] == answered > 2
    assert sum(costs) <= 2


def test_budget_usd_ends_one_episode_as_wrong(sweep, store, endpoint):
    assert "budget.usd cannot be enforced" in sweep("budget.usd=0.01", status=2).err
    endpoint.script = lambda body: solver(body) | {"usage": {"prompt_tokens": 1000, "completion_tokens": 200}}
    sweep(*PRICED, "budget.usd=0.01")
    assert {(row["outcome"], row["turns"]) for row in rows(store)} == {("budget_exhausted", 2)}
    assert "budget.usd" in leaderboard(store)[0]["unofficial"][0]
    sweep("backbone.price.input=1", "backbone.price.output=1", "budget.usd=0.01")
    assert [row["exact_match"] for row in leaderboard(store)] == [0, 0.75]
