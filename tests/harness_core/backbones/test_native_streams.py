"""Gemini, Bedrock and Vertex, which stream at an address of their own, and what all providers' keys need."""

import json

import httpx
import pytest
from aiohttp import web
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from harness_core.backbones.backbone import Backbone
from harness_core.backbones.transport import translated
from harness_core.messages import MALFORMED_CALL, Message
from harness_core.outcomes import Ended, Outcome
from harness_core.trace.summary import episode_row
from tests.support.endpoint import Endpoint, Error, event_stream
from tests.support.episodes import journal_events, open_episode
from tests.support.providers.claude import AnthropicMessages, BedrockConverse, converse_frames, frame
from tests.support.providers.gemini import Gemini
from tests.support.providers.strict import KEY_VARIABLE

GEMINI, BEDROCK = Gemini.model, BedrockConverse.model


class Watched(Endpoint):
    """It keeps each request's address and bytes."""

    def __init__(self, script):
        super().__init__(script)
        self.sent = []

    async def _complete(self, request):
        self.sent.append((str(request.url), await request.read()))
        return await super()._complete(request)

    @property
    def streamed(self):
        return ["stream" in url.lower() for url, _ in self.sent]


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, "not-a-real-key")
    monkeypatch.setenv("AWS_REGION_NAME", "us-east-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


async def ask(folder, endpoint, model, times=1, **settings):
    own = {"name": "b", "model": model, "base_url": endpoint.url, "api_key_env": KEY_VARIABLE, "tries": 1}
    with open_episode(folder, Backbone(**own | settings)) as episode:
        return [await episode.ask_model([Message("user", "Hello")]) for _ in range(times)][-1]


def candidate(*parts, **fields):
    return {"candidates": [{"content": {"role": "model", "parts": list(parts)}, **fields}]}


def gemini(*events):
    return event_stream(*events, done=False)


def bedrock(*ending):
    return web.Response(body=b"".join([*converse_frames([{"text": "4962"}]), *ending]))


def stop(reason="end_turn"):
    return frame("messageStop", {"stopReason": reason})


WHOLE = {
    GEMINI: candidate({"text": "4962"}, finishReason="STOP"),
    BEDROCK: {"output": {"message": {"content": [{"text": "4962"}]}}, "stopReason": "end_turn"},
}


async def test_geminis_thoughts_stay_out_of_its_text_and_in_its_usage(tmp_path):
    usage = {"promptTokenCount": 500, "candidatesTokenCount": 20, "totalTokenCount": 4520}
    parts = [{"text": "48", "thought": True}, {"text": "00", "thought": True}, {"text": "49"}, {"text": "62"}]
    events = [*map(candidate, parts), candidate(finishReason="STOP") | {"usageMetadata": usage}]
    with Watched([gemini(*events)]) as endpoint:
        reply = await ask(tmp_path, endpoint, GEMINI)
    assert (reply.message.text, reply.message.reasoning, reply.usage.output_tokens) == ("4962", "4800", 4020)
    assert endpoint.streamed == [True]


@pytest.mark.parametrize(
    ("model", "reply"),
    [
        (GEMINI, lambda: gemini(candidate({"text": "49"}))),
        (GEMINI, lambda: gemini(candidate({"text": "49"}), {"error": {"code": 503, "message": "Busy"}})),
        (BEDROCK, bedrock),
        (BEDROCK, lambda: bedrock(frame("throttlingException", {"message": "Wait"}, "exception"), stop())),
        (BEDROCK, lambda: bedrock(stop().replace(b"abc", b"cba"))),
    ],
)
async def test_a_fragment_is_no_reply_and_stays_charged(tmp_path, model, reply):
    with Watched([reply()]) as endpoint, pytest.raises(Ended, match="provider_error"):
        await ask(tmp_path, endpoint, model)
    assert endpoint.streamed == [True] and episode_row(journal_events(tmp_path))["charged_usd"] > 0.001


@pytest.mark.parametrize(
    ("model", "reply"),
    [
        (GEMINI, lambda: gemini(candidate(finishReason="MALFORMED_FUNCTION_CALL"))),
        (BEDROCK, lambda: bedrock(stop("malformed_tool_use"))),
        (BEDROCK, lambda: Error(400, "Model produced invalid sequence as part of ToolUse")),
    ],
)
async def test_a_malformed_call_costs_a_turn(tmp_path, model, reply):
    with Watched([reply()]) as endpoint:
        assert MALFORMED_CALL in (await ask(tmp_path, endpoint, model)).message.provider_fields
    assert endpoint.streamed == [True]


async def test_a_prompt_that_gemini_blocks_has_no_answer(tmp_path):
    script = [gemini({"promptFeedback": {"blockReason": "OTHER"}})]
    with Watched(script) as endpoint, pytest.raises(Ended) as ended:
        await ask(tmp_path, endpoint, GEMINI)
    assert ended.value.outcome == Outcome.NO_ANSWER


@pytest.mark.parametrize(("model", "status"), [(GEMINI, 404), (BEDROCK, 403)])
async def test_a_closed_address_for_streams_is_tried_once_and_missing_usage_is_reserved(
    tmp_path, model, status
):
    script = [Error(status), web.json_response(WHOLE[model]), web.json_response(WHOLE[model])]
    with Watched(script) as endpoint:
        assert (await ask(tmp_path, endpoint, model, times=2)).message.text == "4962"
    assert endpoint.streamed == [True, False, False]
    assert episode_row(journal_events(tmp_path))["charged_usd"] > 0.1


async def test_amazons_signature_covers_the_streamed_request(tmp_path, monkeypatch):
    monkeypatch.delenv("AWS_BEARER_TOKEN_BEDROCK", raising=False)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "made-up")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-a-real-secret")
    with Watched([bedrock(stop())]) as endpoint:
        assert (await ask(tmp_path, endpoint, BEDROCK, api_key_env=None)).message.text == "4962"
    [(url, body)], [headers] = endpoint.sent, endpoint.headers
    headers = {name.lower(): value for name, value in headers.items()}
    request = AWSRequest("POST", url, {name: headers[name] for name in ("content-type", "x-amz-date")}, body)
    request.context["timestamp"] = headers["x-amz-date"]
    signer = SigV4Auth(Credentials("made-up", "not-a-real-secret"), "bedrock", "us-east-1")
    signature = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
    assert url.endswith("/converse-stream") and headers["authorization"].endswith(signature)


