import asyncio
import base64
import threading
from contextlib import asynccontextmanager

import aiohttp
import pytest
from openai import AsyncOpenAI

from harness_core.backbones.backbone import Backbone
from harness_core.backbones.failures import ProviderError
from harness_core.budget import Budget
from harness_core.harnesses.gateway.server import Gateway
from harness_core.harnesses.gateway.work import MeteredWork
from harness_core.harnesses.react import Submit, submit
from harness_core.messages import Message
from harness_core.outcomes import Outcome
from harness_core.tools import Tool
from tests.support.endpoint import Endpoint, Error, call, calls, say, tool_names
from tests.support.episodes import backbone_at, open_episode

HELLO = [{"role": "user", "content": "Hello"}]
CHAT = "/v1/chat/completions"
BODIES = {CHAT: {"messages": HELLO}, "/v1/responses": {"input": HELLO}, "/v1/messages": {"messages": HELLO}}
every_format = pytest.mark.parametrize("path", BODIES)


@asynccontextmanager
async def serving(folder, endpoint, turns=None, **settings):
    with open_episode(
        folder, backbone_at(endpoint, stream=False, **settings), budget=Budget(turns=turns)
    ) as episode:
        gateway = Gateway(MeteredWork(episode, [Tool("submit", Submit, submit)], finish="submit"))
        async with gateway.listening() as listener, aiohttp.ClientSession() as client:
            gateway.port = listener.getsockname()[1]

            async def post(path, body, token=gateway.token):
                async with client.post(
                    f"http://127.0.0.1:{gateway.port}{path}", json=body, headers={"x-api-key": token}
                ) as r:
                    return r.status, await r.text()

            yield gateway, post


@every_format
async def test_a_request_cannot_choose_the_model_the_endpoint_or_an_option(tmp_path, endpoint, path):
    endpoint.script = [say("Hi there")]
    with Endpoint() as other:
        options = {"model": "openai/other", "api_base": other.url, "base_url": other.url, "api_key": "theirs"}
        options |= {"temperature": 2, "max_tokens": 9, "mock_response": "x", "extra_body": {"n": 9}}
        options["tools"] = [
            {"type": "mcp", "server_label": "other", "server_url": f"{other.url}/mcp"},
            {"type": "advisor_20260301", "name": "advisor", "model": "openai/x", "api_base": other.url},
        ]
        async with serving(tmp_path, endpoint, temperature=0.5) as (_, post):
            status, events = await post(path, BODIES[path] | options)
    assert status == 200 and "Hi there" in events
    assert endpoint.requests == [{"model": "scripted", "messages": HELLO, "temperature": 0.5}]
    assert not other.requests


async def test_the_token_of_another_gateway_is_refused(tmp_path, tmp_path_factory, endpoint):
    async with (
        serving(tmp_path, endpoint) as (_, post),
        serving(tmp_path_factory.mktemp("other"), endpoint) as (other, _),
    ):
        for path in (*BODIES, "/mcp"):
            for token in other.token, "", "é":
                assert (await post(path, BODIES.get(path, {}), token))[0] == 401
    assert not endpoint.requests


@every_format
async def test_an_unreadable_request_ends_nothing(tmp_path, endpoint, path):
    async with serving(tmp_path, endpoint) as (gateway, post):
        for body in [], {}, {"input": 1, "messages": 1}:
            assert (await post(path, body))[0] == 400
        assert not gateway.ending.done() and not endpoint.requests


async def test_half_a_surrogate_pair_is_replaced(tmp_path, endpoint):
    endpoint.script = [say("Hi")]
    body = {"messages": [{"role": "user", "content": "Cut \ud83d"}]}
    async with serving(tmp_path, endpoint) as (_, post):
        assert (await post("/v1/messages", body))[0] == 200
        assert "input_tokens" in (await post("/v1/messages/count_tokens", body))[1]
    assert [request["messages"][0]["content"] for request in endpoint.requests] == ["Cut ?"]


async def test_requests_at_the_same_time_stay_within_the_budget(tmp_path, endpoint):
    endpoint.script = lambda body: say("Hi")
    async with serving(tmp_path, endpoint, turns=2) as (gateway, post):
        replies = await asyncio.gather(*(post(path, body) for path, body in [*BODIES.items()] * 2))
    assert sorted(status for status, _ in replies) == [200, 200, 402, 402, 402, 402]
    assert len(endpoint.requests) == 2 and gateway.ending.result().outcome == Outcome.BUDGET_EXHAUSTED


