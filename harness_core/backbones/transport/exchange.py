"""One HTTP request, and its reply read within limits, whether it comes whole or as server-sent events."""

import asyncio
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import aiohttp
import orjson

from harness_core.backbones.failures import ProviderError
from harness_core.backbones.gate import Result
from harness_core.backbones.transport.pool import connection_pool
from harness_core.backbones.transport.streams import ChatStream, Stream
from harness_core.backbones.wire import LONGEST_REPLY_BYTES, Json

# JSON can spend six bytes on one character.
_LONGEST_JSON_BYTES = 6 * LONGEST_REPLY_BYTES
_LONGEST_ERROR_BYTES = 100_000
# How long a server has to end its response after the last event. Waiting lets us use the connection again.
_CLOSING_SECONDS = 1
_STATUSES = {"overloaded_error": 529, "rate_limit_error": 429, "rate_limit_exceeded": 429}
_TOO_LONG = f"the reply is longer than the limit of {LONGEST_REPLY_BYTES:,} bytes"


@dataclass(frozen=True)
class Target:
    url: str
    headers: Mapping[str, str]
    silence_seconds: float | None = None
    may_use_proxy: bool = True


async def post(target: Target, body: bytes, stream: Stream | None = None) -> Json:
    """The reply's JSON. If it comes as events, `stream` puts it together. Raises `ProviderError`."""
    pool = await connection_pool()
    stream = stream or ChatStream()
    try:
        async with await pool.post(target.url, target.headers, body, target.may_use_proxy) as response:
            if response.status >= 300:
                raise await _refusal(response)
            if response.headers.get("x-dashscope-partialresponse") == "true":
                raise ProviderError("the provider ended the reply at its time limit", result=Result.LOST)
            return await _read(response.content, stream, target.silence_seconds)
    except (
        aiohttp.ClientConnectorError,
        aiohttp.ConnectionTimeoutError,
        aiohttp.ClientHttpProxyError,
    ) as error:
        raise ProviderError(_unreachable(error), result=Result.UNREACHABLE) from None
    except (aiohttp.ClientError, OSError) as error:
        if stream.is_complete:
            return stream.whole()  # At most its usage is missing.
        raise ProviderError(
            f"the connection broke: {error or type(error).__name__}", result=Result.LOST
        ) from None


async def _read(content: aiohttp.StreamReader, stream: Stream, silence_seconds: float | None) -> Json:
    # Servers mislabel their replies, so the first byte tells which kind this is. Some send blanks until then.
    while not (data := (await content.readany()).lstrip()):
        if content.at_eof():
            raise ProviderError("the reply is empty", result=Result.LOST)
    is_whole = data.startswith(b"{")
    reader = _WholeReader() if is_whole else _EventReader(stream)
    clock = asyncio.get_running_loop().time
    try:
        async with asyncio.timeout(None) as limit:
            while data:
                reader.feed(data)
                seconds = _CLOSING_SECONDS if stream.has_ended else silence_seconds
                # Until the first output, silence is normal: a queue, a long prompt or hidden reasoning.
                if seconds and not content.is_eof() and (is_whole or stream.size or stream.has_ended):
                    limit.reschedule(clock() + seconds)
                data = await content.readany()
    except TimeoutError:
        if not limit.expired():
            raise
        if not stream.is_complete:
            reason = f"the reply stopped for {silence_seconds:g} seconds (silence_seconds)"
            raise ProviderError(reason, result=Result.LOST, may_go_on=True) from None
    return reader.result()


class _WholeReader:
    def __init__(self) -> None:
        self._body = bytearray()

    def feed(self, data: bytes) -> None:
        self._body += data
        if len(self._body) > _LONGEST_JSON_BYTES:
            raise ProviderError(_TOO_LONG, result=Result.LOST, may_go_on=True)

    def result(self) -> Json:
        reply = _object(self._body)
        if reply is None:
            raise ProviderError("the reply is not complete JSON", result=Result.LOST)
        _raise_any_error(reply, has_begun=True)
        return reply


