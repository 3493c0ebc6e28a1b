"""What the endpoint receives, and what is made of its replies."""

import pytest
from aiohttp import web

from harness_core.backbones.backbone import Backbone
from harness_core.backbones.prices import Price
from harness_core.budget import Budget
from harness_core.errors import BadInput
from harness_core.harnesses.loop import run_tool_loop
from harness_core.harnesses.react import Submit, submit
from harness_core.messages import Image, Message, ToolCall, Usage
from harness_core.outcomes import Ended, Outcome
from harness_core.task import Answer
from harness_core.tools import Tool
from harness_core.trace.summary import episode_row
from tests.support.endpoint import call, calls, say, tool_results
from tests.support.episodes import backbone_at, journal_events, open_episode

QUESTION = [Message("user", "What was the figure?")]
PRESETS = ["zai/glm-5.3-flash", "dashscope/qwen3.8-flash", "dashscope/qwen3.7-plus"]


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("TEST_API_KEY", "test-key-0123456789")


def named(endpoint, model, **settings):
    if model == "openai_compatible":
        return backbone_at(endpoint, **settings)
    return Backbone(name="b", model=model, base_url=endpoint.url, api_key_env="TEST_API_KEY", **settings)


async def loop(folder, backbone, **options):
    with open_episode(folder, backbone, **options) as episode:
        return await run_tool_loop(episode, list(QUESTION), [Tool("submit", Submit, submit)], Answer)


@pytest.mark.parametrize("model", ["openai_compatible", "deepseek/deepseek-reasoner", *PRESETS])
async def test_reasoning_goes_back_with_its_tool_call(tmp_path, endpoint, model):
    endpoint.script = [calls(("look", {}), reasoning_content="First, the table."), call("submit", answer="1")]
    await loop(tmp_path, named(endpoint, model))
    assert endpoint.requests[1]["messages"][1]["reasoning_content"] == "First, the table."


async def test_reasoning_goes_back_under_the_name_that_the_server_used(tmp_path, endpoint):
    details = [{"type": "reasoning.encrypted", "data": "abc"}]
    first = calls(("look", {}), reasoning="Hm.", reasoning_details=details)
    first["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": "sig"}}
    endpoint.script = [first, call("submit", answer="1")]
    await loop(tmp_path, backbone_at(endpoint))
    resent = endpoint.requests[1]["messages"][1]
    assert (resent["reasoning"], resent["reasoning_details"]) == ("Hm.", details)
    assert resent["tool_calls"][0]["extra_content"] == {"google": {"thought_signature": "sig"}}


async def test_signed_thinking_goes_back_to_claude_and_its_cache_is_counted_once(tmp_path, endpoint):
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "signed"}
    usage = {"input_tokens": 100, "cache_read_input_tokens": 900, "output_tokens": 10}

    def reply(name, arguments):
        use = {"type": "tool_use", "id": f"toolu_{name}", "name": name, "input": arguments}
        fields = {
            "id": "m",
            "type": "message",
            "role": "assistant",
            "model": "claude",
            "stop_reason": "tool_use",
        }
        return web.json_response({**fields, "content": [thinking, use], "usage": usage})

    endpoint.script = [reply("look", {}), reply("submit", {"answer": "1"})]
    backbone = named(endpoint, "anthropic/claude-sonnet-4-5").model_copy(
        update={"base_url": endpoint.url[:-3]}
    )
    await loop(tmp_path, backbone)
    assert endpoint.requests[1]["messages"][1]["content"][0] == thinking
    row = episode_row(journal_events(tmp_path))
    assert (row["input_tokens"], row["cached_tokens"]) == (2000, 1800)


@pytest.mark.parametrize("model", ["openai_compatible", *PRESETS])
async def test_every_setting_is_sent(tmp_path, endpoint, model):
    endpoint.script = [call("submit", answer="1")]
    settings = {"temperature": 0.0, "top_p": 0.9, "reasoning_effort": "high"}
    backbone = named(endpoint, model, **settings, max_output_tokens=77, extra_body={"top_k": 20})
    backbone.check()
    await loop(tmp_path, backbone)
    assert endpoint.requests[0].items() >= {**settings, "max_tokens": 77, "top_k": 20}.items()


@pytest.mark.parametrize(
    ("model", "effort"),
    [("openai/gpt-4o", "high"), ("zai/glm-5.3-flash", "medium"), ("zai/unheard-of", "high")],
)
def test_a_setting_that_would_be_dropped_or_changed_is_refused(endpoint, model, effort):
    with pytest.raises(BadInput, match=r"reasoning.effort"):
        named(endpoint, model, reasoning_effort=effort).check()


async def test_no_key_from_the_environment_goes_to_a_server_that_was_given_none(
    tmp_path, endpoint, monkeypatch
):
    for name in ("OPENAI_API_KEY", "HOSTED_VLLM_API_KEY"):
        monkeypatch.setenv(name, "meant-for-another-server")
    endpoint.script = [call("submit", answer="1")]
    await loop(tmp_path, backbone_at(endpoint))
    assert "meant-for-another-server" not in str(endpoint.headers)