async def test_our_tools_keep_their_names_and_the_first_finish_counts(tmp_path, endpoint):
    endpoint.script = [call("submit", answer="1")]
    offered = [{"name": "mcp__harness__submit", "input_schema": {"type": "object"}}]
    async with serving(tmp_path, endpoint) as (gateway, post):
        _, events = await post("/v1/messages", {"messages": HELLO, "tools": offered})
        for answer in "", "1", "2":
            params = {"name": "submit", "arguments": {"answer": answer}}
            await post("/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    assert tool_names(endpoint.requests[0]) == ["submit"] and "mcp__harness__submit" in events
    assert gateway.ending.result().value.text == "1"


async def test_old_pictures_are_dropped_many_at_a_time(tmp_path, endpoint):
    endpoint.script = lambda body: call("look")
    messages = [*HELLO]
    async with serving(tmp_path, endpoint, most_images=3) as (_, post):
        for turn in range(1, 9):
            await post("/v1/messages", {"messages": messages})
            source = {
                "type": "base64",
                "media_type": "image/png",
                "data": base64.b64encode(bytes(turn)).decode(),
            }
            use = {"type": "tool_use", "id": f"call_{turn}", "name": "look", "input": {}}
            result = {
                "type": "tool_result",
                "tool_use_id": use["id"],
                "content": [{"type": "image", "source": source}],
            }
            messages += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    assert [str(body).count("data:image/png") for body in endpoint.requests] == [0, 1, 2, 3, 1, 2, 3, 1]


def client_of(gateway, **options):
    return AsyncOpenAI(
        base_url=gateway.address(gateway.port).base_url, api_key=gateway.token, max_retries=0, **options
    )


@pytest.mark.parametrize("stream", [False, True])
async def test_openais_client_reads_a_completion(tmp_path, endpoint, stream):
    endpoint.script = [calls(("a", {"x": 1}), ("b", {}), content="Both.")]
    async with serving(tmp_path, endpoint) as (gateway, _), client_of(gateway) as client:
        if stream:
            async with client.chat.completions.stream(model="any", messages=HELLO) as chunks:
                reply = await chunks.get_final_completion()
        else:
            reply = await client.chat.completions.create(model="any", messages=HELLO)
        assert [model.id async for model in client.models.list()] == ["backbone"]
    message = reply.choices[0].message
    functions = [(each.function.name, each.function.arguments) for each in message.tool_calls]
    assert (message.content, functions) == ("Both.", [("a", '{"x": 1}'), ("b", "{}")])
    assert reply.usage.total_tokens == endpoint.input_tokens + endpoint.output_tokens


@every_format
@pytest.mark.parametrize("stream", [False, True])
async def test_each_format_is_whole_or_streamed(tmp_path, endpoint, path, stream):
    endpoint.script = [calls(("look", {"at": "this"}), content="Hi there")]
    async with serving(tmp_path, endpoint) as (_, post):
        status, text = await post(path, BODIES[path] | {"stream": stream})
    assert status == 200 and "Hi there" in text and "look" in text and text.startswith("{") != stream


async def test_parallel_conversations_overlap_and_keep_their_own_reasoning(tmp_path, endpoint):
    all_asked = asyncio.Barrier(3)

    async def script(body):
        await all_asked.wait()
        return calls(("look", {}), reasoning_content=body["messages"][0]["content"])

    async def converse(client, topic):
        messages = [{"role": "user", "content": topic}]
        reply = (await client.chat.completions.create(model="", messages=messages)).choices[0].message
        result = {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": topic}
        await client.chat.completions.create(model="", messages=[*messages, reply, result])

    endpoint.script = script
    async with serving(tmp_path, endpoint) as (gateway, _), client_of(gateway) as client:
        await asyncio.gather(*(converse(client, topic) for topic in "abc"))
    second = [body["messages"] for body in endpoint.requests[3:]]
    assert sorted((a["content"], b["reasoning_content"], c["content"]) for a, b, c in second) == [
        (topic,) * 3 for topic in "abc"
    ]


async def test_a_request_that_is_sent_again_after_a_timeout_is_paid_once(tmp_path, endpoint, monkeypatch):
    monkeypatch.setattr("harness_core.harnesses.gateway.server.SHORTEST_TIMEOUT_SECONDS", 0)
    gave_up = threading.Event()

    async def script(body):
        await asyncio.to_thread(gave_up.wait)
        return say("Late.")

    endpoint.script = script
    async with serving(tmp_path, endpoint) as (gateway, post):
        waiting = asyncio.create_task(post(CHAT, BODIES[CHAT]))
        while not endpoint.requests:
            await asyncio.sleep(0.01)
        waiting.cancel()
        while not gateway.latest:
            await asyncio.sleep(0.01)
        assert gateway.latest.outcome == Outcome.PROVIDER_ERROR
        gave_up.set()
        assert "Late." in (await post(CHAT, BODIES[CHAT]))[1]
    assert len(endpoint.requests) == 1


async def test_demands_on_the_reply_are_put_in_words_and_never_taken_back(tmp_path, endpoint):
    endpoint.script = [say('```json\n{"a": 1}\n```'), say("Thought. Observation: made up")]
    form = {"type": "json_schema", "json_schema": {"name": "n", "schema": {"required": ["a"]}}}
    async with serving(tmp_path, endpoint) as (gateway, _), client_of(gateway) as client:
        first = await client.chat.completions.create(model="", messages=HELLO, response_format=form)
        messages = [*HELLO, first.choices[0].message, *HELLO]
        second = await client.chat.completions.create(model="", messages=messages, stop=["Observation:"])
    assert [each.choices[0].message.content for each in (first, second)] == ['{"a": 1}', "Thought."]
    told, again = (body["messages"][0]["content"] for body in endpoint.requests)
    assert '{"required": ["a"]}' in told and again == told


SCHEMA = {"type": "object", "required": ["a"]}
FORM = {"type": "json_schema", "json_schema": {"name": "reply", "schema": SCHEMA}}
SUBMIT = {"name": "mcp__harness__submit", "parameters": SCHEMA}
DEMANDS = {
    CHAT: {
        "tools": [{"type": "function", "function": SUBMIT}],
        "tool_choice": {"type": "function", "function": {"name": SUBMIT["name"]}},
        "response_format": FORM,
    },
    "/v1/responses": {
        "tools": [{"type": "function", **SUBMIT}],
        "tool_choice": {"type": "function", "name": SUBMIT["name"]},
        "text": {"format": {"type": "json_schema", "name": "reply", "schema": SCHEMA}},
    },
    "/v1/messages": {
        "tools": [{"name": SUBMIT["name"], "input_schema": SCHEMA}],
        "tool_choice": {"type": "tool", "name": SUBMIT["name"]},
        "output_config": {"format": {"type": "json_schema", "schema": SCHEMA}},
    },
}


@every_format
async def test_a_tool_choice_and_a_format_reach_the_provider_for_that_call_alone(tmp_path, endpoint, path):
    endpoint.script = lambda body: say("{}")
    async with serving(tmp_path, endpoint, turns=2) as (_, post):
        bodies = BODIES[path] | DEMANDS[path], BODIES[path], BODIES[path] | DEMANDS[path]
        assert [(await post(path, body))[0] for body in bodies] == [200, 200, 402]
    demanding, plain = endpoint.requests
    assert demanding["tool_choice"] == {"type": "function", "function": {"name": "submit"}}
    assert demanding["response_format"] == FORM and "calling submit." in str(demanding["messages"])
    assert not plain.keys() & {"tool_choice", "response_format"}


@pytest.mark.parametrize(
    "refusal",
    [Error(400, "Invalid parameter."), Error(404, "No endpoints support this 'tool_choice' value.")],
)
async def test_a_provider_that_refuses_a_demand_is_asked_in_words_alone(tmp_path, endpoint, refusal):
    endpoint.script = lambda body: refusal if "tool_choice" in body else call("submit", answer="1")
    body = BODIES[CHAT] | {"tools": DEMANDS[CHAT]["tools"], "tool_choice": "required"}
    async with serving(tmp_path, endpoint, turns=2, tries=1) as (_, post):
        assert [(await post(CHAT, body))[0] for _ in range(2)] == [200, 200]
    assert [each.get("tool_choice") for each in endpoint.requests] == ["required", None, None]
    assert "Reply with a tool call." in str(endpoint.requests[-1])


async def test_litellm_translates_a_demand_for_its_provider(endpoint):
    endpoint.script = [Error(400)]
    backbone = Backbone(model="anthropic/claude-sonnet-4-5").demanding({"tool_choice": "required"})
    tools = [Tool("submit", Submit, submit).schema]
    with pytest.raises(ProviderError):
        connection = {"api_base": endpoint.url.removesuffix("/v1"), "api_key": "none"}
        await backbone.complete([Message("user", "Hello")], tools, connection)
    assert endpoint.requests[0]["tool_choice"] == {"type": "any"}
