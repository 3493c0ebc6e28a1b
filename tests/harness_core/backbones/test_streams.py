"""Streamed replies: every way in which servers cut them up, and the limits while they are read."""

import asyncio
import json
import socket
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress

import pytest
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st

from harness_core.backbones.backbone import Backbone, OpenAICompatible
from harness_core.backbones.gate import Permit
from harness_core.backbones.reception import Reception, current_reception
from harness_core.backbones.transport.exchange import _EventReader
from harness_core.backbones.transport.pool import connection_pool
from harness_core.backbones.transport.streams import ChatStream
from harness_core.messages import MALFORMED_CALL, Message
from harness_core.outcomes import Ended, Outcome
from harness_core.trace.summary import episode_row
from tests.support.endpoint import Endpoint, Error, calls, chunk, chunks, event_stream, say
from tests.support.episodes import OpenGate, backbone_at, journal_events, open_episode
from tests.support.machine import require_program
from tests.support.sweeps import solver, write_benchmark

HELLO = [Message("user", "Hello")]
HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n"
ONCE = {"tries": 1, "price": {"input": 1, "output": 1}, "max_output_tokens": 100_000}


async def ask(folder, backbone, times=1):
    with open_episode(folder, backbone) as episode:
        return [await episode.ask_model(HELLO) for _ in range(times)][-1]


async def failure(folder, backbone):
    with pytest.raises(Ended) as ended:
        await ask(folder, backbone)
    assert ended.value.outcome == Outcome.PROVIDER_ERROR
    return ended.value.reason


def line(event):
    return b"data: %b\n\n" % json.dumps(event).encode()


@asynccontextmanager
async def raw_server(write, **options):
    async def handle(reader, writer):
        with suppress(OSError):
            await write(await reader.read(65536), writer)
        writer.close()

    async with await asyncio.start_server(handle, "127.0.0.1", 0, **options) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"


def at(address, scheme="http", **settings):
    return OpenAICompatible(name="b", model="m", base_url=f"{scheme}://{address}/v1", **ONCE | settings)


@settings(max_examples=60)
@given(st.text(), st.text(), st.lists(st.dictionaries(st.text(), st.text()), max_size=3), st.data())
def test_a_reply_is_the_same_wherever_its_bytes_are_split(text, reasoning, arguments, data):
    message = calls(*(("f", each) for each in arguments), content=text, reasoning_content=reasoning)
    ending = data.draw(st.sampled_from(["\n\n", "\r\n\r\n", "\r\r", "\n", "\n\n: still here\n\n"]))
    events = [json.dumps(each, ensure_ascii=False) for each in chunks(message, "stop")]
    body = "".join(f"data:{each}{ending}" for each in [*events, " [DONE]"]).encode()
    cuts = sorted(data.draw(st.lists(st.integers(0, len(body)), max_size=20)))
    reader = _EventReader(ChatStream())
    for start, end in zip([0, *cuts], [*cuts, len(body)], strict=True):
        reader.feed(body[start:end])
    whole = reader.result()["choices"][0]["message"]
    assert (whole["content"], whole["reasoning_content"]) == (text, reasoning)
    assert [json.loads(call["function"]["arguments"]) for call in whole["tool_calls"]] == arguments


def piece(index, call_id=None, name=None, arguments=None):
    return chunk(
        tool_calls=[{"index": index, "id": call_id, "function": {"name": name, "arguments": arguments}}]
    )


A, B = '{"a": 1}', '{"a": 2}'
TWO_CALLS = {
    "no index": [piece(None, "1", "f", A), piece(None, "2", "f", B)],
    "one index": [piece(0, "1", "f"), piece(0, arguments=A), piece(0, "2", "f"), piece(0, arguments=B)],
    "one index and one id": [piece(0, "1", "f", A), piece(0, "1", "f", B)],
    "interleaved": [piece(0, "1", "f"), piece(1, "2", "f"), piece(1, arguments=B), piece(0, arguments=A)],
    "a repeated name": [piece(0, "1", "f", A[:3]), piece(0, "1", "f", A[3:]), piece(1, "2", "f", B)],
    "a changing id": [piece(0, "1", "f", A[:3]), piece(0, "9", "", A[3:]), piece(1, "2", "f", B)],
    "a counting index": [
        piece(0, "1", "f"),
        piece(1, arguments=A),
        piece(2, "2", "f"),
        piece(3, arguments=B),
    ],
    "objects": [piece(0, "1", "f", {"a": 1}), piece(1, "2", "f", {"a": 2})],
    "a late name": [piece(0, "1", arguments=A), piece(0, name="f"), piece(1, "2", "f", B)],
}


