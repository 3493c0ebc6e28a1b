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
from harness_core.backbones.gate import LEAST_REPLY_TOKENS, CallReport, Gate, Permit, Reserve, Result
from harness_core.backbones.overflow import read_overflow
from harness_core.backbones.replies import Reading, malformed_reply, read_completion
from harness_core.backbones.reply_limit import ReplyLimit
from harness_core.backbones.request import BYTES_PER_TOKEN, Request
from harness_core.backbones.setup_faults import Examiner
from harness_core.backbones.wire import Json
from harness_core.messages import Usage
from harness_core.outcomes import Ended, Outcome
from harness_core.trace.events import Event, Kind
from harness_core.trace.journal import Journal
from harness_core.trace.lost_calls import cut_short

_FIRST_BACKOFF_SECONDS = 0.5
_LONGEST_BACKOFF_SECONDS = 30.0
_MOST_BYTES_PER_TOKEN = 6
# More than a server can have made by the time that it ended an exchange: at once, and for each second.
_TOKENS_AT_ONCE, _TOKENS_PER_SECOND = 8192, 2000
# A server's error that took this long came after the model had started, and may be billed.
_SECONDS_TO_REFUSE = 60
_ENDINGS = {Result.OVERFLOW: Outcome.CONTEXT_OVERFLOW, Result.FILTERED: Outcome.NO_ANSWER}
_OF_THE_CHARGE = {"estimated", "highest_cost_usd"}
_NOT_WORTH_A_TRY = (Result.REJECTED, Result.HOPELESS, Result.MISCONFIGURED)
_NAMES_A_DEMAND = re.compile(r"tool.choice|response.format|schema|grammar", re.IGNORECASE)


class ModelClient:
    """Makes one episode's calls. Each request is journalled before it is sent and as soon as it returns."""

    def __init__(self, gate: Gate, connections: Mapping[str, Connection], journal: Journal) -> None:
        self._gate = gate
        self._connections = connections
        self._journal = journal
        self._examiner = Examiner()
        self._unreported_usd = 0.0
        # Demands on a reply that an endpoint does not take. The model is still told them in words.
        self._refused_demands: list[tuple[str, Json]] = []

    async def call(self, request: Request) -> Event:
        """The reply event. Raises `Ended` if the provider gives no answer, or is set up wrongly."""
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
            if failure.result in _NOT_WORTH_A_TRY or failures >= backbone.tries:
                raise Ended(Outcome.PROVIDER_ERROR, failure.reason, failure.remedy)
            if failure.retry_after is not None:
                await asyncio.sleep(min(failure.retry_after, max(backbone.outage_seconds, 1)))
            elif not permit.is_probe:  # The gate spaces probes out.
                backoff = min(_FIRST_BACKOFF_SECONDS * 2 ** max(failures - 1, 0), _LONGEST_BACKOFF_SECONDS)
                await asyncio.sleep(backoff * random.uniform(0.75, 1.25))

    def charge(self, event: Event) -> None:
        """Records money spent outside a model call. The cap hears of it with the next call's report."""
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
            try:
                event, failure = await self._complete(request, sent, permit, limit)
            except asyncio.CancelledError:
                event = cut_short(opening, time.monotonic() - started)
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
                report, self._unreported_usd = (
                    replace(report, cost_usd=report.cost_usd + self._unreported_usd),
                    0.0,
                )
            self._gate.report(report)

    async def _complete(
        self, request: Request, sent: Request, permit: Permit, limit: ReplyLimit
    ) -> tuple[Event, Failure | None]:
        """`sent` is `request` with the limit on the reply that this try has."""
        backbone = sent.backbone
        connection = self._connections[backbone.endpoint]
        started, has_begun = time.monotonic(), False
        try:
            async with asyncio.timeout(backbone.call_seconds):
                completion = await backbone.complete(request.messages, request.tools, connection)
        except TimeoutError:
            reason = f"no reply within {backbone.call_seconds:g} seconds (call_seconds)"
            failure = Failure(Result.LOST, reason, may_go_on=True)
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
        event = Event(Kind.FAILURE, request.role)
        if failure.result == Result.LOST or has_begun:
            most_output = _TOKENS_AT_ONCE + _TOKENS_PER_SECOND * (time.monotonic() - started)
            event = sent.unanswered(
                Kind.FAILURE, sent.highest_cost(math.inf if failure.may_go_on else most_output)
            )
        return replace(event, name=failure.result, text=failure.reason), failure

    def _examine_refusal(self, request: Request, failure: Failure, limit: ReplyLimit) -> Failure:
        fewest_tokens = request.size_in_bytes // _MOST_BYTES_PER_TOKEN
        if failure.result == Result.OVERLOADED and fewest_tokens > (request.backbone.window or math.inf):
            return Failure(Result.OVERFLOW, failure.reason)  # It would not fit an idle server either.
        if failure.result == Result.OVERFLOW:
            stated = read_overflow(failure.reason)
            if limit.fit_to_window(stated, failure.reason, fewest_tokens):
                return Failure(Result.ADJUSTED, failure.reason)
            return self._examiner.fault_in_overflow(request, stated, failure.reason) or failure
        if failure.result == Result.REJECTED and limit.adapt_to_refusal(failure.reason):
            return Failure(Result.ADJUSTED, failure.reason)
        return failure

    def _examine_reply(
        self, request: Request, reading: Reading, event: Event, limit: ReplyLimit
    ) -> tuple[Event, Failure | None]:
        """A reply that the model did not decide is paid for, but the harness never sees it."""
        if limit.lowered_to:
            event.data["reply_limit"] = limit.lowered_to
        if reading.cut_off and limit.raise_after_cut(reading.usage):
            reason = (
                f"the reply was cut off at {limit.lowered_to:,} tokens, a limit lowered for the cap or window"
            )
            failure: Failure | None = Failure(Result.ADJUSTED, reason)
        else:
            failure = self._examiner.fault_in_reply(request, reading)
        if failure is None:
            return event, None
        data = {name: value for name, value in event.data.items() if name in _OF_THE_CHARGE}
        data["reply"] = event.text
        if failure.result == Result.OVERFLOW:
            return _as_ending(replace(event, data=data), request, failure, limit), failure
        return replace(
            event, kind=Kind.FAILURE, name=failure.result, key="", text=failure.reason, data=data
        ), failure


