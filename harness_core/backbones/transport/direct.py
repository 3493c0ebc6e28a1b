"""Asks for a reply as a stream, and learns from refusals what form of request a server takes."""

import re
from dataclasses import dataclass, field

import orjson

from harness_core.backbones.failures import ProviderError
from harness_core.backbones.transport.accommodations import ACCOMMODATIONS, Accommodation
from harness_core.backbones.transport.exchange import Target, post
from harness_core.backbones.transport.pool import connection_pool
from harness_core.backbones.transport.streams import ChatStream, Stream
from harness_core.backbones.wire import Json

_ABOUT_STREAMS = re.compile(r"(?<![a-z])stream|include_usage", re.IGNORECASE)
_UNSUPPORTED = re.compile(r"support|cannot use|not allowed|implement", re.IGNORECASE)
_WITH_USAGE = {"stream_options": {"include_usage": True}}
_REFUSALS = (400, 403, 405, 406, 415, 422, 500, 501)


@dataclass
class _Habits:
    """What this run has learned about one model on one server."""

    streams: bool = True
    # `None` until a streamed reply has shown it.
    streams_usage: bool | None = None
    whole_has_usage: bool = True
    accommodations: list[Accommodation] = field(default_factory=list)


def bearer_target(url: str, key: str, silence_seconds: float, may_use_proxy: bool = True) -> Target:
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    return Target(url, headers, silence_seconds, may_use_proxy)


async def ask(target: Target, body: Json, may_stream: bool, kind: type[Stream] = ChatStream) -> Json:
    """The whole reply. Sending a refused request again in another form costs nothing, and is not a retry."""
    habits: _Habits = (await connection_pool()).habits.setdefault(
        (target.url, body.get("model"), "tools" in body), _Habits()
    )
    made = list(habits.accommodations)
    while True:
        try:
            reply = await _ask(target, _accommodated(body, made), may_stream, kind, habits)
        except ProviderError as error:
            is_refusal = kind is ChatStream and error.status in _REFUSALS and not error.has_begun
            wanted = [each for each in ACCOMMODATIONS if each not in made and each.refusal.search(error.text)]
            if not (is_refusal and wanted):
                raise
            made.append(wanted[0])
        else:
            habits.accommodations += [each for each in made if each not in habits.accommodations]
            return reply


def _accommodated(body: Json, accommodations: list[Accommodation]) -> Json:
    if not accommodations:
        return body
    messages = orjson.loads(orjson.dumps(body["messages"]))  # They may have been encoded already.
    for accommodation in accommodations:
        messages = accommodation.change(messages)
    return body | {"messages": messages}


async def _ask(target: Target, body: Json, may_stream: bool, kind: type[Stream], habits: _Habits) -> Json:
    # Exact costs matter more than streaming, so a server that counts tokens only in whole replies gets those.
    only_whole_has_usage = habits.streams_usage is False and habits.whole_has_usage
    streamed = may_stream and habits.streams and not only_whole_has_usage
    try:
        reply = await _post(target, body, kind, streamed)
    except ProviderError as error:
        if not (may_stream and _refuses_the_form(error)):
            raise
        streamed = not streamed
        reply = await _post(target, body, kind, streamed)
        habits.streams, habits.whole_has_usage = streamed, False
    if streamed:
        habits.streams_usage = habits.streams_usage or bool(reply.get("usage"))
    else:
        habits.whole_has_usage = bool(reply.get("usage"))
    return reply


async def _post(target: Target, body: Json, kind: type[Stream], streamed: bool) -> Json:
    if streamed:
        body = (_WITH_USAGE if kind is ChatStream else {}) | body | {"stream": True}
    return await post(target, orjson.dumps(body), kind())


def _refuses_the_form(error: ProviderError) -> bool:
    if error.has_begun or error.status not in _REFUSALS or not _ABOUT_STREAMS.search(error.text):
        return False
    # A server's own fault may mention the stream that it broke.
    return error.status != 500 or bool(_UNSUPPORTED.search(error.text))