@pytest.mark.parametrize("pieces", TWO_CALLS.values(), ids=TWO_CALLS)
async def test_parallel_calls_stay_apart(tmp_path, endpoint, pieces):
    endpoint.script = [event_stream(*pieces, chunk("tool_calls"))]
    made = (await ask(tmp_path, backbone_at(endpoint))).message.tool_calls
    assert [(call.name, call.parsed_arguments["a"]) for call in made] == [("f", 1), ("f", 2)]


async def test_signed_reasoning_goes_back_as_whole_blocks(tmp_path, endpoint):
    block = {"type": "reasoning.text", "index": 0, "format": "anthropic-claude-v1"}
    pieces = [block | {"text": "One "}, block | {"text": "two"}, block | {"signature": "signed"}]
    endpoint.script = [
        event_stream(*(chunk(reasoning_details=[each]) for each in pieces), chunk("stop", content="3"))
    ]
    fields = (await ask(tmp_path, backbone_at(endpoint))).message.provider_fields
    assert fields == {"reasoning_details": [block | {"text": "One two", "signature": "signed"}]}


async def test_a_character_that_is_split_over_two_chunks_is_whole(tmp_path, endpoint):
    endpoint.script = [event_stream(chunk(content="\ud83d"), chunk("stop", content="\ude00"))]
    assert (await ask(tmp_path, backbone_at(endpoint))).message.text == "\U0001f600"


def whole(finish_reason, **headers):
    choice = {"message": {"content": "The figure is 4"}, "finish_reason": finish_reason}
    return web.json_response({"choices": [choice], "usage": {"prompt_tokens": 9}}, headers=headers)


@pytest.mark.parametrize("model", [None, "dashscope/qwen3.8-flash"])
@pytest.mark.parametrize(
    "reply",
    [
        lambda: event_stream(chunk(content="The figure is 4"), done=False),
        lambda: event_stream(chunk(content="The figure is 4")),
        lambda: event_stream(chunk(content="The figure is 4"), chunk("abort")),
        lambda: event_stream(chunk(content="The figure is 4"), {"error": {"message": "Gone", "code": 502}}),
        lambda: event_stream(piece(0, "1", "f", A), done=False),
        lambda: web.Response(body=line(chunk(content="4")) + b'data: {"choi\n\n' + line(chunk("stop"))),
        lambda: event_stream(chunk("abort", content="4"), chunk("stop")),
        lambda: event_stream({"choices": [{"delta": {"content": "4"}, "error": "Gone"}]}, chunk("stop")),
        lambda: web.Response(
            body=line(chunk(content="4")) + b"event: error\n" + line({}) + line(chunk("stop"))
        ),
        lambda: whole("incomplete"),
        lambda: whole(None),
        lambda: whole("stop", **{"x-dashscope-partialresponse": "true"}),
    ],
)
async def test_a_fragment_is_never_a_reply_and_stays_charged(tmp_path, endpoint, monkeypatch, model, reply):
    monkeypatch.setenv("DASHSCOPE_API_KEY", "not-a-real-key")
    endpoint.script = [reply()]
    translated = model and Backbone(name="b", model=model, base_url=endpoint.url, **ONCE)
    await failure(tmp_path, translated or backbone_at(endpoint, **ONCE))
    assert episode_row(journal_events(tmp_path))["charged_usd"] > 0.008


FIRST, LAST = line(chunk(content="49")), line(chunk("stop", content="62"))
WHOLE = json.dumps({"choices": [{"message": {"content": "4962"}, "finish_reason": "stop"}]}).encode()
BOM = b"\xef\xbb\xbf"


def saying(content):
    return line(chunk("stop", content=content))


@pytest.mark.parametrize(
    "body",
    [
        BOM + FIRST + LAST,
        BOM + WHOLE,
        FIRST + b" " + LAST,
        b": waiting\n\n" + WHOLE,
        saying("analysisPerhaps 4800.assistantfinal4962"),
        saying("<|START_THINKING|>4800<|END_THINKING|>4962"),
        saying([{"type": "text", "text": "4800", "thought": True}, {"type": "text", "text": "4962"}]),
    ],
)
async def test_odd_framing_and_marks_leave_the_text_as_it_is(tmp_path, endpoint, body):
    endpoint.script = [web.Response(body=body)]
    assert (await ask(tmp_path, backbone_at(endpoint, tries=1))).message.text == "4962"


