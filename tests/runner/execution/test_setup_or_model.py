"""Close calls between the set-up and the model: other wordings, other kinds of text, and limits nearby."""

import json

import pytest

from tests.support.cli import leaderboard
from tests.support.endpoint import Error, call, say, tool_results
from tests.support.sweeps import rows, solver, write_benchmark


def tokens(body):
    return len(json.dumps([body["messages"], body.get("tools")], ensure_ascii=False).encode()) // 4


def counted(reply, prompt, output=20, **more):
    return reply | {"usage": {"prompt_tokens": prompt, "completion_tokens": output}, **more}


def reads_on(body):
    """A weak model, which reads one line after another and never answers."""
    line = len(tool_results(body)) + 1
    return call("read", document="figures.txt", start_line=line, end_line=line)


@pytest.fixture
def with_lines(tmp_path):
    def write(text, lines=1):
        overrides = write_benchmark(tmp_path, 1)
        (tmp_path / "corpus" / "figures.txt").write_text("".join(f"{n} {text}\n" for n in range(lines)))
        return overrides

    return write


@pytest.mark.parametrize(
    "wording",
    [
        "Input exceeds the context window of 8k tokens.",
        "This model's maximum context length is 8.2K tokens.",
        "Please reduce the length of the messages or completion.",
        "The input (8400 tokens) is longer than the model's context length (8192 tokens).",
    ],
)
def test_an_overflow_after_a_long_history_is_the_models(sweep, store, endpoint, with_lines, wording):
    endpoint.script = lambda body: (
        Error(400, wording) if tokens(body) > 8192 else counted(reads_on(body), tokens(body))
    )
    settings = ["backbone.context_window=8192", *with_lines("revenue rose again " * 200, 20)]
    sweep(*settings)
    before = len(endpoint.requests)
    sweep(*settings)
    assert len(endpoint.requests) == before
    assert leaderboard(store)[0]["endings"] == {"context_overflow": 1}


def test_a_reply_limit_is_lowered_though_the_server_names_no_number(sweep, store, endpoint, with_lines):
    def reply(body):
        if tokens(body) + body["max_tokens"] > 16_000:
            return Error(400, "Context length exceeded.")
        return counted(
            reads_on(body) if tokens(body) < 13_000 else call("submit", answer="100"), tokens(body)
        )

    endpoint.script = reply
    settings = ["backbone.context_window=16000", "backbone.max_output_tokens=4000"]
    sweep(*settings, *with_lines("revenue rose again " * 200, 20))
    assert leaderboard(store)[0]["exact_match"] == 1


@pytest.mark.parametrize(
    "text",
    ["revenue rose again " * 1100, "营业收入同比增长。" * 1200, "12,7.5,north,880;" * 1500],
    ids=["a little too long", "Chinese", "no spaces"],
)
def test_a_cut_prompt_is_noticed_in_any_kind_of_text(sweep, store, endpoint, with_lines, text):
    endpoint.script = lambda body: counted(say("7"), min(tokens(body), 2048))
    settings = ["harness=direct", *with_lines(text)]
    assert "cut the prompt" in sweep(*settings, status=1).err
    endpoint.script = lambda body: counted(say("100"), tokens(body))
    sweep(*settings)
    assert leaderboard(store)[0]["exact_match"] == 1


@pytest.mark.parametrize(("declared", "outcome"), [(32_000, "provider_error"), (8192, "context_overflow")])
def test_a_count_that_stops_growing_shows_a_cut(sweep, store, endpoint, with_lines, declared, outcome):
    def reply(body):
        count = 2 * tokens(body)  # Figures take more tokens than prose.
        return counted(reads_on(body) if count < 17_000 else call("submit", answer="7"), min(count, 8192))

    endpoint.script = reply
    settings = [f"backbone.context_window={declared}", *with_lines("1 22 3 " * 400, 30)]
    sweep(*settings, status=int(outcome == "provider_error"))
    assert [row["outcome"] for row in rows(store)] == [outcome]


def test_a_servers_limit_just_below_the_users_is_the_servers(sweep, endpoint):
    endpoint.script = lambda body: counted(say("Hmm"), tokens(body), 8192, finish_reason="length")
    assert "to allow 10,000" in sweep("limit=1", "backbone.max_output_tokens=10000", status=1).err


def test_a_reply_that_runs_into_the_window_is_redone_when_the_window_grows(sweep, store, endpoint):
    endpoint.script = lambda body: counted(say(""), tokens(body), 4096 - tokens(body), finish_reason="length")
    sweep("backbone.context_window=4096")
    assert leaderboard(store)[0]["exact_match"] == 0
    endpoint.script = solver
    sweep("backbone.context_window=4096")
    assert leaderboard(store)[0]["exact_match"] == 0
    sweep("backbone.context_window=32768")
    assert leaderboard(store)[0]["exact_match"] == 0.75


@pytest.mark.parametrize(
    "written",
    [
        'search{"query": "figure"}',
        '<|tool_call>call:search{query:<|"|>figure<|"|>}<tool_call|>',
        "<seed:tool_call><function=search><parameter=query>figure</parameter></function></seed:tool_call>",
        'I will look.\n<TOOLCALL>[{"name": "search", "arguments": {"query": "figure"}}]</TOOLCALL>',
        'functools[{"name": "search", "arguments": {"query": "figure"}}]',
        '<|action_start|><|plugin|>\n{"name": "search", "parameters": {"query": "figure"}}<|action_end|>',
    ],
)
def test_calls_as_text_are_known_in_other_models_formats(sweep, endpoint, written):
    endpoint.script = lambda body: say(written)
    assert "--tool-call-parser" in sweep("limit=1", status=1).err


def test_a_cap_gives_no_second_try_to_a_model_that_loops_until_the_users_limit(sweep, store, endpoint):
    endpoint.script = lambda body: counted(
        say("so"), tokens(body), body["max_tokens"], finish_reason="length"
    )
    prices = ["backbone.price.input=3", "backbone.price.output=15"]
    sweep("harness=direct", *prices, "backbone.max_output_tokens=20000", "max_cost_usd=5")
    assert [body["max_tokens"] for body in endpoint.requests] == [20_000] * 4
    assert leaderboard(store)[0]["exact_match"] == 0


def test_an_overflow_without_numbers_on_a_huge_first_request_is_the_servers(
    sweep, store, endpoint, with_lines
):
    endpoint.script = lambda body: Error(400, "Context length exceeded.") if tokens(body) > 4000 else say("1")
    settings = ["harness=direct", "backbone.context_window=16000", *with_lines("revenue rose again " * 2500)]
    assert "Give the server a window of 16,000" in sweep(*settings, status=1).err
    assert [row["outcome"] for row in rows(store)] == ["provider_error"]


def test_a_first_request_that_overflows_an_unknown_window_is_missing_data(sweep, store, endpoint):
    endpoint.script = lambda body: Error(400, "This model's maximum context length is 512 tokens.")
    assert "first request" in sweep("limit=1", "backbone.context_window=null", status=1).err
    sweep("limit=1", "backbone.context_window=512")
    assert [row["outcome"] for row in rows(store)] == ["context_overflow"]
