"""The gateway's HTTP server: one Unix socket and one token for one program's work."""

import asyncio
import hmac
import json
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, Protocol

from aiohttp import web

from harness_core.corpus.tokens import count_tokens
from harness_core.harnesses.gateway.bridges import MESSAGES, RESPONSES, Dialect, Json
from harness_core.harnesses.gateway.conversation import ProgramHistory, tool_schemas
from harness_core.messages import Message, Reply, ToolCall, ToolSchema, Usage
from harness_core.outcomes import Ended, Outcome
from harness_core.tools import Finish, Shown
from harness_core.tools.mcp.server import answer_mcp

LARGEST_REQUEST_BYTES = 256 << 20
_OVER = "The work is over."

Handler = Callable[[web.Request], Awaitable[web.Response]]


class Work(Protocol):
    """What a gateway serves. Whatever these raise ends the work."""

    tools: Sequence[ToolSchema]
    sees_images: bool

    async def ask(self, history: list[Message], tools: list[ToolSchema]) -> tuple[Reply, Sequence[ToolCall]]:
        """The model's reply, and those of its calls that the program may carry out."""

    async def carry_out(self, call: ToolCall) -> Shown | Finish[Any]: ...


class Gateway:
    def __init__(self, work: Work) -> None:
        self.token = secrets.token_hex(16)
        # Set by the first `Finish` or exception. From then on every request is refused.
        self.ending: asyncio.Future[Finish[Any] | Exception] = asyncio.get_running_loop().create_future()
        # How the latest model call went. An overflow is no ending yet: the program may compact and go on.
        self.latest: Reply | Ended | None = None
        self._work = work
        self._conversation = ProgramHistory({tool.name for tool in work.tools}, work.sees_images)
        # One request at a time, so that none can pass a budget that another is about to spend.
        self._turn = asyncio.Lock()

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[int]:
        app = web.Application(client_max_size=LARGEST_REQUEST_BYTES)
        handlers: dict[str, Handler] = {
            "/v1/responses": partial(self._model, RESPONSES),
            "/v1/messages": partial(self._model, MESSAGES),
            "/v1/messages/count_tokens": self._count_tokens,
            "/mcp": self._mcp,
        }
        for path, handler in handlers.items():
            app.router.add_post(path, partial(self._handle, handler))
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01, handler_cancellation=True)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            yield runner.addresses[0][1]
        finally:
            await runner.cleanup()

    async def _handle(self, handler: Handler, request: web.Request) -> web.Response:
        key = request.headers.get("x-api-key") or request.headers.get("authorization", "")
        if not (key.isascii() and hmac.compare_digest(key.removeprefix("Bearer "), self.token)):
            return _error(401, {"message": "This is not the token of this episode."})
        async with self._turn:
            if self.ending.done():
                return _over()
            try:
                return await handler(request)
            except Exception as error:  # The body can hold anything.
                return _error(400, {"message": f"The gateway cannot read this request: {error!r}"})

    async def _model(self, dialect: Dialect, request: web.Request) -> web.Response:
        # Not orjson, which refuses the half surrogates that JavaScript leaves where it cuts a text.
        events = await dialect.answer(await request.json(), self._answer)
        if self.ending.done():
            return _over()
        if isinstance(self.latest, Ended):
            return _error(400, dialect.too_long)
        return web.Response(body=events, content_type="text/event-stream")

    async def _answer(self, chat: list[Json], tools: list[Json]) -> Reply:
        history, schemas = self._conversation.history(chat), tool_schemas(tools)
        try:
            self.latest, calls = await self._work.ask(history, schemas)
        except Exception as error:  # Kept from LiteLLM, which would turn it into one of its own.
            if isinstance(error, Ended) and error.outcome == Outcome.CONTEXT_OVERFLOW:
                self.latest = error
            else:
                self.ending.set_result(error)
            return Reply(Message("assistant", "never sent"), Usage(1, 0, 1))
        return Reply(self._conversation.show(history, self.latest.message, calls), self.latest.usage)

    async def _count_tokens(self, request: web.Request) -> web.Response:
        """Without this, Claude Code measures a long file by sending it to the model."""
        tokens = await asyncio.to_thread(count_tokens, json.dumps(await request.json(), ensure_ascii=False))
        return web.json_response({"input_tokens": tokens})

    async def _mcp(self, request: web.Request) -> web.Response:
        return await answer_mcp(request, self._work.tools, self._carry_out)

    async def _carry_out(self, call: ToolCall) -> Shown:
        try:
            result = await self._work.carry_out(call)
        except Exception as error:
            self.ending.set_result(error)
        else:
            if isinstance(result, Shown):
                return result
            self.ending.set_result(result)
        return Shown(_OVER, ())


def _over() -> web.Response:
    """On this status both programs exit, with no retry."""
    return _error(402, {"message": _OVER})


def _error(status: int, fields: Json) -> web.Response:
    return web.json_response(
        {"type": "error", "error": {"type": "invalid_request_error", **fields}}, status=status
    )
