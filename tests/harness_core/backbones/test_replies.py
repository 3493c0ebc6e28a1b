"""What is made of reasoning, malformed calls, a parser's artefacts and odd usage."""

import json

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from harness_core.backbones.backbone import Backbone, OpenAICompatible
from harness_core.backbones.repairs import repaired_arguments, split_reasoning
from harness_core.backbones.replies import read_completion, read_usage
from harness_core.budget import Budget
from harness_core.conversation import start_anew
from harness_core.harnesses.loop import run_tool_loop
from harness_core.messages import Message, ToolSchema, Usage
from harness_core.outcomes import Ended, Outcome
from harness_core.task import Answer
from harness_core.tools import Tool
from harness_core.tools.submit import Submit, submit
from harness_core.trace.summary import episode_row
from tests.support.endpoint import Endpoint, Error, call, calls, chunk, event_stream, say, tool_results
from tests.support.episodes import backbone_at, journal_events, open_episode

PROPERTIES = {"query": {"type": "string"}, "ids": {"type": "array"}, "top": {"type": "integer"}}
SEARCH = ToolSchema("search", "", {"type": "object", "properties": PROPERTIES, "required": ["query"]})
QUERY = '{"query": "debt"}'
DONE = call("submit", answer="1")


def read(message, finish_reason="stop"):
    return read_completion(
        {"choices": [{"message": message, "finish_reason": finish_reason}]}, [], [SEARCH], "key"
    )


async def loop(folder, backbone, history=None, **options):
    with open_episode(folder, backbone, **options) as episode:
        history = history or [Message("user", "Go.")]
        return await run_tool_loop(episode, history, [Tool("submit", Submit, submit)], Answer)


@pytest.mark.parametrize(
    ("content", "reasoning", "text"),
    [
        ("\n<think>4800</think>\n\n4962", "4800", "4962"),
        ("4800.10, then revised.</think>4962.46", "4800.10, then revised.", "4962.46"),
        ("<think>It is 4962", "It is 4962", ""),
        ("<think>a</think>b</think>c", "a\nb", "c"),
        ("<think>a</think>b\n<think>c</think>d", "a\nc", "b\nd"),
        ("<think>a</think><think>b</think>c", "a\nb", "c"),
        ("[THINK]a[/THINK]b", "a", "b"),
        ("<seed:think>a</seed:think>b", "a", "b"),
        ("<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final<|message|>b", "a", "b"),
        ("Qwen writes <think> and </think>.", "", "Qwen writes <think> and </think>."),
        ("The tag is `</think>`.", "", "The tag is `</think>`."),
    ],
)
def test_reasoning_in_the_content_is_not_the_text(content, reasoning, text):
    assert split_reasoning(content) == (reasoning, text)


@given(st.text(st.characters(exclude_characters="<[◁")))
def test_text_without_marks_is_untouched(text):
    assert split_reasoning(text) == ("", text)


PARTS = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}, {"type": "text", "text": "So."}]


@pytest.mark.parametrize("streams", [True, False])
@pytest.mark.parametrize(
    "fields",
    [
        {"content": "So.", "reasoning": "Hm."},
        {"content": "So.", "reasoning_content": "Hm."},
        {"content": "So.", "reasoning_content": ""},
        {"content": "So.", "reasoning": "Hm.", "reasoning_content": "Hm."},
        {"content": "<think>Hm.</think>So."},
        {"content": PARTS},
        {"content": "So."},
    ],
)
async def test_reasoning_goes_back_exactly_as_it_came(tmp_path, fields, streams):
    with Endpoint([{"role": "assistant", **fields}, say("Done.")], streams) as endpoint:
        await loop(tmp_path, backbone_at(endpoint))
    assert endpoint.requests[1]["messages"][1] == {"role": "assistant", **fields}
    first = next(event for event in journal_events(tmp_path) if event.kind == "reply")
    assert (first.text, first.data.get("reasoning")) == ("So.", "Hm." if "Hm." in str(fields) else None)


async def test_a_reply_of_reasoning_alone_is_no_answer_and_names_the_parser(tmp_path, endpoint):
    endpoint.script = lambda body: say("", reasoning_content="4962")
    with pytest.raises(Ended, match=r"no_answer.*reasoning parser"):
        await loop(tmp_path, backbone_at(endpoint))