@pytest.mark.parametrize("reason", ["length", "token_limit", "max_completion_tokens", "truncated"])
async def test_a_closing_stop_does_not_hide_a_cut(tmp_path, endpoint, reason):
    endpoint.script = [event_stream(chunk(reason, content="49"), chunk("stop"))]
    assert (await ask(tmp_path, backbone_at(endpoint, **ONCE))).cut_off


@pytest.mark.parametrize("reason", ["repetition", "content-filter", "blocked", "LANGUAGE"])
async def test_a_reply_that_the_provider_stopped_is_no_answer(tmp_path, endpoint, reason):
    endpoint.script = [whole(reason)]
    with pytest.raises(Ended, match="no_answer"):
        await ask(tmp_path, backbone_at(endpoint))


UNPARSED = {"message": 'error parsing tool call: raw=\'{"query": "support for the revenue stream\''}
UNNAMED = {"error": {"message": "Error", "code": 502}, "native_finish_reason": "MALFORMED_FUNCTION_CALL"}


@pytest.mark.parametrize(
    "reply",
    [
        lambda: web.json_response({"error": UNPARSED}, status=500),
        lambda: web.json_response({"choices": [{"finish_reason": "error", "error": UNPARSED}]}),
        lambda: web.Response(body=FIRST + json.dumps({"error": UNPARSED}, indent=1).encode()),
        lambda: web.Response(body=FIRST + b"event: error\n" + line(UNPARSED)),
        lambda: event_stream({"choices": [UNNAMED]}),
    ],
)
async def test_a_malformed_call_is_never_asked_for_again(tmp_path, endpoint, reply):
    endpoint.script = [reply(), say("A second chance.")]
    assert MALFORMED_CALL in (await ask(tmp_path, backbone_at(endpoint))).message.provider_fields


async def test_an_error_inside_a_stream_keeps_its_meaning(tmp_path, endpoint):
    endpoint.script = [
        event_stream({"error": {"message": "maximum context length is 10 tokens", "code": 400}})
    ]
    with pytest.raises(Ended, match="context_overflow"):
        await ask(tmp_path, backbone_at(endpoint, context_window=10))


@pytest.mark.parametrize("status", [504, 524])
async def test_a_call_that_a_proxy_gave_up_on_counts_in_full(tmp_path, endpoint, status):
    endpoint.script = [Error(status)]
    await failure(tmp_path, backbone_at(endpoint, **ONCE))
    assert episode_row(journal_events(tmp_path))["charged_usd"] > 0.1


async def test_a_server_may_ignore_the_stream(tmp_path):
    with Endpoint([say("whole")], streams=False) as endpoint:
        assert (await ask(tmp_path, backbone_at(endpoint))).message.text == "whole"
    assert endpoint.requests[0]["stream"]


@pytest.mark.parametrize(
    ("field", "words"),
    [
        ("stream", "Cannot use tools with stream"),
        ("stream_options", "Extra inputs are not permitted: stream_options"),
    ],
)
async def test_a_refusal_to_stream_is_free_and_remembered(tmp_path, endpoint, field, words):
    endpoint.script = lambda body: Error(400, words) if field in body else say("fine")
    reply = await ask(tmp_path, backbone_at(endpoint, tries=1), times=2)
    assert [bool(body.get("stream")) for body in endpoint.requests] == [True, False, False]
    assert reply.usage.output_tokens == 20
    assert not [event for event in journal_events(tmp_path) if event.kind == "failure"]


@pytest.mark.parametrize(("whole_usage", "streamed"), [({"prompt_tokens": 9}, False), (None, True)])
async def test_a_server_that_counts_only_whole_replies_is_asked_for_those(
    tmp_path, endpoint, whole_usage, streamed
):
    endpoint.script = lambda body: say("fine", usage=None if body.get("stream") else whole_usage)
    await ask(tmp_path, backbone_at(endpoint), times=3)
    assert [bool(body.get("stream")) for body in endpoint.requests] == [True, False, streamed]