async def test_broken_arguments_are_answered_and_never_resent(tmp_path, endpoint):
    cut_off = '{"answer": "49'
    endpoint.script = [
        calls(("submit", cut_off), ("submit", "[1]"), ("other", {})),
        call("submit", answer=4962.46),
    ]
    assert await loop(tmp_path, backbone_at(endpoint)) == Answer("4962.46")
    _, sent, *results = endpoint.requests[1]["messages"]
    assert [each["function"]["arguments"] for each in sent["tool_calls"]] == ["{}"] * 3
    assert [each["tool_call_id"] for each in results] == [each["id"] for each in sent["tool_calls"]]
    assert "cut off" in tool_results(endpoint.requests[1])[0]
    assert cut_off in [c["arguments"] for e in journal_events(tmp_path) for c in e.data.get("tool_calls", ())]


async def test_missing_and_repeated_call_ids_are_made_distinct(tmp_path, endpoint):
    first = calls(("a", {}), ("b", {}), ("c", {}))
    for each, call_id in zip(first["tool_calls"], ["same", "same", ""], strict=True):
        each["id"] = call_id
    endpoint.script = [first, call("submit", answer="1")]
    await loop(tmp_path, backbone_at(endpoint))
    ids = [message["tool_call_id"] for message in endpoint.requests[1]["messages"][2:]]
    assert len(set(filter(None, ids))) == 3


async def test_prose_gets_one_reminder_and_is_then_the_answer(tmp_path, endpoint):
    endpoint.script = [say("Let me think."), say(" 42 ")]
    assert await loop(tmp_path, backbone_at(endpoint)) == Answer("42")
    assert "called no tool" in endpoint.requests[1]["messages"][-1]["content"]


@pytest.mark.parametrize("reply", [say(""), say(None), say("The figure is 4", finish_reason="length")])
async def test_an_empty_or_cut_off_reply_is_no_answer(tmp_path, endpoint, reply):
    endpoint.script = [reply, reply]
    with pytest.raises(Ended) as ended:
        await loop(tmp_path, backbone_at(endpoint, max_output_tokens=20))
    assert ended.value.outcome == Outcome.NO_ANSWER


@pytest.mark.parametrize("announce", [True, False])
async def test_the_last_turn_is_announced_by_one_switch(tmp_path, endpoint, announce):
    endpoint.script = lambda body: call("look")
    with pytest.raises(Ended) as ended:
        await loop(tmp_path, backbone_at(endpoint), budget=Budget(turns=2, announce_last_turn=announce))
    assert ended.value.outcome == Outcome.BUDGET_EXHAUSTED
    assert ["last turn" in str(body) for body in endpoint.requests] == [False, announce]


async def test_images_follow_all_results_of_a_turn(tmp_path, endpoint):
    endpoint.script = [say("seen")]
    asked = Message("assistant", tool_calls=(ToolCall("1", "look", "{}"), ToolCall("2", "look", "{}")))
    results = [
        Message("tool", "one", call_id="1", images=(Image(b"png"),)),
        Message("tool", "two", call_id="2"),
    ]
    with open_episode(tmp_path, backbone_at(endpoint)) as episode:
        await episode.ask_model([*QUESTION, asked, *results])
    messages = endpoint.requests[0]["messages"]
    assert [message["role"] for message in messages] == ["user", "assistant", "tool", "tool", "user"]
    assert messages[-1]["content"][-1]["image_url"]["url"] == "data:image/png;base64,cG5n"


@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": 1000, "prompt_tokens_details": {"cached_tokens": 900}},
        {"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 900}},
        {"prompt_tokens": 1000, "prompt_cache_hit_tokens": 900},
    ],
)
async def test_cached_tokens_are_charged_once(tmp_path, endpoint, usage):
    endpoint.script = [calls(("submit", {"answer": "1"}), usage={**usage, "completion_tokens": 10})]
    await loop(tmp_path, backbone_at(endpoint, price={"input": 10, "cached_input": 1, "output": 100}))
    row = episode_row(journal_events(tmp_path))
    assert (row["input_tokens"], row["cached_tokens"]) == (1000, 900)
    assert row["cost_usd"] == pytest.approx((100 * 10 + 900 * 1 + 10 * 100) / 1e6)


async def test_a_reply_without_usage_is_charged_as_an_estimate(tmp_path, endpoint):
    endpoint.script = [calls(("submit", {"answer": "1"}), usage=None)]
    await loop(tmp_path, backbone_at(endpoint, price={"input": 1, "output": 1}))
    row = episode_row(journal_events(tmp_path))
    assert row["cost_usd"] == row["estimated_cost_usd"] > 0


def test_prices_come_from_the_table_with_their_tiers_and_unknown_is_not_zero():
    plus = Backbone(name="b", model="dashscope/qwen3.7-plus")
    assert plus.rates.cost(Usage(100_000)) == pytest.approx(0.04)
    assert plus.rates.cost(Usage(300_000)) == pytest.approx(0.36)
    assert Backbone(name="b", model="zai/glm-5.3-flash", price={"output": 9}).rates.cost(
        Usage(1_000_000, output_tokens=1_000_000)
    ) == pytest.approx(9.15)
    assert Price().cost(Usage(5)) is None
    assert Price(input=0, output=0).cost(Usage(5)) == 0
