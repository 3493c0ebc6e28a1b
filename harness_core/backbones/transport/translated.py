"""A call for which LiteLLM supplies the provider's address, credentials and format.

LiteLLM builds the request, and we send it. So these calls have the same connections, limits and errors as any
other, and no library can retry one behind our back.
"""

from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import httpx
import orjson

from harness_core.backbones.failures import ProviderError
from harness_core.backbones.gate import Result
from harness_core.backbones.library import load_litellm
from harness_core.backbones.transport.direct import ask
from harness_core.backbones.transport.exchange import Target, post
from harness_core.backbones.wire import SIGNED_REASONING, Json

# Headers about the connection and the body's encoding, which aiohttp writes itself.
_OWN_HEADERS = ("accept-encoding", "connection", "content-length")


@dataclass
class _Call:
    may_stream: bool
    silence_seconds: float
    # The provider's reply in its own format.
    native_reply: Json = field(default_factory=dict)


class _Settled(BaseException):
    """Carries a call's result out past LiteLLM and the SDKs, which catch and retry every `Exception`."""

    def __init__(self, result: Json | ProviderError) -> None:
        self.result = result


_current_call: ContextVar[_Call | None] = ContextVar("current_call", default=None)


async def complete(arguments: Json, may_stream: bool, silence_seconds: float) -> Json:
    litellm = load_litellm()
    _take_over_sending()
    call = _Call(may_stream, silence_seconds)
    token = _current_call.set(call)
    try:
        # This skips the costly record that LiteLLM builds for its logging callbacks.
        with litellm._internal_context.internal_sub_call():
            response = await litellm.acompletion(**arguments, max_retries=0)
    except _Settled as settled:
        if isinstance(settled.result, ProviderError):
            raise settled.result from None
        return settled.result
    except Exception as error:
        raise _own_error(error, was_answered=bool(call.native_reply)) from None
    finally:
        _current_call.reset(token)
    return _completion(response, call.native_reply)


@cache
def _take_over_sending() -> None:
    """Every provider's request passes through this method. Outside our calls it works as before."""
    original = httpx.AsyncClient.send

    async def send(client: httpx.AsyncClient, request: httpx.Request, **options: Any) -> httpx.Response:
        call = _current_call.get()
        if call is None or request.method != "POST" or "json" not in request.headers.get("content-type", ""):
            return await original(client, request, **options)
        try:
            call.native_reply = await _send(call, request)
        except ProviderError as error:
            raise _Settled(error) from None
        if request.url.path.endswith("/chat/completions"):
            raise _Settled(call.native_reply)  # LiteLLM's reading of this format would hide fields.
        return httpx.Response(200, json=call.native_reply, request=request)

    httpx.AsyncClient.send = send  # type: ignore[method-assign, assignment]


async def _send(call: _Call, request: httpx.Request) -> Json:
    headers = {name: value for name, value in request.headers.items() if name not in _OWN_HEADERS}
    target = Target(str(request.url), headers, call.silence_seconds)
    body = await request.aread()
    is_signed = "signature" in headers.get("authorization", "").lower()  # Then the body must not change.
    if request.url.path.endswith("/chat/completions") and not is_signed:
        return await ask(target, orjson.loads(body), call.may_stream)
    return await post(target, body)


def _completion(response: Any, native: Json) -> Json:
    """LiteLLM's translation, with the facts that it leaves out."""
    completion: Json = response.model_dump(warnings=False)
    completion["model"] = native.get("modelVersion") or native.get("model")
    for choice in completion["choices"][:1]:
        choice |= choice.get("provider_specific_fields") or {}
        choice["message"] = {
            name: value
            for name, value in choice["message"].items()
            if name in ("content", "tool_calls", "reasoning_content", *SIGNED_REASONING)
        }
    return completion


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
