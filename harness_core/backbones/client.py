"""The one place where a model is called, retried and charged for."""

import asyncio
import math
import random
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import orjson

from harness_core.backbones.backbone import Backbone, Connection
from harness_core.backbones.failures import Failure, blame_the_setting, classify
from harness_core.backbones.gate import CallReport, Gate, Permit, Reserve, Result
from harness_core.backbones.library import complete
from harness_core.backbones.wire import from_wire, to_wire
from harness_core.messages import Message, Reply, ToolSchema, Usage
from harness_core.outcomes import Ended, Outcome
from harness_core.trace.events import Event, Kind
from harness_core.trace.journal import Journal

_FIRST_BACKOFF_SECONDS = 0.5
_LONGEST_BACKOFF_SECONDS = 30.0
_BYTES_PER_TOKEN = 3
_TYPICAL_REPLY_TOKENS = 1000
# More than a server can have made by the time that it ended an exchange: at once, and for each second.
_TOKENS_AT_ONCE, _TOKENS_PER_SECOND = 8192, 2000
_ENDINGS = {Result.OVERFLOW: Outcome.CONTEXT_OVERFLOW, Result.FILTERED: Outcome.NO_ANSWER}


@dataclass(frozen=True)
class Request:
    backbone: Backbone
    role: str
    key: str
    messages: Sequence[Message]
    tools: Sequence[ToolSchema]
    # A bound that the input cannot pass, for reserving money.
    most_input_tokens: int
    # How the request is described in the trace.
    details: dict[str, Any]

    @property
    def likely_input_tokens(self) -> int:
        size = sum(message.size_in_bytes for message in self.messages)
        size += len(orjson.dumps([tool.function for tool in self.tools]))
        return min(size // _BYTES_PER_TOKEN, self.most_input_tokens)

    def highest_cost(self, most_output_tokens: float = math.inf) -> float:
        """Nothing where the price is unknown."""
        output_tokens = int(min(self.backbone.most_output_tokens, most_output_tokens))
        return self.backbone.rates.highest_cost(self.most_input_tokens, output_tokens) or 0.0

    def unanswered(self, kind: Kind, highest_cost: float) -> Event:
        """Tables take its likely cost, and the cap its highest."""
        output_tokens = min(self.backbone.longest_reply or _TYPICAL_REPLY_TOKENS, _TYPICAL_REPLY_TOKENS)
        cost = self.backbone.rates.cost(Usage(self.likely_input_tokens, output_tokens=output_tokens))
        return Event(kind, self.role, data={"highest_cost_usd": highest_cost}, cost_usd=cost)


class ModelClient:
    """Makes one episode's calls. Each request is journalled before it is sent and as soon as it returns."""

    def __init__(self, gate: Gate, connections: Mapping[str, Connection], journal: Journal) -> None:
        self._gate = gate
        self._connections = connections
        self._journal = journal

    async def call(self, request: Request) -> Event:
        """The reply event. Raises `Ended` if the provider cannot be brought to answer."""
        backbone = request.backbone
        highest_cost = request.highest_cost()
        reserve = Reserve(backbone.endpoint, highest_cost, request.most_input_tokens)
        failures = 0
        replies_before = None
        while True:
            permit = await self._gate.admit(reserve)
            event, failure = await self._send(request, permit, highest_cost)
            if failure is None or failure.result in _ENDINGS:
                return event
            failures += _counts_as_a_try(failure.result, permit, replies_before)
            replies_before = permit.replies
            if failure.result in (Result.REJECTED, Result.HOPELESS) or failures >= backbone.tries:
                raise Ended(Outcome.PROVIDER_ERROR, failure.reason)
            if failure.retry_after is not None:
                await asyncio.sleep(min(failure.retry_after, max(backbone.outage_seconds, 1)))
            elif not permit.is_probe:  # The gate spaces probes out.
                backoff = min(_FIRST_BACKOFF_SECONDS * 2 ** max(failures - 1, 0), _LONGEST_BACKOFF_SECONDS)
                await asyncio.sleep(backoff * random.uniform(0.75, 1.25))

    async def _send(
        self, request: Request, permit: Permit, highest_cost: float
    ) -> tuple[Event, Failure | None]:
        call = self._journal.next_call()
        report = CallReport(permit.ticket, Result.STOPPED)
        try:
            event = request.unanswered(Kind.REQUEST, highest_cost)
            event.call = call
            self._journal.append(event)
            report = CallReport(permit.ticket, Result.STOPPED, highest_cost)
            started = time.monotonic()
            event, failure = await self._complete(request, permit)
            event.call, event.seconds = call, time.monotonic() - started
            self._journal.append(event)
            report = CallReport(
                permit.ticket,
                failure.result if failure else Result.REPLIED,
                event.charged_usd,
                event.input_tokens + event.output_tokens,
                failure.reason if failure else "",
                failure.retry_after if failure else None,
            )
            return event, failure
        finally:
            self._gate.report(report)

    async def _complete(self, request: Request, permit: Permit) -> tuple[Event, Failure | None]:
        backbone = request.backbone
        started = time.monotonic()
        try:
            async with asyncio.timeout(backbone.call_seconds):
                response = await complete(self._arguments(request))
        except TimeoutError:
            started = -math.inf  # The server may go on to the end.
            failure = Failure(
                Result.LOST, f"no reply within {backbone.call_seconds:g} seconds (call_seconds)"
            )
        except Exception as error:
            key = self._connections[backbone.endpoint].get("api_key")
            failure = blame_the_setting(classify(error, key, has_answered=permit.replies > 0), backbone)
        else:
            try:
                return _reply_event(request, response)
            except Exception as error:  # A reply of status 200 can hold anything.
                failure = Failure(Result.LOST, f"the reply cannot be used: {error}")
        if failure.result in _ENDINGS:
            data = request.details | {"ending": _ENDINGS[failure.result]}
            return Event(Kind.REPLY, request.role, backbone.name, request.key, failure.reason, data), failure
        event = Event(Kind.FAILURE, request.role)
        if failure.result == Result.LOST:
            most_output = _TOKENS_AT_ONCE + _TOKENS_PER_SECOND * (time.monotonic() - started)
            event = request.unanswered(Kind.FAILURE, request.highest_cost(most_output))
        return replace(event, name=failure.result, text=failure.reason), failure

    def _arguments(self, request: Request) -> dict[str, Any]:
        backbone = request.backbone
        arguments = {
            "model": backbone.litellm_model,
            "messages": to_wire(request.messages, backbone.needs_cache_markers),
            # Neither LiteLLM nor the SDK under it may retry, or give up before the deadline.
            "max_retries": 0,
            "timeout": backbone.call_seconds + 5,
            **backbone.sampling(),
            **self._connections[backbone.endpoint],
        }
        if request.tools:
            arguments["tools"] = [{"type": "function", "function": tool.function} for tool in request.tools]
        return arguments


def _counts_as_a_try(result: Result, permit: Permit, replies_before: int | None) -> bool:
    """Waiting out an outage, or a rate limit under which other calls succeed, is not a call's own failure."""
    if result == Result.RATE_LIMITED and replies_before not in (None, permit.replies):
        return False
    return not permit.is_probe


def _reply_event(request: Request, response: Any) -> tuple[Event, Failure | None]:
    reply = from_wire(response, request.key)
    message = reply.message
    data = message.details | request.details | {"message": message.id, "cut_off": reply.cut_off}
    if not reply.usage.input_tokens:
        reply = replace(reply, usage=_estimated_usage(request, reply))
        data["estimated"] = True
    event = Event(
        Kind.REPLY,
        request.role,
        request.backbone.name,
        request.key,
        message.text,
        data,
        input_tokens=reply.usage.input_tokens,
        cached_tokens=reply.usage.cached_tokens,
        output_tokens=reply.usage.output_tokens,
        cost_usd=request.backbone.rates.cost(reply.usage),
    )
    if response.choices[0].finish_reason != "content_filter":
        return event, None
    event.text = "the provider's content filter stopped the reply"
    event.data["ending"] = Outcome.NO_ANSWER
    return event, Failure(Result.FILTERED, event.text)


def _estimated_usage(request: Request, reply: Reply) -> Usage:
    output_tokens = reply.usage.output_tokens or reply.message.size_in_bytes // _BYTES_PER_TOKEN
    return Usage(
        request.likely_input_tokens,
        output_tokens=min(output_tokens, request.backbone.longest_reply or output_tokens),
    )
