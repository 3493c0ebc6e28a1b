"""The one place where a model is called, retried and charged for."""

import asyncio
import math
import random
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import orjson

from harness_core.backbones.backbone import Backbone, Connection
from harness_core.backbones.failures import Failure, ProviderError, blame_the_setting, classify
from harness_core.backbones.gate import CallReport, Gate, Permit, Reserve, Result
from harness_core.backbones.replies import Reading, malformed_reply, read_completion
from harness_core.messages import Message, ToolSchema, Usage
from harness_core.outcomes import Ended, Outcome
from harness_core.trace.events import Event, Kind
from harness_core.trace.journal import Journal

_FIRST_BACKOFF_SECONDS = 0.5
_LONGEST_BACKOFF_SECONDS = 30.0
_BYTES_PER_TOKEN = 3
_TYPICAL_REPLY_TOKENS = 1000
# More than a server can have made by the time that it ended an exchange: at once, and for each second.
_TOKENS_AT_ONCE, _TOKENS_PER_SECOND = 8192, 2000
# A server's error that took this long came after the model had started, and may be billed.
_SECONDS_TO_REFUSE = 60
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

    @cached_property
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
        connection = self._connections[backbone.endpoint]
        started = time.monotonic()
        try:
            async with asyncio.timeout(backbone.call_seconds):
                completion = await backbone.complete(request.messages, request.tools, connection)
        except TimeoutError:
            reason = f"no reply within {backbone.call_seconds:g} seconds (call_seconds)"
            failure = Failure(Result.LOST, reason, may_go_on=True)
        except ProviderError as error:
            error.has_begun |= (error.status or 0) >= 500 and time.monotonic() - started > _SECONDS_TO_REFUSE
            failure = classify(error, connection.get("api_key"), has_answered=permit.replies > 0)
            failure = blame_the_setting(failure, backbone)
        else:
            try:
                reading = read_completion(completion, request.messages, request.tools, request.key)
                return _reply_event(request, reading)
            except Exception as error:  # A reply of status 200 can hold anything.
                failure = Failure(Result.LOST, f"the reply cannot be used: {error}")
        if failure.result == Result.MALFORMED:
            return _reply_event(request, Reading(malformed_reply(failure.reason, request.messages), Usage()))
        if failure.result in _ENDINGS:
            data = request.details | {"ending": _ENDINGS[failure.result]}
            return Event(Kind.REPLY, request.role, backbone.name, request.key, failure.reason, data), failure
        event = Event(Kind.FAILURE, request.role)
        if failure.result == Result.LOST:
            most_output = _TOKENS_AT_ONCE + _TOKENS_PER_SECOND * (time.monotonic() - started)
            event = request.unanswered(
                Kind.FAILURE, request.highest_cost(math.inf if failure.may_go_on else most_output)
            )
        return replace(event, name=failure.result, text=failure.reason), failure


def _counts_as_a_try(result: Result, permit: Permit, replies_before: int | None) -> bool:
    """Waiting out an outage, or a rate limit under which other calls succeed, is not a call's own failure."""
    if result == Result.RATE_LIMITED and replies_before not in (None, permit.replies):
        return False
    return not permit.is_probe


def _reply_event(request: Request, reading: Reading) -> tuple[Event, Failure | None]:
    message, usage = reading.message, reading.usage
    data = message.details | request.details | {"message": message.id, "cut_off": reading.cut_off}
    data |= {name: value for name, value in (("model", reading.model), ("repairs", reading.repairs)) if value}
    has_output = message.text or message.tool_calls or message.reasoning or message.provider_fields
    if not usage.input_tokens or (not usage.output_tokens and (has_output or reading.cut_off)):
        data |= {"estimated": True, "highest_cost_usd": _highest_cost(request, reading)}
        usage = _estimated_usage(request, reading)
    event = Event(
        Kind.REPLY,
        request.role,
        request.backbone.name,
        request.key,
        message.text,
        data,
        input_tokens=usage.input_tokens,
        cached_tokens=usage.cached_tokens,
        output_tokens=usage.output_tokens,
        cost_usd=request.backbone.rates.cost(usage),
    )
    if not reading.is_filtered:
        return event, None
    event.text = "the provider's content filter stopped the reply"
    event.data["ending"] = Outcome.NO_ANSWER
    return event, Failure(Result.FILTERED, event.text)


def _estimated_usage(request: Request, reading: Reading) -> Usage:
    """What tables show for the counts that the server left out."""
    seen_tokens = reading.message.size_in_bytes // _BYTES_PER_TOKEN
    return replace(
        reading.usage,
        input_tokens=reading.usage.input_tokens or request.likely_input_tokens,
        output_tokens=reading.usage.output_tokens
        or min(seen_tokens, request.backbone.longest_reply or seen_tokens),
    )


def _highest_cost(request: Request, reading: Reading) -> float:
    """What the cap counts for them. A model that may reason unseen may have used all of its limit."""
    backbone, usage = request.backbone, reading.usage
    output_tokens = backbone.most_output_tokens
    if (
        backbone.facts
        and not backbone.facts.get("supports_reasoning")
        and not reading.message.provider_fields
    ):
        output_tokens = min(output_tokens, reading.message.size_in_bytes)
    input_tokens = usage.input_tokens or request.most_input_tokens
    return backbone.rates.highest_cost(input_tokens, usage.output_tokens or output_tokens) or 0.0
