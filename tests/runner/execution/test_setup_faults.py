"""No fault of a server's set-up becomes a score, and a weak model still gets its low one."""

import asyncio
import json
from collections import Counter

import pytest

from evaluators.store import Store
from runner.storage.writer import writing
from tests.support.cli import leaderboard
from tests.support.endpoint import Error, call, say, tool_names, tool_results
from tests.support.sweeps import question_number, rows, solver, write_benchmark

PRICED = ["backbone.price.input=1", "backbone.price.output=1"]


def tokens(body):
    return len(json.dumps([body["messages"], body.get("tools")])) // 4


def using(reply, body, output=20, **more):
    return reply | {"usage": {"prompt_tokens": tokens(body), "completion_tokens": output}, **more}


def board(store):
    return {row["harness"]: (row["exact_match"], row["scored"], row["failed"]) for row in leaderboard(store)}


def with_long_figures(folder, questions, words):
    """Reading a figure then adds this many words to the conversation."""
    overrides = write_benchmark(folder, questions)
    lines = (f"Figure {n} is {100 + n}.{' so to say' * (words // 3)}\n" for n in range(questions))
    (folder / "corpus" / "figures.txt").write_text("".join(lines))
    return overrides


def vllm(window, counts_all=True):
    """Counts the limit on the reply against the window. Later versions stop counting the prompt early."""

    def reply(body):
        prompt, limit = tokens(body), body.get("max_tokens", 0)
        if prompt + limit <= window:
            return using(solver(body), body)
        stated = prompt if counts_all else f"at least {window - limit + 1}"
        return Error(
            400,
            f"This model's maximum context length is {window} tokens. However, you requested {limit} output "
            f"tokens and your prompt contains {stated} input tokens.",
        )

    return reply


def as_text(body):
    reply = solver(body)
    if not tool_names(body):
        return reply
    function = reply["tool_calls"][0]["function"]
    written = json.dumps({"name": function["name"], "arguments": json.loads(function["arguments"])})
    return say(f"<tool_call>\n{written}\n</tool_call>")


def with_a_small_window(body):
    return Error(400, "The prompt is too long.") if tool_results(body) else solver(body)


def with_a_reply_limit(body):
    cut = using(say("Let me think about"), body, 4096, finish_reason="length")
    return cut if tool_names(body) else solver(body)


def cutting_prompts(body):
    counted = {"usage": {"prompt_tokens": min(tokens(body), 2048), "completion_tokens": 20}}
    return solver(body) | counted if tool_names(body) else solver(body)


@pytest.mark.parametrize(
    ("fault", "remedy"),
    [
        (with_a_small_window, "backbone.context_window"),
        (cutting_prompts, "OLLAMA_CONTEXT_LENGTH"),
        (as_text, "--tool-call-parser"),
        (with_a_reply_limit, "backbone.max_output_tokens"),
    ],
)
def test_a_fault_is_missing_data_stops_its_cell_and_is_redone_after_the_repair(
    cli, sweep, store, tmp_path, endpoint, fault, remedy
):
    both = ["harness=react,direct", "concurrency=1", *PRICED, *with_long_figures(tmp_path, 12, 4500)]
    endpoint.script = fault
    done = sweep(*both, status=1)
    assert board(store) == {"direct": (0.75, 12, 0), "react": (None, 0, 4)}
    assert "x react x custom is stopped after its server's settings caused 4 errors" in done.err
    assert remedy in done.err
    assert remedy in cli("leaderboard", store, "--format", "md").out

    endpoint.script, before = solver, len(endpoint.requests)
    sweep(*both)
    assert board(store) == {"direct": (0.75, 12, 0), "react": (0.75, 12, 0)}
    assert all(map(tool_names, endpoint.requests[before:]))
    assert len(endpoint.requests) - before <= 12 * 4
    assert sum(row["input_tokens"] for row in rows(store)) == endpoint.input_tokens


def test_a_server_that_drops_old_messages_is_noticed(sweep, store, tmp_path, endpoint):
    def ollama(body):
        counted = tokens(body) if len(tool_results(body)) < 2 else 1500
        return solver(body) | {"usage": {"prompt_tokens": max(counted, 1400), "completion_tokens": 20}}

    endpoint.script = ollama
    assert "cut the prompt" in sweep(*with_long_figures(tmp_path, 1, 1200), status=1).err
    sweep("backbone.checks_prompt_length=false")


def test_a_server_that_fails_all_calls_under_load_gets_fewer(sweep, store, tmp_path, endpoint):
    in_flight = []

    async def shares_one_cache(body):
        in_flight.append(own := {"has_room": True})
        for each in in_flight if len(in_flight) > 2 else ():
            each["has_room"] = False
        await asyncio.sleep(0.02)
        in_flight[:] = [each for each in in_flight if each is not own]
        return solver(body) if own["has_room"] else Error(500, "Context size has been exceeded.")

    endpoint.script = shares_one_cache
    sweep("harness=direct", "backbone.tries=2", *write_benchmark(tmp_path, 40))
    assert board(store) == {"direct": (0.75, 40, 0)}


