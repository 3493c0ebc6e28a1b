"""The gateway for an agent library that runs inside a harness: `episode.gateway()`."""

import asyncio
import inspect
import socket
import threading
import weakref
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

import orjson

from harness_core.episode import Episode
from harness_core.harnesses.gateway.address import Address
from harness_core.harnesses.react import world_tools_of
from harness_core.messages import ToolCall
from harness_core.outcomes import Ended, Outcome
from harness_core.tools import Finish, Shown, Tool

# A blocking library holds a thread for a whole episode. With asyncio's small default pool, no thread would be
# left for the tools that it waits for.
_MOST_THREADS = 4096
BLOCKED_SECONDS = 60.0
_ADVICE = orjson.dumps(
    {"error": {"message": "This call blocks the event loop that serves it. Make it with asyncio.to_thread."}}
)
_BLOCKED = b"HTTP/1.1 400 Bad Request\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%b" % (
    len(_ADVICE),
    _ADVICE,
)
_loops_with_threads: weakref.WeakSet[asyncio.AbstractEventLoop] = weakref.WeakSet()


@dataclass(frozen=True)
class LocalGateway(Address):
    """The episode's backbone and tools for an agent library, as `episode.gateway()` yields them.

    Give the library's OpenAI client `base_url` (or Anthropic's client `url`), `token` as its API key, and
    `model` as the model's name. The tools are served over MCP at `mcp_url`, and are also in `functions`.
    """

    # The tools by name, as plain Python functions with type hints and docstrings.
    functions: dict[str, Callable[..., str]]


@asynccontextmanager
async def local_gateway(episode: Episode, tools: Sequence[Tool[Any]] | None) -> AsyncIterator[LocalGateway]:
    from harness_core.harnesses.gateway.server import Gateway  # It loads aiohttp.
    from harness_core.harnesses.gateway.work import MeteredWork

    loop = asyncio.get_running_loop()
    if loop not in _loops_with_threads:
        loop.set_default_executor(ThreadPoolExecutor(_MOST_THREADS))
        _loops_with_threads.add(loop)
    tools = world_tools_of(episode) if tools is None else tools
    gateway = Gateway(MeteredWork(episode, tools))
    loop_thread = threading.current_thread()

    def call(name: str, arguments: dict[str, Any]) -> Shown:
        if threading.current_thread() is loop_thread:
            raise RuntimeError(f"{name} blocks, so call it in a thread: await asyncio.to_thread(...)")
        work = gateway.carry_out(ToolCall("local", name, orjson.dumps(arguments).decode()))
        return asyncio.run_coroutine_threadsafe(work, loop).result()

    async with gateway.listening() as listener:
        address, failure, is_over = gateway.address(listener.getsockname()[1]), None, threading.Event()
        threading.Thread(target=_refuse_while_blocked, args=(loop, listener, is_over), daemon=True).start()
        try:
            yield LocalGateway(
                address.url, address.token, {each.name: _function(each, call) for each in tools}
            )
        except Exception as error:
            failure = error
        finally:
            is_over.set()
        await gateway.let_calls_return()
        # A library wraps or swallows the error that it gets, so the true cause is raised in its place.
        ending = gateway.ending.result() if gateway.ending.done() else gateway.latest
        if isinstance(ending, Finish):
            raise Ended(
                Outcome.CRASHED, "a tool of episode.gateway() cannot finish: return the agent's answer"
            )
        if isinstance(ending, BaseException):
            raise ending from failure
        if failure and ending and ending.mistake:
            raise Ended(Outcome.NO_ANSWER, f"{ending.mistake}, and the agent gave up") from failure
        if failure:
            raise failure


def _refuse_while_blocked(
    loop: asyncio.AbstractEventLoop, listener: socket.socket, is_over: threading.Event
) -> None:
    """Answers with an error while the event loop is stuck. Runs in a thread of its own.

    A blocking client that is called on the loop waits for a gateway on that same loop, and would hang for
    ever.
    """
    while not is_over.wait(1):
        has_run = threading.Event()
        with suppress(RuntimeError):  # The loop has just been closed.
            loop.call_soon_threadsafe(has_run.set)
        patience = BLOCKED_SECONDS
        while not has_run.wait(patience) and not is_over.is_set():
            patience = 0.1
            with suppress(OSError), listener.accept()[0] as client:
                client.sendall(_BLOCKED)
                client.shutdown(socket.SHUT_WR)
                client.settimeout(5)
                while client.recv(65536):  # Closing on an unread request would lose the reply.
                    pass


def _function(tool: Tool[Any], call: Callable[[str, dict[str, Any]], Shown]) -> Callable[..., str]:
    """Agent libraries make a tool's schema from a function's signature and its Google-style docstring."""
    fields = tool.arguments.model_fields
    parameters = [
        inspect.Parameter(
            name,
            inspect.Parameter.POSITIONAL_OR_KEYWORD,
            annotation=field.annotation,
            default=inspect.Parameter.empty
            if field.is_required()
            else field.get_default(call_default_factory=True),
        )
        for name, field in sorted(fields.items(), key=lambda item: not item[1].is_required())
    ]
    signature = inspect.Signature(parameters, return_annotation=str)

    def function(*positional: Any, **named: Any) -> str:
        return call(tool.name, dict(zip(signature.parameters, positional, strict=False)) | named).text

    described = "".join(f"\n    {name}: {field.description or name}" for name, field in fields.items())
    function.__name__ = function.__qualname__ = tool.name
    function.__doc__ = f"{tool.schema.description}\n\nArgs:{described}"
    function.__annotations__ = {each.name: each.annotation for each in parameters} | {"return": str}
    function.__signature__ = signature  # type: ignore[attr-defined]
    return function
