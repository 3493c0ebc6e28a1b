"""Reads a chat completion, in any of the forms that servers give it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from harness_core.backbones import repairs
from harness_core.backbones.wire import (
    LONGEST_REPLY_BYTES,
    REASONING_FIELDS,
    SIGNED_REASONING,
    Json,
    storable_text,
)
from harness_core.digests import digest
from harness_core.messages import MALFORMED_CALL, REASONING_IN, Message, ToolCall, ToolSchema, Usage

# Lower-case finish reasons, grouped by meaning. Any other reason counts as a normal end.
_CUT_OFF = re.compile(r".*length|.*(max\w*token|token\w*limit).*|truncated|.*context_window_exceeded")
_FILTERED = re.compile(
    r".*(filter|block|safety|prohibited|guardrail|moderat|recitation|repetition).*"
    r"|sensitive|refusal|spii|language"
)
_MALFORMED = re.compile(r".*malformed.*|unexpected_tool_call|too_many_tool_calls|.*tool_use_failed")
_BROKEN_OFF = re.compile(
    r".*(error|fail|abort|cancel|time_?(out|limit)|overload|insufficient|interrupt|incomplete).*"
    r"|other|pause_turn"
)
_TEXT_PARTS = ("text", "output_text", "summary_text")
# Mistral takes only ids of nine letters or digits, and every other provider takes those too.
_ID_CHARACTERS = 9


class UnusableReply(Exception):
    pass


@dataclass(frozen=True)
class Reading:
    message: Message
    # A count that the server did not report is zero.
    usage: Usage
    cut_off: bool = False
    is_filtered: bool = False
    # The model's version, as the server named it.
    model: str | None = None
    # A description of each repair, for the trace.
    repairs: tuple[str, ...] = ()


def read_completion(
    completion: Json, history: Sequence[Message], tools: Sequence[ToolSchema], key: str
) -> Reading:
    """Reads the reply to a request with this history, these tools and this journal key.

    Raises `UnusableReply` if the call should be made again. A garbled reply may raise any other exception.
    """
    choice = completion["choices"][0]
    reasons = [
        str(choice[name]).lower() for name in ("finish_reason", "native_finish_reason") if choice.get(name)
    ]
    cut_off, is_filtered, malformed, broken_off = (
        next(filter(meaning.fullmatch, reasons), None)
        for meaning in (_CUT_OFF, _FILTERED, _MALFORMED, _BROKEN_OFF)
    )
    usage = read_usage(completion.get("usage") or {})
    model = storable_text(completion["model"])[:200] if isinstance(completion.get("model"), str) else None
    if malformed:
        return Reading(malformed_reply(malformed, history), usage, model=model or None)
    if (broken_off and not (cut_off or is_filtered)) or choice.get("error"):
        raise UnusableReply(f"the server broke it off ({broken_off or choice['error']})")

    fields = (choice.get("message") or {}) if is_filtered else choice["message"]
    text, reasoning, provider_fields = _text_and_reasoning(fields)
    by_name = {tool.name: tool for tool in tools}
    given_calls = fields.get("tool_calls") or []
    repaired: list[str] = []
    if not (given_calls or text.strip() or cut_off) and (call := repairs.call_in(reasoning, by_name)):
        given_calls = [{"function": {"name": call[0], "arguments": call[1]}}]
        repaired.append("a call was filed as reasoning")
    calls = _tool_calls(given_calls, history, by_name, key, bool(cut_off), repaired)
    if "tool_calls" in reasons and not (calls or text.strip()) and usage.output_tokens:
        provider_fields[MALFORMED_CALL] = "the server announced a call and passed none on"
    message = Message("assistant", text, calls, reasoning=reasoning, provider_fields=provider_fields)

    if len(text) + len(reasoning) + sum(len(call.arguments) for call in calls) > LONGEST_REPLY_BYTES:
        raise UnusableReply(f"the reply is longer than the limit of {LONGEST_REPLY_BYTES:,} bytes")
    if not (text or calls or reasoning or usage.output_tokens or cut_off or is_filtered):
        # Some gateways answer like this during an outage.
        raise UnusableReply("it is empty, and the model made no tokens")
    has_whole_calls = calls and all(call.parsed_arguments for call in calls)
    if choice.get("finish_reason", "stop") in (None, "", "null") and not has_whole_calls:
        raise UnusableReply("it has no finish reason, so the provider may have cut it short")
    return Reading(message, usage, bool(cut_off), bool(is_filtered), model or None, tuple(repaired))


def malformed_reply(reason: str, history: Sequence[Message]) -> Message:
    """A stand-in reply for a tool call that the server could not parse, and so did not pass on."""
    fields: Json = {MALFORMED_CALL: reason}
    # DeepSeek wants this field in every reply of a conversation that has it.
    if any(each.reasoning and REASONING_IN not in each.provider_fields for each in history):
        fields[REASONING_IN] = REASONING_FIELDS[:1]
    return Message("assistant", provider_fields=fields)


def read_usage(usage: Json) -> Usage:
    """Reads token counts, adding the reasoning or cached tokens that some servers leave out of them."""
    of_input = {**usage, **(usage.get("prompt_tokens_details") or usage.get("input_tokens_details") or {})}
    of_output = {
        **usage,
        **(usage.get("completion_tokens_details") or usage.get("output_tokens_details") or {}),
    }
    cached = _most(of_input, "cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens")
    written = _most(of_input, "cache_write_tokens", "cache_creation_tokens", "cache_creation_input_tokens")
    reasoning = _most(of_output, "reasoning_tokens")
    input_tokens = _most(usage, "prompt_tokens", "input_tokens")
    output_tokens = _most(usage, "completion_tokens", "output_tokens")
    total = _most(usage, "total_tokens")
    if cached + written > input_tokens or 0 < cached + written == total - input_tokens - output_tokens:
        input_tokens += cached + written
    if reasoning > output_tokens:
        output_tokens += reasoning
    if not input_tokens and output_tokens:
        input_tokens = max(total - output_tokens, 0)
    elif (unexplained := total - input_tokens - output_tokens) > 0:
        reasoning = max(reasoning, unexplained) if output_tokens else reasoning
        output_tokens += unexplained
    return Usage(input_tokens, cached, output_tokens, written, reasoning)


def _most(fields: Json, *names: str) -> int:
    return max(0, *(int(fields.get(name) or 0) for name in names))


def _text_and_reasoning(fields: Json) -> tuple[str, str, Json]:
    """The reply's text, its reasoning, and the fields needed to send the reasoning back as it came."""
    provider_fields = {name: _storable(fields[name]) for name in SIGNED_REASONING if fields.get(name)}
    names = [name for name in REASONING_FIELDS if isinstance(fields.get(name), str)]
    names = [name for name in names if fields[name]] or names
    reasoning = storable_text(fields[names[0]]) if names else ""
    content = _storable(fields.get("content") or fields.get("refusal") or "")
    inline, text = repairs.split_reasoning(_text_of(content))
    if isinstance(content, list):
        inline += "".join(map(_reasoning_of, content))
    if inline and not reasoning:
        reasoning, names, provider_fields["content"] = inline, [], content
    elif inline:
        reasoning = f"{reasoning}\n{inline}"
    if names != list(REASONING_FIELDS[:1] if reasoning else ()):
        provider_fields[REASONING_IN] = names
    return text, reasoning, provider_fields


