"""A scripted chat completions endpoint on loopback. It prints its port, and `GET /tally` tells what it saw.

A conversation searches until its last turn, and then submits. LongHorizon's manager orders one round, and its
auditor accepts the result. The model's work costs nothing here, so what is measured is the runner.
"""

import argparse
import asyncio
import random
import socket
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import orjson
from aiohttp import web

from perf.speed.corpus import query

ANSWER = "1729"
Json = dict[str, Any]


@dataclass
class Tally:
    answered: int = 0
    streamed: int = 0
    refused: int = 0
    request_bytes: int = 0
    most_in_flight: int = 0
    # The sum of the time that the script gave each reply.
    scripted_seconds: float = 0
    # From the first request to the last reply.
    span_seconds: float = 0


class Script:
    def __init__(self, turns: int, read_from: Path | None) -> None:
        self._turns = turns
        self._documents = sorted(path.name for path in read_from.iterdir()) if read_from else []
        self._chance = random.Random(0)

    def reply(self, request: Json) -> Json:
        # An agent CLI puts the name of our MCP server before each tool's own.
        offered = [tool["function"]["name"] for tool in request.get("tools") or ()]
        names = {name.rpartition("__")[2]: name for name in offered}
        turn = 1 + sum(message["role"] == "assistant" for message in request["messages"])
        name, arguments = self._call(names, turn, request)
        if name not in names or turn > self._turns:
            return {"content": ANSWER}
        function = {"name": names[name], "arguments": orjson.dumps(arguments).decode()}
        return {
            "tool_calls": [{"index": 0, "id": f"turn{turn:05}", "type": "function", "function": function}]
        }

    def _call(self, names: dict[str, str], turn: int, request: Json) -> tuple[str, Json]:
        if "decide" in names:
            if "The answer was checked" in str(request["messages"]):
                completed = {"record": "R1", "status": "completed", "audit": 1}
                return "decide", {"update": [completed], "decision": "done"}
            contract = {"goal": "Find the figure", "criteria": ["It is in the documents"]}
            requirement = {"kind": "requirement", "text": "The figure is found"}
            return "decide", {"add": [requirement], "decision": "execute", "contract": contract}
        if turn < self._turns and self._documents:
            document, line = self._chance.choice(self._documents), self._chance.randint(1, 3000)
            return "read", {"document": document, "start_line": line, "end_line": line + 2000}
        if turn < self._turns:
            return "search", {"query": query(self._chance)}
        if "report" in names:
            verdict = {"verified": ["R1"], "contract_met": True, "task_complete": True, "answer": ANSWER}
            return "report", {"findings": "The answer was checked.", **verdict}
        return "submit", {"answer": ANSWER}


class Endpoint:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        self._script = Script(options.turns, options.read_from)
        self._chance = random.Random(0)
        self._tally = Tally()
        self._in_flight = 0
        self._first_request_at = 0.0

    async def tally(self, _: web.Request) -> web.Response:
        return web.json_response(asdict(self._tally))

    async def complete(self, request: web.Request) -> web.StreamResponse:
        body, tally = await request.read(), self._tally
        self._first_request_at = self._first_request_at or time.monotonic()
        if self._in_flight == self._options.capacity:
            tally.refused += 1
            error = {"message": "Too many requests", "code": "rate_limit_exceeded"}
            return web.json_response({"error": error}, status=429, headers={"Retry-After": "1"})
        self._in_flight += 1
        tally.most_in_flight = max(tally.most_in_flight, self._in_flight)
        try:
            response = await self._answer(request, body)
        finally:
            self._in_flight -= 1
        tally.answered += 1
        tally.request_bytes += len(body)
        tally.span_seconds = time.monotonic() - self._first_request_at
        return response

    async def _answer(self, request: web.Request, body: bytes) -> web.StreamResponse:
        options, asked = self._options, orjson.loads(body)
        latency = options.latency * self._chance.lognormvariate(0, options.sigma)
        self._tally.scripted_seconds += latency + options.tokens * options.token_seconds
        await asyncio.sleep(latency)
        message = {"role": "assistant", "content": None, **self._script.reply(asked)}
        ending = "tool_calls" if "tool_calls" in message else "stop"
        read, written = len(body) // 4, options.tokens + 16
        usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
        if not asked.get("stream"):
            await asyncio.sleep(options.tokens * options.token_seconds)
            choice = {"index": 0, "message": message, "finish_reason": ending}
            whole = _envelope("chat.completion", [choice]) | {"usage": usage}
            return web.Response(body=orjson.dumps(whole), content_type="application/json")

        self._tally.streamed += 1
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        token, unsent = _delta({"reasoning_content": " so"}), options.tokens
        started = time.monotonic()
        while unsent and options.token_seconds:
            unsent -= 1
            # Each token has its own time, so that one late token does not delay the rest.
            await asyncio.sleep(
                started + (options.tokens - unsent) * options.token_seconds - time.monotonic()
            )
            await response.write(token)
        events = [token * unsent, _delta(message), _delta({}, ending)]
        if asked.get("stream_options", {}).get("include_usage"):
            events.append(_event([], usage=usage))
        await response.write_eof(b"".join([*events, b"data: [DONE]\n\n"]))
        return response


def _envelope(kind: str, choices: list[Json]) -> Json:
    return {"id": "scripted", "object": kind, "created": 0, "model": "scripted", "choices": choices}


def _event(choices: list[Json], **fields: Json) -> bytes:
    return b"data: %s\n\n" % orjson.dumps(_envelope("chat.completion.chunk", choices) | fields)


def _delta(delta: Json, ending: str | None = None) -> bytes:
    return _event([{"index": 0, "delta": delta, "finish_reason": ending}])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, required=True, help="calls in a conversation")
    parser.add_argument("--read-from", type=Path, help="read this folder's documents instead of searching")
    parser.add_argument("--latency", type=float, default=0, help="median seconds before a reply starts")
    parser.add_argument("--sigma", type=float, default=0, help="the spread of that latency's logarithm")
    parser.add_argument("--tokens", type=int, default=0, help="reasoning tokens in a stream, one an event")
    parser.add_argument("--token-seconds", type=float, default=0, help="the time between two of them")
    parser.add_argument("--capacity", type=int, help="calls in flight, beyond which it answers 429")
    endpoint = Endpoint(parser.parse_args())
    app = web.Application(client_max_size=2**28)
    app.add_routes([web.post("/v1/chat/completions", endpoint.complete), web.get("/tally", endpoint.tally)])
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    web.run_app(app, sock=listener, backlog=2048, access_log=None, print=None)


if __name__ == "__main__":
    main()
