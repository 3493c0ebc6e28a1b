"""Messages in the form that a chat completions request takes."""

from collections.abc import Sequence
from typing import Any

import orjson

from harness_core.messages import MALFORMED_CALL, REASONING_IN, Image, Message, ToolSchema
from harness_core.secrets import redact

Json = dict[str, Any]

LONGEST_REPLY_BYTES = 4_000_000
# An average over a long text. Prose has about 4.5 bytes a token, and indented code up to 6.
MOST_BYTES_PER_TOKEN = 6
# The names that APIs give to the limit on a reply.
REPLY_LIMITS = frozenset({"max_tokens", "max_completion_tokens", "max_output_tokens"})
# The names under which servers send plain reasoning. Each takes it back only under its own.
REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_text")
# Reasoning that a provider signs or encrypts, and checks when it comes back.
SIGNED_REASONING = ("thinking_blocks", "reasoning_items", "reasoning_details", "extra_content")
_CACHE_MARKER = {"type": "ephemeral"}


def chat_request(
    messages: Sequence[Message], tools: Sequence[ToolSchema], cache_markers: bool, *, encoded: bool = False
) -> Json:
    """A request's `messages` and `tools`.

    With `encoded`, the result is fit only for `orjson.dumps`. Each message is then encoded once in its life,
    however many requests repeat it.
    """
    marked = _places_to_cache(messages) if cache_markers else ()
    wire: list[Any] = []
    tool_images: list[Image] = []
    for index, message in enumerate(messages):
        if cache_markers and message.speaker != "assistant":
            wire.append(_in_parts(_message(message), is_marked=index in marked))
        else:
            wire.append(_encoded_message(message) if encoded else _message(message))
        if message.speaker == "tool":
            # Few providers take images in a tool's result, and none allows a message between two results.
            tool_images += message.images
            if tool_images and (index + 1 == len(messages) or messages[index + 1].speaker != "tool"):
                wire.append({"role": "user", "content": _parts("The tools' images:", tool_images)})
                tool_images = []
    offered = [{"type": "function", "function": tool.function} for tool in tools]
    return {"messages": wire, "tools": offered} if offered else {"messages": wire}


def storable_text(value: str | None) -> str:
    """Removes API keys, and lone surrogates, which JSON can carry and UTF-8 cannot."""
    text = value or ""
    if not text.isascii():
        # A stream may have split a pair over two chunks.
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        text = text.encode(errors="replace").decode()
    return redact(text)


def _places_to_cache(messages: Sequence[Message]) -> set[int]:
    """The first message, the last, and the previous request's last: Claude looks only 20 blocks back."""
    places = [index for index, message in enumerate(messages) if message.speaker != "assistant"]
    replies = [index for index, message in enumerate(messages) if message.speaker == "assistant"]
    earlier = [index for index in places if replies and index < replies[-1]]
    return {*places[:1], *earlier[-1:], *places[-1:]}


def _encoded_message(message: Message) -> orjson.Fragment:
    if "chat" not in message.encodings:
        message.encodings["chat"] = orjson.dumps(_message(message))
    return orjson.Fragment(message.encodings["chat"])


def _message(message: Message) -> Json:
    if message.speaker == "tool":
        return {"role": "tool", "tool_call_id": message.call_id, "content": message.text or "(no output)"}
    if message.speaker != "assistant":
        content = _parts(message.text, message.images) if message.images else message.text
        return {"role": message.speaker, "content": content}
    # Servers refuse a history that holds an empty turn or broken JSON.
    wire: Json = {
        "role": "assistant",
        "content": message.text or (None if message.tool_calls else "(no reply)"),
    }
    wire |= message.provider_fields
    wire.pop(MALFORMED_CALL, None)
    usual_fields = REASONING_FIELDS[:1] if message.reasoning else ()
    wire |= dict.fromkeys(wire.pop(REASONING_IN, usual_fields), message.reasoning)
    if message.tool_calls:
        wire["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {
                    "name": call.name,
                    "arguments": call.arguments if call.parsed_arguments else "{}",
                },
                **call.provider_fields,
            }
            for call in message.tool_calls
        ]
    return wire


def _in_parts(wire: Json, is_marked: bool) -> Json:
    """Puts the content in parts, as a cache marker needs. Unmarked messages too, so that none changes."""
    parts = _parts(wire["content"], ()) if isinstance(wire["content"], str) else wire["content"]
    if parts and is_marked:
        parts[-1]["cache_control"] = _CACHE_MARKER
    return wire | {"content": parts or wire["content"]}


def _parts(text: str, images: Sequence[Image]) -> list[Json]:
    parts: list[Json] = [{"type": "text", "text": text}] if text else []
    return parts + [{"type": "image_url", "image_url": {"url": image.data_url}} for image in images]
