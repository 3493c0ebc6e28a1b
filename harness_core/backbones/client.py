"""The one place where a model is called, retried and charged for."""

import asyncio
import math
import random
import re
import time
from collections.abc import Mapping
from dataclasses import replace

from harness_core.backbones.backbone import Connection
from harness_core.backbones.failures import Failure, ProviderError, classify
from harness_core.backbones.gate import (
    LEAST_REPLY_TOKENS,
    UNTIMED_TOKENS_PER_SECOND,
    CallReport,
    Gate,
    Permit,
    Reserve,
    Result,
)
from harness_core.backbones.overflow import read_overflow
from harness_core.backbones.reception import Reception, current_reception
from harness_core.backbones.replies import Reading, malformed_reply, read_completion
from harness_core.backbones.reply_limit import ReplyLimit
from harness_core.backbones.request import BYTES_PER_TOKEN, Request
from harness_core.backbones.setup_faults import Examiner
from harness_core.backbones.wire import MOST_BYTES_PER_TOKEN, Json
from harness_core.file_watch import unwatched
from harness_core.messages import Usage
from harness_core.outcomes import Ended, Outcome
from harness_core.trace.events import Event, Kind
from harness_core.trace.journal import Journal
from harness_core.trace.lost_calls import cut_short

_FIRST_BACKOFF_SECONDS = 0.5
_LONGEST_BACKOFF_SECONDS = 30.0
# When a server breaks a call off, the cap assumes this many output tokens, and more for each second it ran.
_TOKENS_AT_ONCE = 8192
# A server error that takes longer than this probably came after the model had started, and may be billed.
_SECONDS_TO_REFUSE = 60
_ENDINGS = {Result.OVERFLOW: Outcome.CONTEXT_OVERFLOW, Result.FILTERED: Outcome.NO_ANSWER}
_COST_DETAILS = {"estimated", "highest_cost_usd"}
_NEVER_RETRIED = (Result.REJECTED, Result.HOPELESS, Result.MISCONFIGURED)
_NAMES_A_DEMAND = re.compile(r"tool.choice|response.format|schema|grammar", re.IGNORECASE)


