"""One HTTP request, and its reply read within limits, whether it comes whole or as a stream of events."""

import asyncio
import codecs
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import aiohttp
import orjson

from harness_core.backbones.failures import ProviderError
from harness_core.backbones.gate import Result
from harness_core.backbones.reception import Reception, current_reception
from harness_core.backbones.transport.pool import connection_pool
from harness_core.backbones.transport.streams import ChatStream, Stream
from harness_core.backbones.wire import LONGEST_REPLY_BYTES, Json

# JSON can spend six bytes on one character.
_LONGEST_JSON_BYTES = 6 * LONGEST_REPLY_BYTES
_LONGEST_ERROR_BYTES = 100_000
# How long a server has to end its response after the last event. Waiting lets us use the connection again.
_CLOSING_SECONDS = 1
_USUAL_SILENCE_SECONDS = 300
_BLANKS = b" \t\r\n" + codecs.BOM_UTF8
_STATUSES = {
    "overloaded_error": 529, "rate_limit_error": 429, "rate_limit_exceeded": 429,
    "throttlingException": 429, "validationException": 400, "serviceUnavailableException": 503,
}  # fmt: skip
_TOO_LONG = f"the reply is longer than the limit of {LONGEST_REPLY_BYTES:,} bytes"


@dataclass(frozen=True)
class Target:
    url: str
    headers: Mapping[str, str]
    silence_seconds: float | None = None
    may_use_proxy: bool = True
    asks_for_a_stream: bool = False


async def post(target: Target, body: bytes, stream: Stream | None = None) -> Json:
    """The reply's JSON. If it comes as events, `stream` puts it together. Raises `ProviderError`."""
    pool = await connection_pool()
    stream = stream or ChatStream()
    silence = target.silence_seconds or _USUAL_SILENCE_SECONDS
    # Silence before the first output is normal: it may be a queue, a long prompt or hidden reasoning, all of
    # which can take many minutes. Giving up would waste a paid call, so unless the user set
    # `silence_seconds`, only `call_seconds` limits that wait.
    limit = asyncio.timeout(target.silence_seconds if target.asks_for_a_stream else None)
    try:
        async with limit, await pool.post(target.url, target.headers, body, target.may_use_proxy) as response:
            if response.status >= 300:
                raise await _refusal(response)
            if response.headers.get("x-dashscope-partialresponse") == "true":
                raise ProviderError("the provider ended the reply at its time limit", result=Result.LOST)
            return await _read(response.content, stream, limit, silence)
    except (
        aiohttp.ClientConnectorError,
        aiohttp.ConnectionTimeoutError,
        aiohttp.ClientHttpProxyError,
    ) as error:
        raise ProviderError(_unreachable(error), result=Result.UNREACHABLE) from None
    except (aiohttp.ClientError, OSError) as error:
        if stream.is_complete:
            return _completed(stream)  # At most its usage is missing.
        if limit.expired():
            reason = f"the server sent nothing for {silence:g} seconds (silence_seconds)"
            raise ProviderError(reason, result=Result.LOST, may_go_on=True) from None
        raise ProviderError(
            f"the connection broke: {str(error) or type(error).__name__}", result=Result.LOST
        ) from None


