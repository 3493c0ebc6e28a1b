"""The gateway's HTTP server: one loopback port and one token for one program's work."""

import asyncio
import hmac
import json
import secrets
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from aiohttp import web

from harness_core.backbones.wire import Json
from harness_core.digests import digest
from harness_core.harnesses.gateway.address import Address
from harness_core.harnesses.gateway.bridges import CHAT, MESSAGES, RESPONSES, Dialect
from harness_core.harnesses.gateway.chat import MODEL
from harness_core.harnesses.gateway.demands import Demands
from harness_core.harnesses.gateway.work import MeteredWork, Turn
from harness_core.messages import Message, Reply, ToolCall, Usage
from harness_core.outcomes import Ended, Outcome
from harness_core.tools import Finish, Shown
from harness_core.tools.mcp.server import answer_mcp
from harness_core.trace.replay import Diverged

LARGEST_REQUEST_BYTES = 256 << 20
_OVER = "The work is over."
# A program that hangs up on a call sooner than this has cancelled it on purpose. Later, it has timed out.
SHORTEST_TIMEOUT_SECONDS = 10.0
# A failed request to a path with one of these endings fails the episode. Other paths are taken for telemetry.
_MODEL_ROUTES = ("completions", "embeddings", "responses", "messages", "generateContent")
_NEVER_SENT = Reply(Message("assistant", "never sent"), Usage(1, 0, 1))

Handler = Callable[[web.Request], Awaitable[web.Response]]


@dataclass(frozen=True)
class _Answer:
    status: int
    content: bytes
    # What `Gateway.latest` becomes when the program gets it.
    result: Turn | Ended | None = None


