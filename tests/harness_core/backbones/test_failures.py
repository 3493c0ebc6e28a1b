"""Whatever a server sends leads to a named outcome."""

import asyncio
import socket
import time

import pytest
from aiohttp import web

from harness_core.backbones import client
from harness_core.backbones.backbone import Backbone, OpenAICompatible
from harness_core.backbones.failures import ProviderError, classify
from harness_core.messages import Message
from harness_core.outcomes import Ended, Outcome
from harness_core.secrets import keep_secret
from harness_core.trace.summary import episode_row
from tests.support.endpoint import Error, say
from tests.support.episodes import backbone_at, journal_events, open_episode

PRICED = {"price": {"input": 1, "output": 1}, "max_output_tokens": 100}
KEY = "sk-test-0123456789abcdef"


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr(client, "_FIRST_BACKOFF_SECONDS", 0.001)
    monkeypatch.setenv("TEST_API_KEY", KEY)
    keep_secret(KEY)


@pytest.fixture(params=["direct", "openai", "deepseek"])
def backbone(request, endpoint):
    """LiteLLM reaches these two through different HTTP clients."""
    settings = {"name": "b", "base_url": endpoint.url, "api_key_env": "TEST_API_KEY", "tries": 3, **PRICED}
    if request.param == "direct":
        return OpenAICompatible(model="scripted", **settings)
    return Backbone(model=f"{request.param}/scripted", **settings)


async def ask(folder, backbone):
    with open_episode(folder, backbone) as episode:
        return await episode.ask_model([Message("user", "Hello")])


async def ending(folder, backbone):
    with pytest.raises(Ended) as ended:
        await ask(folder, backbone)
    return ended.value


def results(folder):
    return [event.name for event in journal_events(folder) if event.kind == "failure"]


@pytest.mark.parametrize(
    ("error", "result", "requests"),
    [
        (Error(429), "rate_limited", 3),
        (Error(429, "Rate limit: too many tokens per minute"), "rate_limited", 3),
        (Error(429, "insufficient_quota, see /error-code#token-limit"), "rate_limited", 3),
        (Error(400, "Too many tokens, please wait before trying again."), "rate_limited", 3),
        (Error(503, "No free slot for this context size"), "unavailable", 3),
        (Error(500), "failed", 3),
        (Error(408), "failed", 3),
        (Error(502), "unavailable", 3),
        (Error(503), "unavailable", 3),
        (Error(529), "unavailable", 3),
        (Error(400, "temperature must be at most 2"), "rejected", 1),
        (
            Error(400, "max_tokens is too large: this model supports at most 4096 completion tokens"),
            "rejected",
            1,
        ),
        (Error(422), "rejected", 1),
        (Error(429, "Request too large for m on tokens per min (TPM): Limit 30000"), "rejected", 1),
        (Error(500, "image input is not supported"), "rejected", 1),
        (Error(401), "hopeless", 1),
        (Error(402), "hopeless", 1),
        (Error(404), "hopeless", 1),
        (Error(400, "Unknown Model, please check the model code."), "hopeless", 1),
        (Error(429, "insufficient_quota"), "hopeless", 1),
    ],
)
async def test_one_layer_retries_and_a_refusal_costs_nothing(
    tmp_path, endpoint, backbone, error, result, requests
):
    endpoint.script = lambda body: error
    assert (await ending(tmp_path, backbone)).outcome == Outcome.PROVIDER_ERROR
    assert len(endpoint.requests) == requests
    assert results(tmp_path) == [result] * requests
    assert episode_row(journal_events(tmp_path))["cost_usd"] == 0


@pytest.mark.parametrize(
    "error",
    [
        Error(400, "This model's maximum context length is 8192 tokens. However, you requested 9000 tokens."),
        Error(
            400, "request (3031 tokens) exceeds the available context size (2048 tokens), try increasing it"
        ),
        Error(400, "Range of input length should be [1, 129024]"),
        Error(400, "Prompt exceeds max length"),
        Error(400, "prompt is too long: 210000 tokens > 200000 maximum"),
        Error(400, "The decoder prompt (length 9000) is longer than the maximum model length of 8192."),
        Error(400, "Your request exceeded model token limit: 131072"),
        Error(400, "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."),
        Error(400, "Input is too long for requested model."),
        Error(400, "Please reduce the length of the messages or completion."),
        Error(413, "Request too long"),
        Error(422, "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096"),
        Error(422, "Input validation error: `inputs` must have less than 4096 tokens. Given: 5000"),
    ],
)
async def test_overflow_is_known_in_any_wording(tmp_path, endpoint, backbone, error):
    endpoint.script = [error]
    history = [Message("user", "Hello"), Message("assistant", "Hello"), Message("user", "Go on")]
    with open_episode(tmp_path, backbone) as episode, pytest.raises(Ended, match="context_overflow"):
        await episode.ask_model(history)
    assert len(endpoint.requests) == 1


@pytest.mark.parametrize(
    "reply",
    [Error(400, "Input data may contain inappropriate content."), say("", finish_reason="content_filter")],
)
async def test_a_content_filter_is_no_answer(tmp_path, endpoint, backbone, reply):
    endpoint.script = [reply]
    assert (await ending(tmp_path, backbone)).outcome == Outcome.NO_ANSWER


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"<html>Bad gateway</html>",
        b"null",
        b"[]",
        b"{}",
        b'{"choices": []}',
        b'{"choices": null}',
        b'{"choices": [{"message": null}]}',
        b'{"choices": [{"finish_reason": "stop", "message": {"role": "assistant", "content": ""}}]}',
        b'{"error": {"message": "upstream failed", "code": 502}}',
        b'{"choices": [{"finish_reason": "error", "message": {"role": "assistant", "content": ""}}]}',
        b'{"choices": [{"finish_reason": "abort", "message": {"role": "assistant", "content": "The fig"}}]}',
        b'{"choices": [{"message": {"role": "assistant", "content": "cut',
        b'{"choices": [{"message": {"role": "assistant", "content": "' + b"x" * 4_100_000 + b'"}}]}',
    ],
    ids=lambda body: body[:70].decode(),
)
async def test_a_garbled_reply_is_tried_again(tmp_path, endpoint, backbone, body):
    endpoint.script = [web.Response(body=body, content_type="application/json"), say("fine")]
    assert (await ask(tmp_path, backbone)).message.text == "fine"