@pytest.mark.parametrize(
    ("is_refused", "words"),
    [
        (
            lambda reply: not reply.get("reasoning_content"),
            "reasoning_content is missing in assistant message",
        ),
        (
            lambda reply: "reasoning_content" in reply,
            "'messages.1': property 'reasoning_content' is unsupported",
        ),
    ],
)
async def test_a_server_with_its_own_view_of_reasoning_gets_its_way(tmp_path, endpoint, is_refused, words):
    history = [
        Message("user", "Go."),
        Message("assistant", "So.", reasoning="Stale."),
        Message("user", "On."),
    ]
    start_anew(history)
    endpoint.script = lambda body: Error(400, words) if is_refused(body["messages"][1]) else DONE
    assert await loop(tmp_path, backbone_at(endpoint), history) == Answer("1")
    assert len(endpoint.requests) == 2 and "Stale" not in str(endpoint.requests)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("functions.search:0", QUERY),
        ("search<|channel|>commentary", QUERY),
        (" search\n", QUERY),
        ("[TOOL_CALLS]search", QUERY),
        ("searchsearch", QUERY),
        ("search", json.dumps(QUERY)),
        ("search", "{}" + QUERY),
        ("search", QUERY + QUERY),
        ("search", QUERY + "}\n</tool_call>"),
        ("search", QUERY + "<|call|>"),
        ("search", QUERY[:-1]),
        ("search", f"```json\n{QUERY}\n```"),
        ("search", f"[{QUERY}]"),
        ("search", f'{{"name": "search", "arguments": {QUERY}}}'),
        ("search", '{"query": "debt", "top": "None"}'),
    ],
)
def test_an_artefact_with_one_reading_is_repaired_and_recorded(name, arguments):
    reading = read(calls((name, arguments)))
    [made] = reading.message.tool_calls
    assert (made.name, made.parsed_arguments) == ("search", {"query": "debt"})
    assert arguments in reading.repairs[0]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("research", QUERY),
        ("search.books", QUERY),
        ("search", QUERY + '{"query": "gold"}'),
        ("search", '{"query": "de'),
        ("search", '{"query": "debt", "top": 1'),
        ("search", '{"query": "[1]"}'),
        ("search", '{"query": "null"}'),
    ],
)
def test_anything_else_is_left_for_the_tool_to_name(name, arguments):
    [made] = read(calls((name, arguments))).message.tool_calls
    assert (made.name, made.arguments) == (name, arguments)


@given(st.text() | st.text('{}[]":, a1`<>'))
def test_a_repair_gives_an_object_or_nothing(text):
    repaired = repaired_arguments(text, SEARCH, is_cut_off=False)
    assert repaired == text or isinstance(json.loads(repaired), dict)


@pytest.mark.parametrize(
    "written",
    [
        '{"name": "search", "arguments": {"query": "debt", "ids": ["E1"]}}',
        '<function=search>\n<parameter=query>\ndebt\n</parameter>\n<parameter=ids>\n["E1"]\n</parameter>\n</function>',
    ],
)
def test_a_call_that_was_filed_as_reasoning_is_made(written):
    reasoning = f"I should look.\n<tool_call>\n{written}\n</tool_call>"
    [made] = read(say("", reasoning=reasoning)).message.tool_calls
    assert made.parsed_arguments == {"query": "debt", "ids": ["E1"]}
    assert not read(say("", reasoning=f"{reasoning} Or not.")).message.tool_calls


def gemini(finish_reason):
    usage = {"promptTokenCount": 9, "totalTokenCount": 9}
    return web.json_response({"candidates": [{"finishReason": finish_reason}], "usageMetadata": usage})


GROQ = {"message": "Failed to call a function.", "code": "tool_use_failed", "failed_generation": "<function"}


@pytest.mark.parametrize(
    ("model", "reply"),
    [
        (None, lambda: web.json_response({"error": GROQ}, status=400)),
        ("groq/m", lambda: web.json_response({"error": GROQ}, status=400)),
        (None, lambda: event_stream(chunk(reasoning="Hm."), {"error": GROQ})),
        (None, lambda: Error(500, "error parsing tool call: raw='prompt is too long', err=unexpected end")),
        (None, lambda: Error(500, "Failed to parse tool call arguments as JSON: [json.exception]")),
        (None, lambda: say("", finish_reason="function_call_filter: MALFORMED_FUNCTION_CALL")),
        (None, lambda: say("", finish_reason="tool_calls")),
        ("gemini/gemini-3.8-flash", lambda: gemini("MALFORMED_FUNCTION_CALL")),
    ],
)
async def test_a_malformed_call_costs_a_turn_however_it_is_reported(
    tmp_path, endpoint, monkeypatch, model, reply
):
    monkeypatch.setenv("TEST_API_KEY", "not-a-real-key")
    endpoint.script = lambda body: reply()
    settings = {"price": {"input": 1, "output": 1}, "api_key_env": "TEST_API_KEY", "base_url": endpoint.url}
    backbone = (Backbone if model else OpenAICompatible)(name="b", model=model or "m", **settings)
    with pytest.raises(Ended) as ended:
        await loop(tmp_path, backbone, budget=Budget(turns=3))
    assert (ended.value.outcome, len(endpoint.requests)) == (Outcome.BUDGET_EXHAUSTED, 3)
    assert "could not be read" in str(endpoint.requests[1])
    row = episode_row(journal_events(tmp_path))
    assert row["turns"] == 3 and row["cost_usd"] > 0