def _reserve(request: Request, limit: ReplyLimit) -> Reserve:
    """With the backbone's own limit on the reply, and with the lowest that the cap may give it."""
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
    )


def _request_event(request: Request, permit: Permit) -> Event:
    event = request.unanswered(Kind.REQUEST, request.highest_cost())
    # A server stops a streamed reply when its connection closes. It may finish any other, and bill it.
    if event.charged_usd and request.backbone.stream:
        event.data["usd_at_once"] = request.highest_cost(LEAST_REPLY_TOKENS)
        event.data["usd_per_second"] = request.usd_per_output_token * permit.most_tokens_per_second
    return event


def _as_ending(event: Event, request: Request, failure: Failure, limit: ReplyLimit) -> Event:
    data = event.data | request.details | {"ending": _ENDINGS[failure.result]}
    if failure.result == Result.OVERFLOW:
        # The episode is run again once a larger window than this is declared.
        data["window"] = request.backbone.window or limit.server_window or request.likely_input_tokens
    return replace(event, text=failure.reason, data=data)


def _may_refuse_demands(failure: Failure) -> bool:
    """Routers say 404 to a demand that they cannot meet, and some servers 500."""
    if failure.result in (Result.FAILED, Result.HOPELESS):
        return bool(_NAMES_A_DEMAND.search(failure.reason))
    return failure.result == Result.REJECTED


def _counts_as_a_try(result: Result, permit: Permit, replies_before: int | None) -> bool:
    """Waiting out an outage, or a rate limit under which other calls succeed, is not a call's own failure."""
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
    """What tables show for the counts that the server left out."""
    seen_tokens = reading.message.size_in_bytes // BYTES_PER_TOKEN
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
