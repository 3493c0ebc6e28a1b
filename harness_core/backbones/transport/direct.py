"""Asks for a reply as a stream, and learns from refusals what form of request a server takes."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import orjson

from harness_core.backbones.failures import ProviderError, classify
from harness_core.backbones.gate import Result
from harness_core.backbones.transport.accommodations import ACCOMMODATIONS, Accommodation
from harness_core.backbones.transport.exchange import Target, post
from harness_core.backbones.transport.pool import connection_pool
from harness_core.backbones.transport.streams import ChatStream, Stream
from harness_core.backbones.wire import Json

_ABOUT_STREAMS = re.compile(r"(?<![a-z])stream|include_usage", re.IGNORECASE)
_UNSUPPORTED = re.compile(r"support|cannot use|not allowed|implement", re.IGNORECASE)
_WITH_USAGE = {"stream_options": {"include_usage": True}}
_REFUSALS = (400, 403, 404, 405, 406, 415, 422, 500, 501)
# Sends a request. The argument says whether to ask for a stream.
Send = Callable[[bool], Awaitable[Json]]


@dataclass
class _Habits:
    """What this run has learned about one model on one server."""

    streams: bool = True
    # Whether streamed replies report usage. It is `None` until the first one has arrived.
    streams_usage: bool | None = None
    whole_has_usage: bool = True
    accommodations: list[Accommodation] = field(default_factory=list)


def bearer_target(url: str, key: str, silence_seconds: float | None, may_use_proxy: bool = True) -> Target:
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    return Target(url, headers, silence_seconds, may_use_proxy)


async def ask(target: Target, body: Json, may_stream: bool, kind: type[Stream] = ChatStream) -> Json:
    """Returns the whole reply. A refused request is sent again in another form, which is free."""
    habits = await _habits_of(target, body)
    made = list(habits.accommodations)
    while True:
        try:
            send = partial(_post, target, _accommodated(body, made), kind)
            reply = await _ask(send, may_stream, habits, _refuses_the_form)
        except ProviderError as error:
            is_refusal = kind is ChatStream and _is_refusal(error)
            wanted = [each for each in ACCOMMODATIONS if each not in made and each.refusal.search(error.text)]
            if not (is_refusal and wanted):
                raise
            made.append(wanted[0])
        else:
            habits.accommodations += [each for each in made if each not in habits.accommodations]
            return reply


async def ask_at_either_address(target: Target, send: Send, may_stream: bool) -> Json:
    """Like `ask`, for an API with a separate streaming address, which a proxy or account may refuse."""

    def is_closed(error: ProviderError) -> bool:
        return _refuses_the_form(error) or (is_untried and _is_refusal(error) and error.status != 500)

    habits = await _habits_of(target, {})
    is_untried = habits.streams and habits.streams_usage is None
    return await _ask(send, may_stream, habits, is_closed)


async def _habits_of(target: Target, body: Json) -> _Habits:
    known: dict[Any, _Habits] = (await connection_pool()).habits
    return known.setdefault((target.url, body.get("model"), "tools" in body), _Habits())


def _accommodated(body: Json, accommodations: list[Accommodation]) -> Json:
    if not accommodations:
        return body
    messages = orjson.loads(orjson.dumps(body["messages"]))  # They may have been encoded already.
    for accommodation in accommodations:
        messages = accommodation.change(messages)
    return body | {"messages": messages}


async def _ask(
    send: Send, may_stream: bool, habits: _Habits, wants_the_other_form: Callable[[ProviderError], bool]
) -> Json:
    # Exact costs matter more than streaming, so a server that counts tokens only in whole replies gets those.
    only_whole_has_usage = habits.streams_usage is False and habits.whole_has_usage
    streamed = may_stream and habits.streams and not only_whole_has_usage
    try:
        reply = await send(streamed)
    except ProviderError as error:
        if not (may_stream and wants_the_other_form(error)):
            raise
        streamed = not streamed
        reply = await send(streamed)
        habits.streams, habits.whole_has_usage = streamed, False
    has_usage = bool(reply.get("usage") or reply.get("usageMetadata"))
    if streamed:
        habits.streams_usage = habits.streams_usage or has_usage
    else:
        habits.whole_has_usage = has_usage
    return reply


async def _post(target: Target, body: Json, kind: type[Stream], streamed: bool) -> Json:
    if streamed:
        body = (_WITH_USAGE if kind is ChatStream else {}) | body | {"stream": True}
    return await post(replace(target, asks_for_a_stream=streamed), orjson.dumps(body), kind())


def _is_refusal(error: ProviderError) -> bool:
    """Whether the server refused the request itself. Resending after other errors is a hidden retry."""
    if error.has_begun or error.status not in _REFUSALS:
        return False
    return classify(error, None, False).result in (Result.REJECTED, Result.HOPELESS, Result.FAILED)


def _refuses_the_form(error: ProviderError) -> bool:
    # An internal server error may mention the stream without objecting to streaming.
    is_own_fault = error.status == 500 and not _UNSUPPORTED.search(error.text)
    return _is_refusal(error) and not is_own_fault and bool(_ABOUT_STREAMS.search(error.text))