async def test_an_overload_before_any_output_is_free(tmp_path, endpoint):
    endpoint.script = [event_stream({"error": {"type": "overloaded_error", "message": "Overloaded"}})]
    await failure(tmp_path, backbone_at(endpoint, **ONCE))
    assert episode_row(journal_events(tmp_path))["charged_usd"] == 0


@pytest.mark.parametrize("start", [b"", HEAD, HEAD + line(chunk(role="assistant"))])
async def test_a_given_limit_on_silence_ends_a_call_that_never_begins(tmp_path, start):
    async def mute(_, writer):
        writer.write(start)
        await asyncio.sleep(30)

    async with raw_server(mute) as address:
        assert "silence_seconds" in await failure(tmp_path, at(address, silence_seconds=0.05))
        assert episode_row(journal_events(tmp_path))["charged_usd"] > 0.1
        assert "call_seconds" in await failure(tmp_path, at(address, call_seconds=0.05))


async def test_by_default_silence_ends_a_reply_that_has_begun_and_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr("harness_core.backbones.transport.exchange._USUAL_SILENCE_SECONDS", 0.05)

    async def stalling(_, writer):
        writer.write(HEAD + line(chunk(content="The")))
        await asyncio.sleep(30)

    async def queued(_, writer):
        writer.write(HEAD + line(chunk(role="assistant")))
        await asyncio.sleep(0.3)
        writer.write(line(chunk("stop", content="fine")))

    async with raw_server(stalling) as address:
        assert "silence_seconds" in await failure(tmp_path, at(address))
    async with raw_server(queued) as address:
        assert (await ask(tmp_path, at(address))).message.text == "fine"


@pytest.mark.parametrize("model", [None, "anthropic/claude-sonnet-5-5"])
@pytest.mark.parametrize("start", [b"", b"data: ", b'{"choices": "'])
async def test_a_reply_that_never_ends_is_given_up_while_it_is_read(tmp_path, monkeypatch, model, start):
    text = {"type": "content_block_delta", "index": 0, "delta": {"text": "x" * 500_000}}
    more = b"x" * 1_000_000 if start else line(text if model else chunk(content="x" * 500_000))

    async def endless(_, writer):
        writer.write(HEAD + start)
        for _ in range(100):
            writer.write(more)
            await writer.drain()

    monkeypatch.setenv("ANTHROPIC_API_KEY", "not-a-real-key")
    async with raw_server(endless) as address:
        translated = model and Backbone(name="b", model=model, base_url=f"http://{address}", **ONCE)
        assert "longer than the limit" in await failure(tmp_path, translated or at(address))


async def test_calls_share_a_connection_that_is_kept_alive(tmp_path, endpoint):
    endpoint.script = lambda body: say("fine")
    await ask(tmp_path, backbone_at(endpoint), times=3)
    idle = (await connection_pool())._session.connector._conns
    [(protocol, _)] = next(each for key, each in idle.items() if f":{key.port}/" in endpoint.url)
    assert protocol.transport.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)


async def test_a_server_that_closes_after_each_stream_loses_no_call(tmp_path):
    async def like_llama_server(request, writer):
        asked_to_close.append(b"Connection: close" in request)
        body = line(chunk("stop", content="fine"))
        writer.write(
            b"HTTP/1.1 200 OK\r\nServer: llama.cpp\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)
        )

    asked_to_close = []
    async with raw_server(like_llama_server) as address:
        await ask(tmp_path, at(address), times=4)
    assert asked_to_close[-2:] == [True, True]


async def test_a_proxy_is_used_unless_the_host_is_exempt(tmp_path, endpoint, monkeypatch):
    async def proxy(request, writer):
        writer.write(HEAD + line(chunk("stop", content=request.split()[1].decode())))

    endpoint.script = [say("direct")]
    async with raw_server(proxy) as address:
        monkeypatch.setenv("http_proxy", address)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        reply = await ask(tmp_path, at("localhost:9"))
        assert reply.message.text == "http://localhost:9/v1/chat/completions"
        assert (await ask(tmp_path, backbone_at(endpoint))).message.text == "direct"