def _text_of(content: str | list[Any]) -> str:
    if isinstance(content, str):
        return content
    parts = [{"type": "text", "text": part} if isinstance(part, str) else part for part in content]
    return "".join(
        part["text"] for part in parts if part.get("type") in _TEXT_PARTS and not part.get("thought")
    )


def _reasoning_of(part: str | Json) -> str:
    """Servers put a part's reasoning under `thinking` (Mistral), `summary` or `text`."""
    if isinstance(part, str) or not (part.get("thought") or part.get("type") in ("thinking", "reasoning")):
        return ""
    return _text_of(part.get("thinking") or part.get("summary") or part.get("text") or "")


def _storable(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _storable(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_storable(each) for each in value]
    return storable_text(value) if isinstance(value, str) else value


def _tool_calls(
    given: Sequence[Json],
    history: Sequence[Message],
    tools: dict[str, ToolSchema],
    key: str,
    is_cut_off: bool,
    repaired: list[str],
) -> tuple[ToolCall, ...]:
    """Reads the calls, and notes each repair in `repaired`.

    A repeated id is replaced, because some servers repeat one and then refuse a history that holds it twice.
    """
    used_ids = {call.id for message in history for call in message.tool_calls}
    calls = []
    for index, call in enumerate(given):
        call_id = storable_text(str(call.get("id") or ""))
        if not call_id or call_id in used_ids:
            call_id = digest([key, index])[:_ID_CHARACTERS]
        used_ids.add(call_id)
        given_name = storable_text(call["function"].get("name"))
        text = call["function"].get("arguments") or ""
        given_arguments = storable_text(text if isinstance(text, str) else orjson.dumps(text).decode())
        name, arguments = repairs.repaired_name(given_name, tools), given_arguments
        if name in tools:
            arguments = repairs.repaired_arguments(given_arguments, tools[name], is_cut_off)
        if (name, arguments) != (given_name, given_arguments):
            repaired.append(f"a call came as {given_name} {given_arguments}"[:500])
        provider_fields = {
            field: _storable(call[field])
            for field in ("provider_specific_fields", "extra_content")
            if call.get(field)
        }
        calls.append(ToolCall(call_id, name or "unnamed", arguments, provider_fields))
    return tuple(calls)
