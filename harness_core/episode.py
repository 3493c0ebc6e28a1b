"""What a harness works with. Budgets, cost, recording and replay sit underneath."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from harness_core.backbones.backbone import Backbone
from harness_core.backbones.client import ModelClient
from harness_core.backbones.request import Request
from harness_core.backbones.text_calls import TextCalls
from harness_core.branches import Branches
from harness_core.budget import Budget
from harness_core.clock import Clock
from harness_core.conversation import SignedReasoning, with_notices_folded
from harness_core.messages import Message, Reply, ToolSchema
from harness_core.outcomes import Ended, Outcome
from harness_core.secrets import redact
from harness_core.task import Task
from harness_core.tools import Refused, Tool
from harness_core.trace.events import Event, Kind
from harness_core.trace.recorder import Recorder

if TYPE_CHECKING:
    from harness_core.corpus.corpus import Corpus
    from harness_core.harnesses.gateway.in_process import LocalGateway
    from harness_core.sandboxes.sandbox import Sandbox

# Generous allowances for what a request holds beside its text.
_TEMPLATE_TOKENS = 1000
_TOKENS_PER_IMAGE = 16_384
# The name of an effect that was refused, which a replay must refuse again.
_REFUSED = "refused"


@dataclass
class Used:
    turns: int = 0
    searches: int = 0
    read_tokens: int = 0


@dataclass
class Attempt:
    """What all roles of one attempt share."""

    client: ModelClient
    recorder: Recorder
    # An empty host folder with a short path, removed when the attempt ends.
    scratch: Path
    total_tokens: int | None = None
    usd: float | None = None
    tokens_used: int = 0
    usd_used: float = 0.0
    calls_as_text: TextCalls = field(default_factory=TextCalls)
    clock: Clock = field(default_factory=Clock)
    branches: Branches = field(default_factory=Branches)
    signed_reasoning: SignedReasoning = field(default_factory=SignedReasoning)
    # The endpoints that the run serves, if it serves only some.
    endpoints: Collection[str] | None = None


@dataclass
class Episode:
    """One attempt at one task, as a harness sees it: the task, the model, and the corpus or sandbox."""

    task: Task
    backbone: Backbone
    budget: Budget
    attempt: Attempt
    corpus: Corpus | None = None
    sandbox: Sandbox | None = None
    # The benchmark's simulated user, where it has one.
    ask_user: Callable[[str], Awaitable[str]] | None = None
    role: str = "agent"
    # An outside agent has a sandbox even then, so this cannot be told from the fields above.
    is_closed_book: bool = False
    used: Used = field(default_factory=Used)

    @property
    def clock(self) -> Clock:
        return self.attempt.clock

    @property
    def turns_left(self) -> int | None:
        return None if self.budget.turns is None else self.budget.turns - self.used.turns

    @property
    def exhaustion(self) -> Ended | None:
        """The ending that is due once a budget for all roles together is spent."""
        attempt = self.attempt
        if attempt.total_tokens is not None and attempt.tokens_used >= attempt.total_tokens:
            return Ended(Outcome.BUDGET_EXHAUSTED, f"all {attempt.total_tokens:,} tokens were used")
        if attempt.usd is not None and attempt.usd_used >= attempt.usd:
            return Ended(Outcome.BUDGET_EXHAUSTED, f"all ${attempt.usd:g} of budget.usd was spent")
        return None

    def for_role(self, role: str, **changes: Any) -> Episode:
        """The same attempt as one role sees it, with fresh counts and any other task, backbone or budget."""
        return replace(self, role=role, used=Used(), **changes)

    async def ask_model(self, messages: Sequence[Message], tools: Sequence[ToolSchema] = ()) -> Reply:
        """One turn. Raises `Ended` when a budget is spent, the request is too long or the provider fails."""
        if self.turns_left is not None and self.turns_left <= 0:
            raise Ended(Outcome.BUDGET_EXHAUSTED, f"all {self.budget.turns} turns were used")
        if exhaustion := self.exhaustion:
            raise exhaustion
        recorder = self.attempt.recorder
        messages = self.attempt.signed_reasoning.sendable(with_notices_folded(messages), tools)
        key, tools_id = recorder.request(self.role, messages, tools)
        self.used.turns += 1  # Counted now, so that parallel calls cannot pass the budget together.
        try:
            with self.attempt.branches.step():
                event = await self._recorded(Kind.REPLY, key)
                event = event or await self._call(key, messages, tools, tools_id)
            reply = recorder.reply(event)
            self.attempt.signed_reasoning.remember(reply.message, messages, tools)
            self.attempt.tokens_used += event.input_tokens + event.output_tokens
            self.attempt.usd_used += event.cost_usd or 0.0
            self.attempt.calls_as_text.note_reply(self.backbone.endpoint, reply.message, tools)
            if ending := event.data.get("ending"):
                raise Ended(Outcome(ending), event.text)
        except BaseException:
            self.used.turns -= 1
            raise
        await self.clock.charge(event.seconds)
        return reply

    async def _call(
        self, key: str, messages: Sequence[Message], tools: Sequence[ToolSchema], tools_id: str
    ) -> Event:
        attempt, most_input = self.attempt, self._most_input_tokens(messages, tools)
        if attempt.endpoints is not None and self.backbone.endpoint not in attempt.endpoints:
            raise LookupError(
                f"the backbone {self.backbone.name} was made inside the episode, too late to be checked and "
                "metered. Make it a field of the harness, as in `planner: Backbone`"
            )
        with self.clock.waiting(), attempt.recorder.sending(self.role, messages) as details:
            details["tools"] = tools_id
            request = Request(self.backbone, self.role, key, messages, tools, most_input, details)
            try:
                with attempt.branches.paid_call():
                    return await attempt.client.call(request)
            except Ended:
                await attempt.branches.let_calls_return()
                attempt.recorder.journal.replay.is_recording = not attempt.branches.setback
                raise

    async def _recorded(self, kind: Kind, key: str) -> Event | None:
        replay = self.attempt.recorder.journal.replay
        if not replay.left:
            return None
        with self.clock.waiting():
            return await replay.take(kind, key)

    async def effect(
        self, name: str, request: dict[str, Any], perform: Callable[[], Awaitable[tuple[str, dict[str, Any]]]]
    ) -> tuple[str, dict[str, Any]]:
        """Does something in the outside world once: when the episode is resumed, the record answers.

        `perform` returns the text for the model, and JSON data for the harness and the trace.
        """
        journal = self.attempt.recorder.journal
        if not journal.replay.is_recording and (setback := self.attempt.branches.setback):
            raise setback
        self.attempt.calls_as_text.note_effect()
        key = journal.key_of([self.role, name, request])
        with self.attempt.branches.step():
            event = await self._recorded(Kind.EFFECT, key)
        if event:
            await self.clock.charge(event.seconds)
            if event.name == _REFUSED:
                raise Refused(event.text)
            return event.text, event.data
        started = time.monotonic()
        try:
            with self.attempt.branches.step():
                text, data = await perform()
        except Refused as refusal:
            journal.append(Event(Kind.EFFECT, self.role, _REFUSED, key, str(refusal), {"request": request}))
            raise
        event = Event(Kind.EFFECT, self.role, name, key, redact(text), {"request": request, **data})
        event.seconds = time.monotonic() - started
        journal.append(event)
        return event.text, event.data

    def gateway(self, tools: Sequence[Tool[Any]] | None = None) -> AbstractAsyncContextManager[LocalGateway]:
        """Serves the backbone over HTTP to an agent library, under this episode's budgets, cap and trace.

        It also offers `tools`, which by default are those for the corpus or the sandbox.
        """
        from harness_core.harnesses.gateway.in_process import local_gateway

        return local_gateway(self, tools)

    def charge(self, role: str, tokens: int, usd: float | None) -> None:
        """Counts a paid service other than a backbone in the episode's cost and in `max_cost_usd`."""
        if tokens or usd != 0:
            self.attempt.client.charge(Event(Kind.CHARGE, role, input_tokens=tokens, cost_usd=usd))

    def note(self, name: str, /, **data: Any) -> None:
        """Puts a change in the harness's own state into the trace."""
        self.attempt.recorder.journal.replay.record(Event(Kind.NOTE, self.role, name, name, data=data))

    def record(self, message: Message) -> None:
        """Puts a message into the trace now. Those sent to the model get there by themselves."""
        self.attempt.recorder.message(self.role, message)

    def _most_input_tokens(self, messages: Sequence[Message], tools: Sequence[ToolSchema]) -> int:
        """No tokenizer makes more than one token of a byte, and no provider charges beyond its window."""
        tokens = _TEMPLATE_TOKENS + len(orjson.dumps([tool.function for tool in tools]))
        tokens += sum(message.size_in_bytes + _TOKENS_PER_IMAGE * len(message.images) for message in messages)
        return min(tokens, self.backbone.facts.get("max_input_tokens") or tokens)