@pytest.mark.parametrize(
    ("message", "text"),
    [
        ({"content": "half a pair \ud83d"}, "half a pair ?"),
        ({"content": "nul \x00"}, "nul \x00"),
        ({"content": "a", "reasoning": "half a pair \ud83d"}, "a"),
        ({"content": "a", "tool_calls": []}, "a"),
        (
            {
                "tool_calls": [
                    {"id": "1", "type": "function", "function": {"name": "f", "arguments": {"a": 1}}}
                ]
            },
            "",
        ),
        ({"tool_calls": [{"type": "function", "function": {"name": "f", "arguments": None}}]}, ""),
    ],
)
async def test_an_odd_reply_is_read(tmp_path, endpoint, message, text):
    endpoint.script = [{"role": "assistant", **message}]
    assert (await ask(tmp_path, backbone_at(endpoint))).message.text == text


async def test_a_reply_limit_that_fills_the_window_is_lowered(tmp_path, endpoint):
    too_long = Error(400, "This model's maximum context length is 8192 tokens. You requested 8200.")
    endpoint.script = [too_long, say("fine")]
    assert (await ask(tmp_path, backbone_at(endpoint, max_output_tokens=8192))).message.text == "fine"
    assert [body["max_tokens"] for body in endpoint.requests] == [8192, 4096]


async def test_retry_after_is_honoured(tmp_path, endpoint, backbone):
    times = []

    def script(body):
        times.append(time.monotonic())
        return say("fine") if times[1:] else Error(429, headers={"Retry-After": "0.4"})

    endpoint.script = script
    await ask(tmp_path, backbone)
    assert times[1] - times[0] >= 0.4


async def test_a_reply_that_trickles_is_ended_and_stays_charged(tmp_path):
    async def trickle(reader, writer):
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 9999\r\n\r\n")
        for _ in range(40):
            writer.write(b" ")
            await asyncio.sleep(0.05)
        writer.close()

    async with await asyncio.start_server(trickle, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        backbone = OpenAICompatible(name="b", model="m", base_url=url, call_seconds=0.3, tries=1, **PRICED)
        assert "call_seconds" in (await ending(tmp_path, backbone)).reason
    row = episode_row(journal_events(tmp_path))
    assert row["charged_usd"] > row["cost_usd"] == row["estimated_cost_usd"] > 100 / 1e6


async def test_a_lost_call_is_not_taken_for_the_longest_reply(tmp_path, endpoint):
    endpoint.script = [web.Response(text="<html>")]
    await ending(tmp_path, backbone_at(endpoint, tries=1, **PRICED | {"max_output_tokens": 1_000_000}))
    row = episode_row(journal_events(tmp_path))
    assert 0.001 < row["cost_usd"] < 0.0011
    assert 0.009 < row["charged_usd"] < 0.1


async def test_a_closed_port_is_unreachable_and_free(tmp_path, backbone):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        await ending(tmp_path, backbone.model_copy(update={"base_url": url}))
    assert results(tmp_path) == ["unreachable"] * 3


@pytest.mark.parametrize("key", [KEY, "sk-1234"])
async def test_an_echoed_key_is_not_kept(tmp_path, monkeypatch, endpoint, backbone, key):
    monkeypatch.setenv("TEST_API_KEY", key)
    endpoint.script = [Error(401, f"Incorrect API key provided: {key}")]
    assert key not in (await ending(tmp_path, backbone)).reason
    assert key not in (tmp_path / "journal.jsonl").read_text()


async def test_waiting_for_a_provider_uses_no_time(tmp_path, endpoint):
    endpoint.script = [say("warm"), Error(503, headers={"Retry-After": "1.5"}), say("fine")]
    with open_episode(tmp_path, backbone_at(endpoint)) as episode:
        await episode.ask_model([Message("user", "Hello")])
        async with episode.clock.limit(1):
            assert (await episode.ask_model([Message("user", "Again")])).message.text == "fine"
        with pytest.raises(Ended) as ended:
            async with episode.clock.limit(0.01):
                await asyncio.sleep(5)
    assert ended.value.outcome == Outcome.TIMEOUT


@pytest.mark.parametrize(
    ("status", "words", "result"),
    [
        (429, "Your prepayment credits are depleted.", "hopeless"),
        (429, "Your team has used all available credits or reached its monthly spending limit.", "hopeless"),
        (400, "You have reached your specified API usage limits.", "hopeless"),
        (429, "Budget has been exceeded! (budget_exceeded)", "hopeless"),
        (429, "You exceeded your current quota, please check your plan and billing details.", "rate_limited"),
        (400, "Failed to call a function. Please adjust your prompt.", "malformed"),
        (400, "Model generated invalid tool call arguments", "malformed"),
        (400, "Invalid tool call id in messages[2]", "rejected"),
        (400, "输入或生成内容可能包含不安全或敏感内容 (1301)", "filtered"),
    ],
)
def test_an_error_has_its_meaning_without_its_usual_code(status, words, result):
    assert classify(ProviderError(words, status), None, False).result == result
