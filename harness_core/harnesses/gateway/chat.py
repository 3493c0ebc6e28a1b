"""A reply in the Chat Completions format, whole or as a stream."""

import time
import uuid
from typing import Any

import orjson

from harness_core.messages import Reply

# The model's name as a program sees it. It is neutral, because programs change their tools and prompts for
# names that they know.
MODEL = "backbone"


def completion(reply: Reply) -> dict[str, Any]:
    usage = reply.usage
    message: dict[str, Any] = {"role": "assistant", "content": reply.message.text or None}
    if reply.message.tool_calls:
        message["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in reply.message.tool_calls
        ]
    finish_reason = "tool_calls" if reply.message.tool_calls else "length" if reply.cut_off else "stop"
    return {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": MODEL,
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        # A program decides from these counts when to compact its history.
        "usage": {
            "prompt_tokens": usage.input_tokens,
            "completion_tokens": usage.output_tokens,
            "total_tokens": usage.input_tokens + usage.output_tokens,
        },
    }


def chat_events(reply: Reply) -> bytes:
    """A finished reply as stream events. Nothing is sent sooner, so that retries stay hidden."""
    whole: dict[str, Any] = completion(reply) | {"object": "chat.completion.chunk"}
    (choice,), usage = whole.pop("choices"), whole.pop("usage")
    for index, call in enumerate(choice["message"].get("tool_calls", ())):
        call["index"] = index
    chunks = [
        {"choices": [{"index": 0, "delta": choice["message"], "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}], "usage": usage},
    ]
    return b"".join(b"data: %b\n\n" % orjson.dumps(whole | chunk) for chunk in chunks) + b"data: [DONE]\n\n"