class _EventReader:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._unended_line = bytearray()
        # The data of an event that is spread over several lines.
        self._unended_event = bytearray()
        self._first_bytes = b""

    def feed(self, data: bytes) -> None:
        self._first_bytes = self._first_bytes or data[:200]
        *lines, rest = data.split(b"\n")
        if lines and self._unended_line:
            lines[0] = bytes(self._unended_line) + lines[0]
            self._unended_line.clear()
        self._unended_line += rest
        for line in lines:
            if line or self._unended_event:
                self._take_line(line)
        waiting = len(self._unended_line) + len(self._unended_event)
        if self._stream.size > LONGEST_REPLY_BYTES or waiting > _LONGEST_JSON_BYTES:
            raise ProviderError(_TOO_LONG, result=Result.LOST, may_go_on=True)

    def result(self) -> Json:
        self.feed(b"\n\n")
        if not self._stream.is_complete:
            reason = "the stream ended before the reply was complete"
            if not self._stream.size:
                reason = f"the reply holds no completion: {self._first_bytes.decode(errors='replace')}"
            elif self._stream.has_ended:
                reason += ". If this server never sends a finish reason, set backbone.stream=false"
            raise ProviderError(reason, result=Result.LOST)
        reply = self._stream.whole()
        _raise_any_error(reply, has_begun=True)
        return reply

    def _take_line(self, line: bytes) -> None:
        field, _, value = line.partition(b":")
        if field == b"data":
            if not self._unended_event and (event := _object(value)) is not None:
                self._take_event(event)
            elif value.strip() == b"[DONE]":
                self._stream.has_ended = True
            else:
                self._unended_event += value.strip()
        elif field == b"error":  # Older releases of llama.cpp report errors so.
            self._take_event({"error": _object(value) or value.decode(errors="replace")})
        elif self._unended_event and not line.strip():
            if (event := _object(self._unended_event)) is None:
                raise ProviderError("a part of the streamed reply is not valid JSON", result=Result.LOST)
            self._unended_event.clear()
            self._take_event(event)

    def _take_event(self, event: Json) -> None:
        _raise_any_error(event, has_begun=self._stream.size > 0)
        try:
            self._stream.add(event)
        except (AttributeError, LookupError, TypeError) as error:
            raise ProviderError(f"the stream cannot be read: {error}", result=Result.LOST) from None


def _object(text: bytes | bytearray) -> Json | None:
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        try:  # Servers send half of a surrogate pair, or of a character, which orjson refuses.
            value = json.loads(text.decode(errors="replace"))
        except (ValueError, RecursionError):
            return None
    return value if isinstance(value, dict) else None


def _raise_any_error(reply: Json, has_begun: bool) -> None:
    """A server that has sent status 200 already puts the real status into the error's code."""
    if error := reply.get("error") or (reply.get("object") == "error" and reply):
        codes = [error.get("code"), error.get("status_code")] if isinstance(error, dict) else []
        status = next((int(code) for code in map(str, codes) if code.isdigit() and len(code) == 3), None)
        if isinstance(error, dict):
            status = status or _STATUSES.get(str(error.get("code") or error.get("type")))
        raise ProviderError(_error_text(error), status, has_begun=has_begun or status is None)


async def _refusal(response: aiohttp.ClientResponse) -> ProviderError:
    body = b""
    while len(body) < _LONGEST_ERROR_BYTES and (data := await response.content.readany()):
        body += data
    # Gemini wraps its error in a list.
    fields = _object(body.strip().removeprefix(b"[").removesuffix(b"]"))
    text = _error_text(fields.get("error") or fields) if fields else body.decode(errors="replace")
    if fields and isinstance(fields.get("error"), str) and fields.get("message"):
        text += f": {fields['message']}"
    return ProviderError(text or response.reason or "", response.status, response.headers.get("retry-after"))


def _error_text(error: Any) -> str:
    """The message, and the labels that are sometimes the only sign of the cause."""
    if not isinstance(error, dict) or not isinstance(error.get("message"), str):
        return str(error)
    labels = [error.get(name) for name in ("type", "code", "status", "param")]
    if isinstance(error.get("metadata"), dict):
        labels.append(error["metadata"].get("raw"))  # OpenRouter passes the provider's own error on here.
    named = dict.fromkeys(label for label in labels if isinstance(label, str) and label not in ("", "error"))
    return f"{error['message']} ({', '.join(named)})" if named else str(error["message"])


def _unreachable(error: aiohttp.ClientError) -> str:
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"The proxy answered {error.status} {error.message}. Check HTTPS_PROXY and NO_PROXY."
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return f"{error.certificate_error}. Name the file of your certificate authority in SSL_CERT_FILE."
    if isinstance(error, aiohttp.ClientConnectorError):
        cause = f"Cannot connect to host {error.host}:{error.port} [{error.strerror}]"
        return f"{cause}. Check that the server is up, and base_url."
    return f"{error}. Check that the server is up, and base_url."
