import asyncio
import base64
from contextlib import asynccontextmanager

import aiohttp
import pytest

from harness_core.budget import Budget
from harness_core.harnesses.agent_clis.metered_work import MeteredWork
from harness_core.harnesses.gateway.server import Gateway
from harness_core.harnesses.react import Submit, submit
from harness_core.outcomes import Outcome
from harness_core.tools import Tool
from tests.support.endpoint import Endpoint, call, say, tool_names
from tests.support.episodes import backbone_at, open_episode

HELLO = [{"role": "user", "content": "Hello"}]
BODIES = {"/v1/responses": {"input": HELLO}, "/v1/messages": {"messages": HELLO}}
both_formats = pytest.mark.parametrize("path", BODIES)


@asynccontextmanager
async def serving(folder, endpoint, turns=None, **settings):
    with open_episode(folder, backbone_at(endpoint, **settings), budget=Budget(turns=turns)) as episode:
        gateway = Gateway(MeteredWork(episode, [Tool("submit", Submit, submit)], "submit", True))
        async with gateway.listening() as port, aiohttp.ClientSession() as client:

            async def post(path, body, token=gateway.token):
                async with client.post(
                    f"http://127.0.0.1:{port}{path}", json=body, headers={"x-api-key": token}
                ) as r:
                    return r.status, await r.text()

            yield gateway, post


@both_formats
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


@both_formats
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
        replies = await asyncio.gather(*(post(path, body) for path, body in [*BODIES.items()] * 3))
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