async def test_claude_on_vertex_streams():
    """LiteLLM's request for Vertex needs Google's sign-in, so this starts from such a request."""
    events = [
        {"type": "content_block_delta", "index": 0, "delta": {"text": "4962"}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
    ]
    with Watched([event_stream(*events, done=False)]) as endpoint:
        request = httpx.Request("POST", f"{endpoint.url}/publishers/anthropic/models/m:rawPredict", json={})
        reply = await translated._send(translated._Call({}, True, None), request)
    [(url, body)] = endpoint.sent
    assert url.endswith("m:streamRawPredict") and json.loads(body) == {"stream": True}
    assert reply["content"] == [{"text": "4962"}]


@pytest.mark.parametrize("model", [GEMINI, AnthropicMessages.model])
async def test_a_redirect_takes_no_key_to_another_server(tmp_path, model):
    with Watched([]) as other, Watched([]) as endpoint, pytest.raises(Ended) as ended:
        endpoint.script = [Error(307, headers={"Location": f"{other.url}/x"})]
        await ask(tmp_path, endpoint, model)
    assert other.sent == [] and f"redirects to {other.url}" in ended.value.reason


async def test_a_redirect_within_the_server_is_followed(tmp_path):
    with Watched([Error(307, headers={"Location": "/v1/x"}), web.json_response(WHOLE[GEMINI])]) as endpoint:
        assert (await ask(tmp_path, endpoint, GEMINI)).message.text == "4962"
