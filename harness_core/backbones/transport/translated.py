"""A call for which LiteLLM supplies the provider's address, credentials and format.

LiteLLM builds the request, and we send it. So these calls have the same connections, limits and errors as any
other, and no library can retry one behind our back.
"""

import json
import operator
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cache, reduce
from typing import Any

import httpx
import orjson

from harness_core.backbones.failures import ProviderError
from harness_core.backbones.gate import Result
from harness_core.backbones.library import load_litellm
from harness_core.backbones.transport import native
from harness_core.backbones.transport.direct import ask, ask_at_either_address
from harness_core.backbones.transport.exchange import Target, post
from harness_core.backbones.transport.streams import Stream
from harness_core.backbones.wire import SIGNED_REASONING, Json

# Headers about the connection and the body's encoding, which aiohttp writes itself.
_OWN_HEADERS = ("accept-encoding", "connection", "content-length")


@dataclass
class _Call:
    arguments: Json
    may_stream: bool
    silence_seconds: float | None
    # The request is wanted only for its signature, and is not sent.
    is_only_signed: bool = False
    # The provider's reply in its own format.
    native_reply: Json = field(default_factory=dict)


class _Settled(BaseException):
    """Carries a call's result out past LiteLLM and the SDKs, which catch and retry every `Exception`."""

    def __init__(self, result: Json | ProviderError | httpx.Request) -> None:
        self.result = result


_current_call: ContextVar[_Call | None] = ContextVar("current_call", default=None)


async def complete(arguments: Json, may_stream: bool, silence_seconds: float | None) -> Json:
    call = _Call(arguments, may_stream, silence_seconds)
    try:
        response = await _through_litellm(call)
    except _Settled as settled:
        if isinstance(settled.result, ProviderError):
            raise settled.result from None
        assert isinstance(settled.result, dict)
        return settled.result
    except Exception as error:
        if call.native_reply and (reason := native.finish_reason(call.native_reply)):
            # LiteLLM fails on a reply with no content, such as a blocked one, whose reason still matters.
            return {"choices": [{"finish_reason": reason, "message": {}}]}
        raise _own_error(error, was_answered=bool(call.native_reply)) from None
    return _completion(response, call.native_reply)


async def _through_litellm(call: _Call) -> Any:
    litellm = load_litellm()
    _take_over_sending()
    token = _current_call.set(call)
    try:
        # This skips the costly record that LiteLLM builds for its logging callbacks.
        with litellm._internal_context.internal_sub_call():
            return await litellm.acompletion(**call.arguments, max_retries=0)
    finally:
        _current_call.reset(token)


@cache
def _take_over_sending() -> None:
    """Patches httpx, through which LiteLLM sends every request. Other users of httpx are unaffected."""
    original = httpx.AsyncClient.send

    async def send(client: httpx.AsyncClient, request: httpx.Request, **options: Any) -> httpx.Response:
        call = _current_call.get()
        if call is None or request.method != "POST" or not (await request.aread()).startswith(b"{"):
            return await original(client, request, **options)
        if call.is_only_signed:
            raise _Settled(request)
        try:
            call.native_reply = native.with_usage(await _send(call, request))
        except ProviderError as error:
            raise _Settled(error) from None
        if request.url.path.endswith("/chat/completions"):
            raise _Settled(call.native_reply)  # LiteLLM's reading of this format would hide fields.
        content = json.dumps(call.native_reply).encode()  # It may hold half of a surrogate pair.
        return httpx.Response(
            200, headers={"content-type": "application/json"}, content=content, request=request
        )

    httpx.AsyncClient.send = send  # type: ignore[method-assign, assignment]


async def _send(call: _Call, request: httpx.Request) -> Json:
    target, path, content = _target(call, request), request.url.path, request.content
    extra_body = call.arguments.get("extra_body", {})
    kind: type[Stream]
    if path.endswith("/converse"):
        kind = native.ConverseStream
    elif request.headers.get("authorization", "").startswith(("AWS4-", "Signature ")):
        return await post(target, content)  # The signature covers the body.
    elif path.endswith("/chat/completions"):
        return await ask(target, orjson.loads(content), call.may_stream)
    elif path.endswith("/v1/messages"):
        return await ask(target, orjson.loads(content), call.may_stream, native.MessagesStream)
    elif path.endswith("/responses"):
        body = native.mend_responses_request(orjson.loads(content), extra_body)
        return await ask(target, body, call.may_stream, native.ResponsesStream)
    elif path.endswith(":generateContent"):
        kind = native.GeminiStream
        content = orjson.dumps(native.mend_gemini_request(orjson.loads(content))) if extra_body else content
    elif path.endswith(":rawPredict") and "/publishers/anthropic/" in path:
        kind = native.MessagesStream
    else:
        return await post(target, content)

    async def send(streamed: bool) -> Json:
        if not streamed:
            return await post(target, content, kind())
        if kind is native.ConverseStream:
            signed = await _signed_for_a_stream(call)
            place, body = _target(call, signed), signed.content
        elif kind is native.GeminiStream:
            url = str(request.url.copy_set_param("alt", "sse"))
            place = replace(target, url=url.replace(":generateContent", ":streamGenerateContent"))
            body = content
        else:
            place = replace(target, url=target.url.replace(":rawPredict", ":streamRawPredict"))
            body = orjson.dumps(orjson.loads(content) | {"stream": True})
        return await post(replace(place, asks_for_a_stream=True), body, kind())

    return await ask_at_either_address(target, send, call.may_stream)


def _target(call: _Call, request: httpx.Request) -> Target:
    headers = {name: value for name, value in request.headers.items() if name not in _OWN_HEADERS}
    return Target(str(request.url), {"content-type": "application/json", **headers}, call.silence_seconds)


async def _signed_for_a_stream(call: _Call) -> httpx.Request:
    """Amazon's signature covers the address, so LiteLLM must build the request a second time."""
    try:
        await _through_litellm(
            replace(call, arguments=call.arguments | {"stream": True}, is_only_signed=True)
        )
    except _Settled as settled:
        if isinstance(settled.result, httpx.Request):
            return settled.result
    raise ProviderError("LiteLLM has no streamed form of this request", 501)


def _completion(response: Any, native_reply: Json) -> Json:
    """LiteLLM's translation, with the facts that it leaves out."""
    completion: Json = response.model_dump(warnings=False)
    choices = completion["choices"]
    message: Json = {}
    # It makes a choice of each item of a Responses reply.
    for name in ("content", "tool_calls", "reasoning_content", *SIGNED_REASONING):
        if pieces := [piece for choice in choices if (piece := choice["message"].get(name))]:
            message[name] = reduce(operator.add, pieces)
    choice = {"message": message, "finish_reason": choices[-1]["finish_reason"] if choices else "stop"}
    if reason := native.finish_reason(native_reply):
        choice["native_finish_reason"] = reason
    else:
        choice["finish_reason"] = None
    model = native_reply.get("modelVersion") or native_reply.get("model")
    return {"model": model, "choices": [choice], "usage": completion.get("usage")}


def _own_error(error: Exception, was_answered: bool) -> ProviderError:
    """An error that LiteLLM raised before it sent the request, or while it read the reply."""
    text = str(getattr(error, "message", None) or error).partition("Traceback (most recent call last)")[0]
    if was_answered:
        return ProviderError(text, has_begun=True)
    cause: BaseException | None = error
    while cause and not isinstance(cause, ImportError):
        cause = cause.__context__
    if cause:
        return ProviderError(f"{text} Install the package that this provider needs.", result=Result.HOPELESS)
    return ProviderError(text, getattr(error, "status_code", None) or 500)