async def _read(
    content: aiohttp.StreamReader, stream: Stream, limit: asyncio.Timeout, silence: float
) -> Json:
    clock = asyncio.get_running_loop().time
    reader: _WholeReader | _EventReader | _FrameReader | None = None
    reception = current_reception.get(Reception())
    most_tokens = reception.most_tokens
    while data := await content.readany():
        # Servers mislabel their replies, so the first byte tells which kind this is. Blanks may come first.
        if reader is None and (data := data.lstrip(_BLANKS)):
            kind = _FrameReader if data.startswith(b"\0") else _EventReader
            reader = _WholeReader() if data.startswith(b"{") else kind(stream)
        if reader:
            try:
                reader.feed(data)
            finally:
                reception.received_bytes = stream.size
        # A complete reply has been paid for, so it is kept however long it is.
        if stream.size > most_tokens and stream.fewest_tokens > most_tokens and not stream.is_complete:
            reason = f"the reply ran past the {most_tokens:,} tokens that max_cost_usd left room for"
            raise ProviderError(reason, result=Result.ADJUSTED, has_begun=True)
        if content.is_eof():
            limit.reschedule(None)
        elif limit.when() or stream.size or stream.has_ended or isinstance(reader, _WholeReader):
            limit.reschedule(clock() + (_CLOSING_SECONDS if stream.has_ended else silence))
    if reader is None:
        raise ProviderError("the reply is empty", result=Result.LOST)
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
    """Server-sent events. Some servers put bare JSON between them, mostly to report an error."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._unended_line = bytearray()
        # The data of an event that is spread over several lines.
        self._unended_event = bytearray()
        self._first_bytes = b""
        self._ended_with_return = self._is_error = self._is_bare = False

    def feed(self, data: bytes) -> None:
        self._first_bytes = self._first_bytes or data[:2000]
        if self._ended_with_return:
            data = data.removeprefix(b"\n")
        self._ended_with_return = data.endswith(b"\r")
        *lines, rest = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n").split(b"\n")
        if lines and self._unended_line:
            lines[0] = bytes(self._unended_line) + lines[0]
            self._unended_line.clear()
        self._unended_line += rest
        for line in lines:
            if line or self._unended_event:
                self._take_line(line.strip())
        _check_size(self._stream, len(self._unended_line) + len(self._unended_event))

    def result(self) -> Json:
        self.feed(b"\n\n\n")
        if not (self._stream.is_complete or self._stream.size):
            start = self._first_bytes.decode(errors="replace")
            raise ProviderError(f"the reply holds no completion: {start}", result=Result.LOST)
        return _completed(self._stream)

    def _take_line(self, line: bytes) -> None:
        field, _, value = line.partition(b":")
        # Older releases of llama.cpp have a field named `error`.
        if field == b"error" or (field == b"data" and self._is_error):
            error = _object(value) or {}
            _take(self._stream, {"error": error.get("error") or error or line.decode(errors="replace")})
        elif field == b"data":
            self._take_data(value.lstrip())
        elif field == b"event":
            self._is_error = value.lstrip() == b"error"
        elif line.startswith(b"{") or (line and self._is_bare):
            self._take_data(line)
            self._is_bare = bool(self._unended_event)
        elif self._unended_event and not line:
            if (event := _object(self._unended_event)) is None:
                raise ProviderError("a part of the streamed reply is not valid JSON", result=Result.LOST)
            self._unended_event.clear()
            self._is_bare = False
            _take(self._stream, event)

    def _take_data(self, data: bytes) -> None:
        if data == b"[DONE]":
            self._stream.has_ended = True
        elif not self._unended_event and (event := _object(data)) is not None:
            _take(self._stream, event)
        else:
            self._unended_event += data


class _FrameReader:
    """Amazon's binary event stream. Each event goes to the stream as `{its type: its fields}`."""

    def __init__(self, stream: Stream) -> None:
        from botocore.eventstream import EventStreamBuffer

        self._stream = stream
        self._frames = EventStreamBuffer()  # It refuses a frame of more than 24 MiB.

    def feed(self, data: bytes) -> None:
        from botocore.eventstream import ParserError

        self._frames.add_data(data)
        try:
            for frame in self._frames:
                headers, fields = frame.headers, _object(frame.payload) or {}
                if ":event-type" in headers:
                    _take(self._stream, {headers[":event-type"]: fields})
                else:
                    message = fields.get("message") or headers.get(":error-message", "")
                    _take(
                        self._stream, {"error": {"message": message, "type": headers.get(":exception-type")}}
                    )
        except ParserError as error:
            raise ProviderError(f"the stream cannot be read: {error}", result=Result.LOST) from None
        _check_size(self._stream, 0)

    def result(self) -> Json:
        return _completed(self._stream)


def _take(stream: Stream, event: Json) -> None:
    _raise_any_error(event, has_begun=stream.size > 0)
    try:
        stream.add(event)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ProviderError(f"the stream cannot be read: {error}", result=Result.LOST) from None


def _check_size(stream: Stream, unread_bytes: int) -> None:
    if stream.size > LONGEST_REPLY_BYTES or unread_bytes > _LONGEST_JSON_BYTES:
        raise ProviderError(_TOO_LONG, result=Result.LOST, may_go_on=True)


def _completed(stream: Stream) -> Json:
    if not stream.is_complete:
        reason = "the stream ended before the reply was complete"
        if stream.has_ended:
            reason += ". If this server never sends a finish reason, set backbone.stream=false"
        raise ProviderError(reason, result=Result.LOST)
    try:
        reply = stream.whole()
    except (AttributeError, LookupError, TypeError) as error:
        raise ProviderError(f"the stream cannot be read: {error}", result=Result.LOST) from None
    _raise_any_error(reply, has_begun=True)
    return reply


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
    """Raises an error that a reply of status 200 holds. The real status is then in the error's code."""
    match reply.get("choices"):
        case [dict(choice), *_]:
            error = reply.get("error") or choice.get("error")
        case _:
            choice, is_error = {}, "error" in (reply.get("object"), reply.get("type"))
            error = reply.get("error") or (is_error and reply)
    if error:
        codes = [error.get("code"), error.get("status_code")] if isinstance(error, dict) else []
        status = next((int(code) for code in map(str, codes) if code.isdigit() and len(code) == 3), None)
        if isinstance(error, dict):
            status = status or _STATUSES.get(str(error.get("code") or error.get("type")))
        # OpenRouter may name the cause only in the finish reason.
        text = f"{_error_text(error)} {choice.get('native_finish_reason') or ''}"
        raise ProviderError(text.rstrip(), status, has_begun=has_begun or status is None)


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
        return f"{cause}. Check that the server is up and that base_url is right."
    return f"{error}. Check that the server is up and that base_url is right."