class ModelClient:
    """Makes one episode's calls. Each request is journalled before it is sent and as soon as it returns."""

    def __init__(self, gate: Gate, connections: Mapping[str, Connection], journal: Journal) -> None:
        self._gate = gate
        self._connections = connections
        self._journal = journal
        self._examiner = Examiner()
        self._unreported_usd = 0.0
        # Each tool choice or response format that an endpoint has refused. Later requests leave it out, and
        # only the prompt asks for it.
        self._refused_demands: list[tuple[str, Json]] = []

    async def call(self, request: Request) -> Event:
        """Calls the model, with retries, and returns the reply's event. Raises `Ended` if it gets none."""
        backbone = request.backbone
        limit = ReplyLimit(backbone)
        failures = 0
        replies_before = None
        while True:
            permit = await self._gate.admit(_reserve(request, limit))
            event, failure = await self._send(request, permit, limit)
            if failure is None or failure.result in _ENDINGS:
                return event
            if failure.result == Result.ADJUSTED:
                continue
            failures += _counts_as_a_try(failure.result, permit, replies_before)
            replies_before = permit.replies
            if failure.result in _NEVER_RETRIED or failures >= backbone.tries:
                raise Ended(Outcome.PROVIDER_ERROR, failure.reason, failure.remedy)
            if failure.retry_after is not None:
                await asyncio.sleep(min(failure.retry_after, max(backbone.outage_seconds, 1)))
            elif not permit.is_probe:  # The gate spaces probes out.
                backoff = min(_FIRST_BACKOFF_SECONDS * 2 ** max(failures - 1, 0), _LONGEST_BACKOFF_SECONDS)
                await asyncio.sleep(backoff * random.uniform(0.75, 1.25))

    def charge(self, event: Event) -> None:
        """Records money spent outside a model call. The cap counts it when the next call reports."""
        self._journal.append(event)
        self._unreported_usd += event.charged_usd

    async def _send(
        self, request: Request, permit: Permit, limit: ReplyLimit
    ) -> tuple[Event, Failure | None]:
        call = self._journal.next_call()
        report = CallReport(permit.ticket, Result.STOPPED)
        try:
            backbone = limit.applied(permit.reply_tokens)
            if self._refused_demands and (backbone.endpoint, backbone.demands) in self._refused_demands:
                backbone = backbone.demanding({})
            sent = request if backbone is request.backbone else replace(request, backbone=backbone)
            opening = _request_event(sent, permit)
            opening.call = call
            self._journal.append(opening)
            report = CallReport(permit.ticket, Result.STOPPED, opening.charged_usd)
            started = time.monotonic()
            current_reception.set(reception := Reception(permit.closing_tokens or math.inf))
            try:
                event, failure = await self._complete(request, sent, permit, limit)
            except asyncio.CancelledError:
                event = cut_short(opening, time.monotonic() - started)
                # The stream may have been faster than the pace that was assumed for it.
                seen_usd = sent.highest_cost(reception.received_bytes)
                event.data["highest_cost_usd"] = max(event.charged_usd, seen_usd)
                self._journal.append(event)
                report = CallReport(permit.ticket, Result.STOPPED, event.charged_usd)
                raise
            event.call, event.seconds = call, time.monotonic() - started
            self._journal.append(event)
            report = CallReport(
                permit.ticket,
                failure.result if failure else Result.REPLIED,
                event.charged_usd,
                event.input_tokens + event.output_tokens,
                failure.reason if failure else "",
                failure.retry_after if failure else None,
                event.output_tokens,
                event.seconds,
                "tool_calls" in event.data,
            )
            return event, failure
        finally:
            if self._unreported_usd:
                report = replace(report, cost_usd=report.cost_usd + self._unreported_usd)
                self._unreported_usd = 0.0
            self._gate.report(report)

    async def _complete(
        self, request: Request, sent: Request, permit: Permit, limit: ReplyLimit
    ) -> tuple[Event, Failure | None]:
        """Makes one try. `sent` is `request` with this try's limit on the reply."""
        backbone = sent.backbone
        connection = self._connections[backbone.endpoint]
        started, has_begun, ran_out_of_time = time.monotonic(), False, False
        try:
            async with asyncio.timeout(backbone.call_seconds):
                with unwatched():  # A call reads keys and certificates, which may be renewed.
                    completion = await backbone.complete(request.messages, request.tools, connection)
        except TimeoutError:
            reason = f"no reply within {backbone.call_seconds:g} seconds (call_seconds)"
            failure, ran_out_of_time = Failure(Result.LOST, reason, may_go_on=True), True
        except ProviderError as error:
            error.has_begun |= (error.status or 0) >= 500 and time.monotonic() - started > _SECONDS_TO_REFUSE
            failure = classify(error, connection.get("api_key"), has_answered=permit.replies > 0)
            failure, has_begun = self._examine_refusal(request, failure, limit), error.has_begun
            if _may_refuse_demands(failure) and backbone.demands:
                self._refused_demands.append((backbone.endpoint, backbone.demands))
                failure = Failure(Result.ADJUSTED, failure.reason)
        else:
            try:
                reading = read_completion(completion, request.messages, request.tools, request.key)
                event, filtered = _reply_event(sent, reading)
            except Exception as error:  # A reply of status 200 can hold anything.
                failure = Failure(Result.LOST, f"the reply cannot be used: {error}")
            else:
                return (event, filtered) if filtered else self._examine_reply(request, reading, event, limit)
        if failure.result == Result.MALFORMED:
            return _reply_event(sent, Reading(malformed_reply(failure.reason, request.messages), Usage()))
        if failure.result in _ENDINGS:
            event = Event(Kind.REPLY, request.role, backbone.name, request.key)
            return _as_ending(event, request, failure, limit), failure
        event, received_bytes = Event(Kind.FAILURE, request.role), current_reception.get().received_bytes
        if failure.result == Result.ADJUSTED and has_begun:
            event = _overrun_event(sent, received_bytes)
        elif failure.result == Result.LOST or has_begun:
            by_time = _TOKENS_AT_ONCE + UNTIMED_TOKENS_PER_SECOND * (time.monotonic() - started)
            most_output = math.inf if failure.may_go_on else max(by_time, received_bytes)
            event = sent.unanswered(Kind.FAILURE, sent.highest_cost(most_output))
        if received_bytes and (ran_out_of_time or failure.result == Result.ADJUSTED):
            event.data["resampled"] = True
        return replace(event, name=failure.result, text=failure.reason), failure

    def _examine_refusal(self, request: Request, failure: Failure, limit: ReplyLimit) -> Failure:
        fewest_tokens = request.size_in_bytes // MOST_BYTES_PER_TOKEN
        if failure.result == Result.OVERLOADED and fewest_tokens > (request.backbone.window or math.inf):
            # Even an idle server would have no room for this request.
            return Failure(Result.OVERFLOW, failure.reason)
        if failure.result == Result.OVERFLOW:
            stated = read_overflow(failure.reason)
            if limit.fit_to_window(stated, fewest_tokens):
                return Failure(Result.ADJUSTED, failure.reason)
            return self._examiner.fault_in_overflow(request, stated, failure.reason) or failure
        if failure.result == Result.REJECTED and limit.adapt_to_refusal(failure.reason):
            return Failure(Result.ADJUSTED, failure.reason)
        return failure

    def _examine_reply(
        self, request: Request, reading: Reading, event: Event, limit: ReplyLimit
    ) -> tuple[Event, Failure | None]:
        """Withholds from the harness a reply that the set-up spoiled, while keeping its cost."""
        if limit.lowered_to:
            event.data["reply_limit"] = limit.lowered_to
        if reading.cut_off and limit.raise_after_cut(reading.usage):
            reason = (
                f"the reply was cut off at {limit.lowered_to:,} tokens, a limit that was lowered to fit the "
                "cost cap or the context window"
            )
            failure: Failure | None = Failure(Result.ADJUSTED, reason)
        else:
            failure = self._examiner.fault_in_reply(request, reading)
        if failure is None:
            return event, None
        data = {name: value for name, value in event.data.items() if name in _COST_DETAILS}
        data["reply"] = event.text
        if failure.result == Result.ADJUSTED:
            data["resampled"] = True
        if failure.result == Result.OVERFLOW:
            return _as_ending(replace(event, data=data), request, failure, limit), failure
        return replace(
            event, kind=Kind.FAILURE, name=failure.result, key="", text=failure.reason, data=data
        ), failure


