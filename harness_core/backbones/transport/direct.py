"""Asks for a reply as a stream, and learns from refusals what form of request a server takes."""

import re
from dataclasses import dataclass, field

import orjson

from harness_core.backbones.failures import ProviderError
from harness_core.backbones.transport.accommodations import ACCOMMODATIONS, Accommodation
from harness_core.backbones.transport.exchange import Target, post
from harness_core.backbones.transport.streams import ChatStream, Stream
from harness_core.backbones.wire import Json

_REFUSES_USAGE = re.compile(r"stream_options|include_usage")
_REFUSES_STREAMS = re.compile(r"(?<![a-z])stream", re.IGNORECASE)
_REFUSALS = (400, 403, 405, 406, 415, 422, 500, 501)


@dataclass
class _Habits:
    """What this process has learned about one model on one server."""

    streams: bool = True
    takes_stream_options: bool = True
    # `None` until a streamed reply has shown it.
    streams_usage: bool | None = None
    whole_has_usage: bool = True
    accommodations: list[Accommodation] = field(default_factory=list)


_habits: dict[tuple[str, object, bool], _Habits] = {}


def bearer_target(url: str, key: str, silence_seconds: float, may_use_proxy: bool = True) -> Target:
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    return Target(url, headers, silence_seconds, may_use_proxy)


async def ask(target: Target, body: Json, may_stream: bool, kind: type[Stream] = ChatStream) -> Json:
    """The whole reply. Sending a refused request again in another form costs nothing, and is not a retry."""
    habits = _habits.setdefault((target.url, body.get("model"), "tools" in body), _Habits())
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
    if may_stream and habits.streams and (habits.streams_usage is not False or not habits.whole_has_usage):
        try:
            return await _ask_for_a_stream(target, body, kind, habits)
        except ProviderError as error:
            if not _is_refusal(error, _REFUSES_STREAMS):
                raise
        reply = await post(target, orjson.dumps(body), kind())
        habits.streams = False
        return reply
    reply = await post(target, orjson.dumps(body), kind())
    habits.whole_has_usage = bool(reply.get("usage"))
    return reply


async def _ask_for_a_stream(target: Target, body: Json, kind: type[Stream], habits: _Habits) -> Json:
    has_options = kind is ChatStream and habits.takes_stream_options
    options = {"stream_options": {"include_usage": True}} if has_options else {}
    try:
        reply = await post(target, orjson.dumps(options | body | {"stream": True}), kind())
    except ProviderError as error:
        if not (has_options and _is_refusal(error, _REFUSES_USAGE)):
            raise
        habits.takes_stream_options = False
        return await _ask_for_a_stream(target, body, kind, habits)
    habits.streams_usage = habits.streams_usage or bool(reply.get("usage"))
    return reply


def _is_refusal(error: ProviderError, words: re.Pattern[str]) -> bool:
    if error.has_begun or error.status not in _REFUSALS or not words.search(error.text):
        return False
    # A server's own fault may mention the stream that it broke.
    return error.status != 500 or bool(
        re.search(r"support|cannot use|not allowed|implement", error.text, re.I)
    )
