"""The three wire formats. LiteLLM's bridges turn Responses and Messages into Chat Completions and back."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import orjson

from harness_core.backbones.library import load_litellm
from harness_core.backbones.litellm_models import register_unlisted
from harness_core.backbones.wire import Json
from harness_core.harnesses.gateway.chat import MODEL, chat_events, completion
from harness_core.messages import Reply

# Answers a chat request's messages and tools.
Answerer = Callable[[list[Json], list[Json]], Awaitable[Reply]]

_PROVIDER = "harnessgrid_gateway"
_answerer: ContextVar[Answerer] = ContextVar("answerer")


@dataclass(frozen=True)
class Dialect:
    # Answers a request with the whole JSON, or with server-sent events if it asks for a stream.
    answer: Callable[[Json, Answerer], Awaitable[bytes]]
    # The error that makes a program of this dialect shorten its history.
    too_long: Json


async def _answer_chat(body: Json, answerer: Answerer) -> bytes:
    if body.get("n") not in (None, 1):
        raise ValueError("`n` must be 1")
    reply = await answerer(body["messages"], _of_kinds(body, "function"))
    return chat_events(reply) if body.get("stream") else orjson.dumps(completion(reply))


# A request's body is untrusted, and LiteLLM takes addresses and keys as arguments. So only the conversation
# is passed on, with only those kinds of tool that the program runs itself.
async def _answer_responses(body: Json, answerer: Answerer) -> bytes:
    if body.get("previous_response_id") or body.get("conversation"):
        raise ValueError("the gateway keeps no conversations, so each request must hold its whole history")
    _answerer.set(answerer)
    given = body["input"]
    response = await _litellm().aresponses(
        model=f"{_PROVIDER}/{MODEL}",
        instructions=body.get("instructions"),
        input=given if isinstance(given, str) else [item for item in given if "tools" not in item],
        tools=_of_kinds(body, "function", "custom", "namespace"),
        stream=bool(body.get("stream")),
        use_chat_completions_api=True,
    )
    if not body.get("stream"):
        return orjson.dumps(response.model_dump(mode="json", exclude_none=True))
    events = [event.model_dump(mode="json", exclude_none=True) async for event in response]
    return b"".join(
        b"event: %b\ndata: %b\n\n" % (each["type"].encode(), orjson.dumps(each)) for each in events
    )


async def _answer_messages(body: Json, answerer: Answerer) -> bytes:
    _answerer.set(answerer)
    response = await _litellm().anthropic_messages(
        model=f"{_PROVIDER}/{MODEL}",
        system=body.get("system"),
        messages=body["messages"],
        tools=_of_kinds(body, None, "custom"),
        stream=bool(body.get("stream")),
        max_tokens=1,  # Required, and unused: the backbone's own settings apply.
        litellm_router=False,  # Without this, each call spends 0.1 s failing to import LiteLLM's proxy.
    )
    return b"".join([event async for event in response]) if body.get("stream") else orjson.dumps(response)


# Clients recognise an overflow by its code or by its wording.
_TOO_LONG = {
    "code": "context_length_exceeded",
    "message": "Your input exceeds the context window. This model's maximum context length is smaller.",
}
CHAT = Dialect(_answer_chat, _TOO_LONG)
RESPONSES = Dialect(_answer_responses, _TOO_LONG)
MESSAGES = Dialect(_answer_messages, {"message": "prompt is too long"})


def _of_kinds(body: Json, *kinds: str | None) -> list[Json]:
    return [tool for tool in body.get("tools") or () if tool.get("type") in kinds]


@cache
def _litellm() -> Any:
    litellm = load_litellm()

    class Provider(litellm.CustomLLM):  # type: ignore[misc, name-defined]
        async def acompletion(self, messages: list[Json], optional_params: Json, **_: object) -> Any:
            reply = await _answerer.get()(messages, optional_params.get("tools") or [])
            return litellm.ModelResponse(**_finished(reply))

        async def astreaming(
            self, messages: list[Json], optional_params: Json, **_: object
        ) -> AsyncIterator[Json]:
            reply = await _answerer.get()(messages, optional_params.get("tools") or [])
            for chunk in _chunks(reply):
                yield {"text": "", "is_finished": False, "finish_reason": "", "usage": None} | chunk

    litellm.custom_provider_map.append({"provider": _PROVIDER, "custom_handler": Provider()})
    litellm.utils.custom_llm_setup()
    register_unlisted(f"{_PROVIDER}/{MODEL}")
    return litellm


def _chunks(reply: Reply) -> list[Json]:
    whole = _finished(reply)
    choice = whole["choices"][0]
    chunks: list[Json] = [{"text": reply.message.text}] if reply.message.text else []
    for index, call in enumerate(choice["message"].get("tool_calls", ())):
        chunks.append({"tool_use": {"index": index, **call}})
    return [*chunks, {"is_finished": True, "finish_reason": choice["finish_reason"], "usage": whole["usage"]}]


def _finished(reply: Reply) -> Json:
    """The reply as a completion, but never with the reason "length", which makes Codex give up."""
    return completion(replace(reply, cut_off=False))