def _reserve(request: Request, limit: ReplyLimit) -> Reserve:
    """The most that the request can cost, and how far the cap may lower its limit on the reply."""
    least, own = limit.least, request.backbone.most_output_tokens
    most = limit.most if least < own else own
    rate = request.usd_per_output_token
    return Reserve(
        request.backbone.endpoint,
        request.usd_for_input + most * rate,
        request.most_input_tokens,
        rate,
        least,
        most,
        request.backbone.facts.get("max_output_tokens") or request.backbone.window or 0,
    )


def _request_event(request: Request, permit: Permit) -> Event:
    event = request.unanswered(Kind.REQUEST, request.highest_cost())
    # A server stops a stream when its connection closes, so an interrupted stream can be charged by its
    # duration. It may finish any other request and bill all of it.
    if event.charged_usd and request.backbone.stream:
        event.data["usd_at_once"] = request.highest_cost(LEAST_REPLY_TOKENS)
        event.data["usd_per_second"] = request.usd_per_output_token * permit.most_tokens_per_second
    return event


def _overrun_event(request: Request, received_bytes: int) -> Event:
    """The charge for a stream that was closed because it ran past what the cap can pay for."""
    usage = Usage(request.likely_input_tokens, output_tokens=received_bytes // BYTES_PER_TOKEN)
    event = Event(Kind.FAILURE, request.role, data={"estimated": True}, output_tokens=usage.output_tokens)
    return replace(event, cost_usd=request.backbone.rates.cost(usage))


def _as_ending(event: Event, request: Request, failure: Failure, limit: ReplyLimit) -> Event:
    data = event.data | request.details | {"ending": _ENDINGS[failure.result]}
    if failure.result == Result.OVERFLOW:
        # The episode is run again once a larger window than this is declared.
        data["window"] = request.backbone.window or limit.server_window or request.likely_input_tokens
    return replace(event, text=failure.reason, data=data)


def _may_refuse_demands(failure: Failure) -> bool:
    """Whether the cause may be the tool choice or response format. Routers say 404, some servers 500."""
    if failure.result in (Result.FAILED, Result.HOPELESS):
        return bool(_NAMES_A_DEMAND.search(failure.reason))
    return failure.result == Result.REJECTED


def _counts_as_a_try(result: Result, permit: Permit, replies_before: int | None) -> bool:
    """Whether a failure uses up a try. An outage or a busy endpoint is not this call's own fault."""
    if result == Result.RATE_LIMITED and replies_before not in (None, permit.replies):
        return False
    if result == Result.OVERLOADED:
        return permit.is_alone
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
    event.text = "the provider's content filter, or its guard against repetition, stopped the reply"
    event.data["ending"] = Outcome.NO_ANSWER
    return event, Failure(Result.FILTERED, event.text)


def _estimated_usage(request: Request, reading: Reading) -> Usage:
    """Estimates the counts that the server left out, for the tables."""
    seen_tokens = reading.message.size_in_bytes // BYTES_PER_TOKEN
    return replace(
        reading.usage,
        input_tokens=reading.usage.input_tokens or request.likely_input_tokens,
        output_tokens=reading.usage.output_tokens
        or min(seen_tokens, request.backbone.longest_reply or seen_tokens),
    )


def _highest_cost(request: Request, reading: Reading) -> float:
    """The most that a reply without usage can have cost. Hidden reasoning may have filled the limit."""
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