@pytest.mark.parametrize(
    "reply", [{"promptFeedback": {"blockReason": "SAFETY"}}, {"candidates": [{"finishReason": "SAFETY"}]}]
)
async def test_geminis_filter_is_no_answer(tmp_path, endpoint, monkeypatch, reply):
    monkeypatch.setenv("GEMINI_API_KEY", "not-a-real-key")
    endpoint.script = [web.json_response(reply)]
    with pytest.raises(Ended, match="no_answer"):
        await loop(tmp_path, Backbone(name="b", model="gemini/gemini-3.8-flash", base_url=endpoint.url))


async def test_a_call_that_was_cut_off_is_refused_even_if_it_parses(tmp_path, endpoint):
    endpoint.script = [calls(("submit", {"answer": "49"}), finish_reason="length"), DONE]
    assert await loop(tmp_path, backbone_at(endpoint)) == Answer("1")
    assert "cut off" in tool_results(endpoint.requests[1])[0]


async def test_an_empty_account_is_known_by_its_code_alone(tmp_path, endpoint):
    error = {"message": "You exceeded your current quota.", "type": "insufficient_quota"}
    endpoint.script = lambda body: web.json_response({"error": error}, status=429)
    with pytest.raises(Ended, match="insufficient_quota"):
        await loop(tmp_path, backbone_at(endpoint))
    assert len(endpoint.requests) == 1


@pytest.mark.parametrize(
    ("prompt", "completion", "total", "more", "expected"),
    [
        (500, 20, 4500, {}, Usage(500, 0, 4000, 0, 3980)),
        (500, None, 4500, {}, Usage(500, 0, 4000)),
        (None, None, 520, {}, Usage(0, 0, 520)),
        (None, 20, 520, {}, Usage(500, 0, 20)),
        (500, 20, 520, {"completion_tokens_details": {"reasoning_tokens": 900}}, Usage(500, 0, 920, 0, 900)),
        (500, 90, 590, {"completion_tokens_details": {"reasoning_tokens": 70}}, Usage(500, 0, 90, 0, 70)),
        (500, 20, 920, {"cache_read_input_tokens": 400}, Usage(900, 400, 20)),
        (500, 20, 520, {"prompt_tokens_details": {"cache_write_tokens": 400}}, Usage(500, 0, 20, 400)),
        (None, None, None, {"input_tokens": 500, "output_tokens": 20}, Usage(500, 0, 20)),
    ],
)
def test_usage_is_the_most_that_the_fields_support(prompt, completion, total, more, expected):
    assert (
        read_usage({"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": total} | more)
        == expected
    )


@pytest.mark.parametrize(
    "usage", [None, {"prompt_tokens": 500}, {"prompt_tokens": 500, "completion_tokens": 0}]
)
async def test_without_a_count_of_the_output_the_cap_takes_the_reserve(tmp_path, endpoint, usage):
    endpoint.script = [DONE | {"usage": usage}]
    await loop(tmp_path, backbone_at(endpoint, price={"input": 0, "output": 1}, max_output_tokens=50_000))
    row = episode_row(journal_events(tmp_path))
    assert row["charged_usd"] == pytest.approx(0.05) and 0 < row["estimated_cost_usd"] < 0.001


@pytest.mark.parametrize(
    "model",
    [
        "bedrock/us.anthropic.claude-sonnet-5-5",
        "bedrock/converse/anthropic.claude-opus-5-5",
        "vertex_ai/claude-sonnet-5-5",
        "openrouter/anthropic/claude-fable-5.2",
    ],
)
def test_claude_has_its_price_window_and_cache_under_any_name(model):
    backbone = Backbone(name="b", model=model)
    assert backbone.rates.is_known and backbone.window and backbone.needs_cache_markers


def test_only_a_server_that_is_known_to_take_cache_markers_gets_them():
    assert Backbone(name="b", model="openrouter/anthropic/claude-next").needs_cache_markers
    for url, expected in (("https://openrouter.ai/api/v1", True), ("http://127.0.0.1/v1", False)):
        assert (
            OpenAICompatible(name="b", model="anthropic/claude-next", base_url=url).needs_cache_markers
            == expected
        )