class Gateway:
    def __init__(self, work: MeteredWork) -> None:
        self.token = secrets.token_hex(16)
        # Set by the first `Finish` or exception. From then on every request is refused.
        self.ending: asyncio.Future[Finish[Any] | BaseException] = asyncio.get_running_loop().create_future()
        # How the latest request for the model went. A failure here is no ending yet: the program may go on,
        # as it does after an overflow by compacting its history.
        self.latest: Turn | Ended | None = None
        self._work = work
        self._calls: set[asyncio.Task[_Answer]] = set()
        # By the hash of their request, the calls for which the program stopped waiting.
        self._abandoned: dict[str, asyncio.Task[_Answer]] = {}

    def address(self, port: int) -> Address:
        """The address at this port: the gateway's own, or that of a tunnel to it from a sandbox."""
        return Address(f"http://127.0.0.1:{port}", self.token)

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[socket.socket]:
        app = web.Application(client_max_size=LARGEST_REQUEST_BYTES)
        routes: list[tuple[str, str, Handler]] = [
            ("POST", "/v1/chat/completions", partial(self._model, CHAT)),
            ("POST", "/v1/responses", partial(self._model, RESPONSES)),
            ("POST", "/v1/messages", partial(self._model, MESSAGES)),
            ("POST", "/v1/messages/count_tokens", _count_tokens),
            ("GET", "/v1/models", _models),
            ("*", "/mcp", self._mcp),
            ("*", "/mcp/{token}", self._mcp),
            ("POST", "/{anything:.*}", self._unknown),
        ]
        for method, path, handler in routes:
            app.router.add_route(method, path, partial(self._handle, handler))
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01, handler_cancellation=True)
        await runner.setup()
        try:
            listener = socket.create_server(("127.0.0.1", 0))
            await web.SockSite(runner, listener).start()
            yield listener
        finally:
            self._end(Ended(Outcome.INTERRUPTED, _OVER))
            for call in self._calls:
                call.cancel()
            await asyncio.gather(*self._calls, return_exceptions=True)
            await runner.cleanup()

    async def let_calls_return(self) -> None:
        """Calls that a program left running are paid for, so their replies and true costs are recorded."""
        if self._calls:
            await asyncio.wait(self._calls)

    async def carry_out(self, call: ToolCall) -> Shown:
        try:
            result = Shown(_OVER, ()) if self.ending.done() else await self._work.carry_out(call)
        except (Exception, Diverged) as error:
            self._end(error)
        else:
            if isinstance(result, Shown):
                return result
            self._end(result)
        return Shown(_OVER, ())

    def _end(self, ending: Finish[Any] | BaseException) -> None:
        if not self.ending.done():
            self.ending.set_result(ending)

    async def _handle(self, handler: Handler, request: web.Request) -> web.Response:
        headers = request.headers
        keys = request.match_info.get("token"), headers.get("x-api-key"), headers.get("authorization")
        if not any(
            key and key.isascii() and hmac.compare_digest(key.removeprefix("Bearer "), self.token)
            for key in keys
        ):
            refusal = _refusal(401, "This is not the token of this episode.")
            # Whatever the program prints after this must not count as an answer.
            if request.path.endswith(_MODEL_ROUTES):
                self.latest = self.latest or refusal.result
            return _response(refusal)
        response = _response(_over()) if self.ending.done() else await handler(request)
        # A library may keep one pool for the whole process, where a connection would outlive its event loop.
        response.force_close()
        return response

    async def _model(self, dialect: Dialect, request: web.Request) -> web.Response:
        content = await request.read()
        # A program that times out during an outage sends its request again, which must not be paid twice.
        call = self._abandoned.pop(digest(content), None) if self._abandoned else None
        if call is None:
            call = asyncio.create_task(self._answer(dialect, content))
            self._calls.add(call)
            call.add_done_callback(self._calls.discard)
        before, started = self.latest, time.monotonic()
        try:
            answer = await asyncio.shield(call)
        except asyncio.CancelledError:
            self._abandoned[digest(content)] = call
            if self.latest is before and time.monotonic() - started >= SHORTEST_TIMEOUT_SECONDS:
                self.latest = Ended(Outcome.PROVIDER_ERROR, "it stopped waiting for the model's reply")
            raise
        self.latest = answer.result or self.latest
        return _response(answer)

    async def _answer(self, dialect: Dialect, content: bytes) -> _Answer:
        result: Turn | Ended | None = None

        async def ask(chat: list[Json], tools: list[Json]) -> Reply:
            nonlocal result
            history, names = self._work.read(chat, tools)
            try:
                result = await self._work.ask(history, names, demands)
                return result.shown
            # LiteLLM must not see the error, since it would wrap it in one of its own.
            except (Exception, Diverged) as error:
                if isinstance(error, Ended) and error.outcome == Outcome.CONTEXT_OVERFLOW:
                    result = error
                else:
                    self._end(error)
                return _NEVER_SENT

        try:
            # Not orjson, which refuses the half surrogates that JavaScript leaves where it cuts a text.
            body = json.loads(content)
            demands = Demands.of(body)
            answer = await dialect.answer(body, ask)
        except Exception as error:  # The body can hold anything.
            return _refusal(400, f"The gateway cannot read this request: {error!r}")
        if isinstance(result, Ended):
            return _error(400, dialect.too_long, result)
        return _Answer(200, answer, result) if result else _over()

    async def _mcp(self, request: web.Request) -> web.Response:
        return await answer_mcp(request, self._work.schemas, self.carry_out)

    async def _unknown(self, request: web.Request) -> web.Response:
        served = "/v1/chat/completions, /v1/responses and /v1/messages"
        refusal = _refusal(404, f"The gateway does not serve {request.path[:100]}, only {served}.")
        if request.path.endswith(_MODEL_ROUTES):
            self.latest = refusal.result
        return _response(refusal)


async def _count_tokens(request: web.Request) -> web.Response:
    """Without this, Claude Code measures a long file by sending it to the model."""
    from harness_core.corpus.tokens import count_tokens

    text = (await request.read()).decode(errors="replace")
    return web.json_response({"input_tokens": await asyncio.to_thread(count_tokens, text)})


async def _models(_: web.Request) -> web.Response:
    model = {"id": MODEL, "object": "model", "created": 0, "owned_by": "harnessgrid"}
    return web.json_response({"object": "list", "data": [model]})


def _response(answer: _Answer) -> web.Response:
    kind = "application/json" if answer.content.startswith(b"{") else "text/event-stream"
    return web.Response(status=answer.status, body=answer.content, content_type=kind)


def _over() -> _Answer:
    """Refuses a request after the work has ended, with a status that the providers' SDKs do not retry."""
    return _error(402, {"message": _OVER})


def _refusal(status: int, message: str) -> _Answer:
    return _error(status, {"message": message}, Ended(Outcome.CRASHED, message))


def _error(status: int, fields: Json, failure: Ended | None = None) -> _Answer:
    body = {"type": "error", "error": {"type": "invalid_request_error", **fields}}
    return _Answer(status, json.dumps(body).encode(), failure)
