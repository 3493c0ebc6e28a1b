"""OpenAI's Responses and Anthropic's Messages formats, to and from chat completions, by LiteLLM's bridges."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Any

import orjson

from harness_core.backbones.backbone import Backbone
from harness_core.backbones.library import load_litellm
from harness_core.messages import Reply

Json = dict[str, Any]
# Answers a chat request's messages and tools.
Answerer = Callable[[list[Json], list[Json]], Awaitable[Reply]]

# The model's name as a program sees it. The programs choose their tools and prompts by the names they know.
MODEL = "backbone"
_PROVIDER = "harnessgrid_gateway"
_answerer: ContextVar[Answerer] = ContextVar("answerer")


@dataclass(frozen=True)
class Dialect:
    # The server-sent events that answer a request's body.
    events: Callable[[Json], AsyncIterator[bytes]]
    # The error on which a program shortens its history.
    too_long: Json

    async def answer(self, body: Json, answerer: Answerer) -> bytes:
        _answerer.set(answerer)
        return b"".join([event async for event in self.events(body)])


# A body comes from inside a sandbox, and LiteLLM takes addresses and keys as arguments. So only the
# conversation is passed on, with the kinds of tool that the program runs and LiteLLM does not.
async def _responses_events(body: Json) -> AsyncIterator[bytes]:
    stream = await _litellm().aresponses(
        model=f"{_PROVIDER}/{MODEL}",
        instructions=body.get("instructions"),
        input=[item for item in body["input"] if "tools" not in item],
        tools=_of_kinds(body, "function", "custom", "namespace"),
        stream=True,
        use_chat_completions_api=True,
    )
    async for event in stream:
        fields = event.model_dump(mode="json", exclude_none=True)
        yield b"event: %b\ndata: %b\n\n" % (fields["type"].encode(), orjson.dumps(fields))


async def _messages_events(body: Json) -> AsyncIterator[bytes]:
    stream = await _litellm().anthropic_messages(
        model=f"{_PROVIDER}/{MODEL}",
        system=body.get("system"),
        messages=body["messages"],
        tools=_of_kinds(body, None, "custom"),
        stream=True,
        max_tokens=1,  # Required, and unused: the backbone's own settings apply.
        litellm_router=False,  # With none, each call spends 0.1 s failing to import LiteLLM's proxy.
    )
    async for event in stream:
        yield event


RESPONSES = Dialect(
    _responses_events, {"code": "context_length_exceeded", "message": "The input exceeds the context window."}
)
MESSAGES = Dialect(_messages_events, {"message": "prompt is too long"})


def _of_kinds(body: Json, *kinds: str | None) -> list[Json]:
    return [tool for tool in body.get("tools") or () if tool.get("type") in kinds]


@cache
def _litellm() -> Any:
    litellm = load_litellm()

    class Provider(litellm.CustomLLM):  # type: ignore[misc, name-defined]
        async def astreaming(
            self, messages: list[Json], optional_params: Json, **_: object
        ) -> AsyncIterator[Json]:
            reply = await _answerer.get()(messages, optional_params.get("tools") or [])
            for chunk in _chunks(reply):
                yield {"text": "", "is_finished": False, "finish_reason": "", "usage": None} | chunk

    litellm.custom_provider_map.append({"provider": _PROVIDER, "custom_handler": Provider()})
    litellm.utils.custom_llm_setup()
    Backbone(name=MODEL, model=f"{_PROVIDER}/{MODEL}").prepare_worker()
    return litellm


def _chunks(reply: Reply) -> list[Json]:
    message, usage = reply.message, reply.usage
    chunks: list[Json] = [{"text": message.text}] if message.text else []
    for index, call in enumerate(message.tool_calls):
        function = {"name": call.name, "arguments": call.arguments}
        chunks.append({"tool_use": {"index": index, "id": call.id, "type": "function", "function": function}})
    # A program decides from these counts when to compact its history.
    counts = {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
    }
    # Never "length", on which Codex gives up the whole task.
    finish_reason = "tool_calls" if message.tool_calls else "stop"
    return [*chunks, {"is_finished": True, "finish_reason": finish_reason, "usage": counts}]