@pytest.mark.parametrize("variable", [None, "SSL_CERT_FILE", "SSL_VERIFY"])
async def test_a_private_certificate_is_trusted_only_if_it_is_named(tmp_path, monkeypatch, variable):
    async def answer(_, writer):
        writer.write(HEAD + line(chunk("stop", content="fine")))

    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    making = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1".split()  # noqa: SIM905
    subprocess.run(
        [require_program("openssl"), *making, "-keyout", key, "-out", certificate], capture_output=True
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    async with raw_server(answer, ssl=context) as address:
        if variable:
            monkeypatch.setenv(variable, str(certificate))
            assert (await ask(tmp_path, at(address, "https"))).message.text == "fine"
        else:
            assert "SSL_CERT_FILE" in await failure(tmp_path, at(address, "https"))


def test_each_event_loop_has_a_pool_that_closes_with_it(tmp_path, endpoint):
    async def one_run():
        await ask(tmp_path, backbone_at(endpoint))
        return await connection_pool()

    endpoint.script = lambda body: say("fine")
    with ThreadPoolExecutor(1) as thread:
        first, second = (thread.submit(asyncio.run, one_run()).result() for _ in range(2))
    assert first is not second and first._session.closed and second._session.closed


def test_a_preset_runs_as_advised_and_without_litellm(tmp_path, endpoint, monkeypatch):
    endpoint.script = solver
    monkeypatch.setenv("ZAI_API_KEY", "not-a-real-key")
    monkeypatch.setenv("DASHSCOPE_API_KEY", "not-a-real-key")
    program = (
        "import sys; from runner.cli.main import main\n"
        "assert main(sys.argv[1:]) == 0 and 'litellm' not in sys.modules"
    )
    presets = ["backbone=glm_5_3_flash,qwen3_7_plus", f"backbone.base_url={endpoint.url}", "harness=react"]
    place = [f"output_dir={tmp_path / 'store'}", "executor=local", *write_benchmark(tmp_path, 1)]
    subprocess.run([sys.executable, "-c", program, "run", *presets, *place], check=True, capture_output=True)
    sent = {body["model"]: body for body in endpoint.requests}
    assert sent["glm-5.3-flash"]["thinking"]["clear_thinking"] is False
    assert sent["qwen3.7-plus"]["preserve_thinking"] is True


async def test_under_a_cap_a_stream_that_ignores_its_limit_is_closed_and_charged(tmp_path, monkeypatch):
    async def one_permit(gate, reserve):
        if gate.reports:
            raise Ended(Outcome.PROVIDER_ERROR, f"about {gate.reports[0].output_tokens} tokens")
        return Permit(0, reply_tokens=300, closing_tokens=300)

    async def past_the_limit(_, writer):
        writer.write(HEAD + line(chunk(content="word " * 600)))
        await asyncio.sleep(30)

    monkeypatch.setattr(OpenGate, "admit", one_permit)
    async with raw_server(past_the_limit) as address:
        assert await failure(tmp_path, at(address)) == "about 1000 tokens"
    assert episode_row(journal_events(tmp_path))["charged_usd"] == pytest.approx(1000 / 1e6, rel=0.1)


@pytest.mark.parametrize(("output", "cut_replies"), [("Let me think.", 1), ("", 0)])
async def test_a_reply_that_the_deadline_cuts_off_counts_as_resampled(
    tmp_path, monkeypatch, output, cut_replies
):
    async def too_slow(backbone, *_):
        current_reception.get().received_bytes = len(output)
        await asyncio.Event().wait()

    monkeypatch.setattr(OpenAICompatible, "complete", too_slow)
    backbone = OpenAICompatible(
        name="b", model="m", base_url="http://127.0.0.1/v1", call_seconds=0.01, tries=1
    )
    assert "call_seconds" in await failure(tmp_path, backbone)
    assert episode_row(journal_events(tmp_path))["cut_replies"] == cut_replies


async def test_a_fast_stream_that_is_cut_short_is_charged_for_all_that_arrived(tmp_path, monkeypatch):
    async def very_fast(_, writer):
        writer.write(HEAD + line(chunk(content="1" * 90_000)))
        await asyncio.sleep(30)

    reception = Reception()
    monkeypatch.setattr("harness_core.backbones.client.Reception", lambda most: reception)
    async with raw_server(very_fast) as address:
        asking = asyncio.create_task(ask(tmp_path, at(address)))
        while not (reception.received_bytes or asking.done()):
            await asyncio.sleep(0.01)
        asking.cancel()
        await asyncio.wait([asking])
    assert episode_row(journal_events(tmp_path))["charged_usd"] >= 90_000 / 1e6
