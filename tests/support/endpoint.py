"""A scripted OpenAI-compatible endpoint on loopback, served from a thread."""

import asyncio
import inspect
import itertools
import json
import threading
from dataclasses import dataclass, field

from aiohttp import web

_call_ids = itertools.count(1)


def call(name, /, **arguments):
    """A reply with one tool call."""
    return calls((name, arguments))


def calls(*pairs, **fields):
    """A reply with a call for each (name, arguments). Arguments given as text are sent as they are."""
    tool_calls = [
        {
            "id": f"call_{next(_call_ids)}",
            "type": "function",
            "function": {"name": name, "arguments": given if isinstance(given, str) else json.dumps(given)},
        }
        for name, given in pairs
    ]
    return {"role": "assistant", "content": None, "tool_calls": tool_calls, **fields}


def say(text, **fields):
    return {"role": "assistant", "content": text, **fields}


@dataclass
class Error:
    status: int
    message: str = "scripted error"
    headers: dict = field(default_factory=dict)


def tool_results(body):
    return [message["content"] for message in body["messages"] if message["role"] == "tool"]


def tool_names(body):
    return [tool["function"]["name"] for tool in body.get("tools", [])]


def event_stream(*events, done=True):
    """A response of server-sent events."""
    lines = [f"data: {json.dumps(event)}\n\n" for event in events] + ["data: [DONE]\n\n"] * done
    return web.Response(text="".join(lines), content_type="text/event-stream")


def chunk(finish_reason=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]] if isinstance(text, str) else [text]


def chunks(message, finish_reason):
    """A message as OpenAI streams it, with each text in two pieces."""
    fields = {name: value for name, value in message.items() if name not in ("role", "tool_calls")}
    yield chunk(role="assistant")
    yield from (chunk(**{name: piece}) for name, value in fields.items() for piece in halves(value))
    for index, each in enumerate(message.get("tool_calls") or ()):
        function = each["function"]
        yield chunk(tool_calls=[{**each, "index": index, "function": {**function, "arguments": ""}}])
        for piece in halves(function["arguments"]):
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}])
    yield chunk(finish_reason)


class Endpoint:
    """`script` is a list of replies to give in order, or a function (async or not) of the request's body.

    A reply is a message, an `Error` or an aiohttp response. A message may hold `usage`, `finish_reason`
    and `model`. It is streamed if the request asks for that, unless `streams` is false.
    """

    def __init__(self, script=(), streams=True):
        self.script = script
        self.streams = streams
        self.requests = []
        self.headers = []
        self.input_tokens = self.output_tokens = self.replies = 0
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    @property
    def overrides(self):
        """What points a run at this endpoint."""
        return [
            "backbone=openai_compatible",
            "backbone.model=scripted",
            f"backbone.base_url={self.url}",
            "backbone.context_window=128000",
        ]

    async def _start(self):
        app = web.Application(client_max_size=1 << 28)
        app.router.add_post("/v1/{path:.*}", self._complete)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=2048).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"

    async def _complete(self, request):
        raw = await request.read()
        body = json.loads(raw)
        self.requests.append(body)
        self.headers.append(dict(request.headers))
        if callable(self.script):
            reply = self.script(body)
            reply = await reply if inspect.isawaitable(reply) else reply
        elif len(self.requests) <= len(self.script):
            reply = self.script[len(self.requests) - 1]
        else:
            reply = Error(400, "the script has run out")
        if isinstance(reply, web.StreamResponse):
            return reply
        if isinstance(reply, Error):
            error = {"error": {"message": reply.message, "type": "error"}}
            return web.json_response(error, status=reply.status, headers=reply.headers)
        message = dict(reply)
        usage = message.pop("usage", {"prompt_tokens": len(raw) // 4, "completion_tokens": 20})
        finish_reason = message.pop("finish_reason", "tool_calls" if message.get("tool_calls") else "stop")
        self.replies += 1
        self.input_tokens += (usage or {}).get("prompt_tokens", 0)
        self.output_tokens += (usage or {}).get("completion_tokens", 0)
        head = {"id": "scripted", "created": 0, "model": message.pop("model", body.get("model"))}
        if self.streams and body.get("stream"):
            events = list(chunks(message, finish_reason))
            if usage and body.get("stream_options", {}).get("include_usage"):
                events.append({"choices": [], "usage": usage})
            return event_stream(*({**head, "object": "chat.completion.chunk", **event} for event in events))
        choice = {"index": 0, "message": message, "finish_reason": finish_reason}
        return web.json_response({**head, "object": "chat.completion", "choices": [choice], "usage": usage})