def test_a_server_that_has_no_room_for_one_call_gives_missing_data(sweep, store, endpoint):
    endpoint.script = lambda body: Error(500, "Context size has been exceeded.")
    assert "-np" in sweep("limit=1", "concurrency=1", "backbone.tries=2", status=1).err
    assert board(store) == {"react": (None, 0, 1)}


@pytest.mark.parametrize("counts_all", [True, False])
@pytest.mark.parametrize("limit", [32_768, 50_000])
def test_the_limit_on_a_reply_is_lowered_to_fit_the_window(
    sweep, store, tmp_path, endpoint, counts_all, limit
):
    endpoint.script = vllm(40_960, counts_all)
    settings = ["backbone.context_window=40960", f"backbone.max_output_tokens={limit}"]
    sweep(*settings, *with_long_figures(tmp_path, 4, 9900))
    assert board(store) == {"react": (0.75, 4, 0)}
    assert endpoint.replies == 16
    assert 15_000 < min(body["max_tokens"] for body in endpoint.requests) < 32_768


def test_an_overflow_is_wrong_until_the_declared_window_grows(cli, sweep, store, tmp_path, endpoint):
    benchmark = [*PRICED, *with_long_figures(tmp_path, 4, 6000)]

    def short_on_one(body):
        return call("submit", answer="7") if question_number(body) == 2 else vllm(4096)(body)

    endpoint.script = short_on_one
    assert "3 context_overflow" in sweep(*benchmark, "backbone.context_window=4096").out
    assert board(store) == {"react": (0.0, 4, 0)}
    before = len(endpoint.requests)
    sweep(*benchmark, "backbone.context_window=4096")
    assert len(endpoint.requests) == before

    endpoint.script = solver
    assert "3 episodes that overflowed" in sweep(*benchmark, command="plan").out
    sweep(*benchmark)
    assert board(store) == {"react": (0.5, 4, 0)}
    assert {question_number(body) for body in endpoint.requests[before:]} == {0, 1, 3}
    assert sorted(row["attempts"] for row in rows(store)) == [1, 2, 2, 2]
    assert len(rows(store, "grades")) == len(Store(store).table("episodes")) == 4
    billed = (endpoint.input_tokens + endpoint.output_tokens) / 1e6
    assert leaderboard(store)[0]["cost_usd"] == pytest.approx(billed)
    with writing(store) as writer:
        assert writer.total_spend() == pytest.approx(billed)


WEAK_MODELS = {
    "prose": (lambda body: say("I would search for it, but I guess 7."), [], "answered"),
    "garbled calls": (
        lambda body: say('<tool_call>{"name": "search", "arguments": {"query": '),
        [],
        "answered",
    ),
    "invented tools": (lambda body: say('<tool_call>{"name": "google", "arguments": {}}'), [], "answered"),
    "endless search": (lambda body: call("search", query="figure"), ["budget.turns=3"], "budget_exhausted"),
    "the user's limit": (
        lambda body: using(say("Hmm"), body, 500, finish_reason="length"),
        ["backbone.max_output_tokens=500"],
        "no_answer",
    ),
    "the whole window": (
        lambda body: using(say("Hmm"), body, 128_000 - tokens(body), finish_reason="length"),
        [],
        "context_overflow",
    ),
}


@pytest.mark.parametrize("weakness", WEAK_MODELS)
def test_a_weak_model_gets_its_low_score_and_no_second_try(sweep, store, tmp_path, endpoint, weakness):
    endpoint.script, settings, outcome = WEAK_MODELS[weakness]
    settings = [*settings, "concurrency=1", *write_benchmark(tmp_path, 6)]
    sweep(*settings)
    before = len(endpoint.requests)
    sweep(*settings)
    assert len(endpoint.requests) == before <= 6 * 3
    assert board(store) == {"react": (0.0, 6, 0)}
    assert leaderboard(store)[0]["endings"] == {outcome: 6}


def test_calls_as_text_are_the_models_mistake_where_the_parser_works(sweep, store, tmp_path, endpoint):
    slips = set()

    def slips_on_the_first_two(body):
        if len(slips) < 2:
            slips.add(question_number(body))
        return as_text(body) if question_number(body) in slips else call("submit", answer="7")

    endpoint.script = slips_on_the_first_two
    sweep("concurrency=1", *write_benchmark(tmp_path, 6))
    assert board(store) == {"react": (0.0, 6, 0)}
    assert Counter(row["answer"][:11] for row in rows(store)) == {"<tool_call>": 2, "7": 4}
    assert len(endpoint.requests) == 2 * 2 + 4


def test_a_judge_whose_replies_are_cut_off_is_stopped(sweep, tmp_path, endpoint):
    def cuts_the_judge(body):
        return (
            using(say("The"), body, 512, finish_reason="length") if body["model"] == "judge" else solver(body)
        )

    endpoint.script = cuts_the_judge
    judge = ["judge=openai_compatible", "judge.model=judge", f"judge.base_url={endpoint.url}"]
    settings = ["harness=direct", "benchmark.grader=judge", "concurrency=1", *write_benchmark(tmp_path, 12)]
    assert "judge.max_output_tokens" in sweep(*judge, *settings, status=1).err
    assert sum(body["model"] == "judge" for body in endpoint.requests) <= 6
