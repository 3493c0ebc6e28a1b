"""The episode as a harness sees it. Budgets, cost, recording and replay are handled underneath."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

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
    # The endpoints that the run has checked and meters. With `None`, any may be called.
    endpoints: Collection[str] | None = None


@dataclass
class Episode:
    """One attempt at one task, as a harness sees it: the task, the model, and the corpus or sandbox."""

    # The question or instruction to work on.
    task: Task
    # The model that `ask_model` calls.
    backbone: Backbone
    # The limits in force. `ask_model` and the built-in tools enforce them.
    budget: Budget
    attempt: Attempt
    # The documents, if the task has any.
    corpus: Corpus | None = None
    # The machine to work on, if the task or the harness needs one.
    sandbox: Sandbox | None = None
    # The benchmark's simulated user, where it has one.
    ask_user: Callable[[str], Awaitable[str]] | None = None
    # The label of this agent's events in the trace. `for_role` sets it.
    role: str = "agent"
    # Whether the task is a bare question. A missing sandbox does not show that, since an outside agent always
    # has one.
    is_closed_book: bool = False
    used: Used = field(default_factory=Used)

    @property
    def clock(self) -> Clock:
        """The episode's working time, which leaves out waiting for a provider."""
        return self.attempt.clock

    @property
    def turns_left(self) -> int | None:
        """How many more model calls this role may make, or `None` if there is no limit."""
        return None if self.budget.turns is None else self.budget.turns - self.used.turns

    @property
    def exhaustion(self) -> Ended | None:
        """The ending to raise if `budget.total_tokens` or `budget.usd` is spent, and otherwise `None`."""
        attempt = self.attempt
        if attempt.total_tokens is not None and attempt.tokens_used >= attempt.total_tokens:
            return Ended(Outcome.BUDGET_EXHAUSTED, f"all {attempt.total_tokens:,} tokens were used")
        if attempt.usd is not None and attempt.usd_used >= attempt.usd:
            return Ended(Outcome.BUDGET_EXHAUSTED, f"all ${attempt.usd:g} of budget.usd was spent")
        return None

    def for_role(self, role: str, **changes: Any) -> Episode:
        """Returns this episode as a sub-agent sees it, with its own count of turns, searches and reads.

        `role` labels its events in the trace. `changes` may give it another `task`, `backbone` or `budget`.
        """
        return replace(self, role=role, used=Used(), **changes)

    async def ask_model(self, messages: Sequence[Message], tools: Sequence[ToolSchema] = ()) -> Reply:
        """Calls the model once and returns its reply. Retries, cost and recording are taken care of.

        Raises `Ended` when a budget is spent, the request is too long or the provider keeps failing.
        """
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
        attempt = self.attempt
        if attempt.endpoints is not None and self.backbone.endpoint not in attempt.endpoints:
            raise LookupError(
                f"the backbone {self.backbone.name} was made inside the episode, too late to be checked and "
                "metered. Make it a field of the harness, as in `planner: Backbone`"
            )
        with self.clock.waiting(), attempt.recorder.sending(self.role, messages) as details:
            details["tools"] = tools_id
            request = Request(self.backbone, self.role, key, messages, tools, details)
            try:
                with attempt.branches.paid_call():
                    return await attempt.client.call(request)
            except Ended:
                # Other branches go on recording until their paid calls are back. Only then does the harness
                # see the failure, and what it does about that must not be replayed by the next run.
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
        """Runs `perform` and records its result, which a resumed episode gets back without running it again.

        Use it for whatever touches the outside world, is random or depends on the time. `name` and `request`
        identify the step. `perform` returns the text for the model, and JSON data for the harness and the
        trace.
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
        """Records `data`, such as the harness's own state, in the trace under this name."""
        self.attempt.recorder.journal.replay.record(Event(Kind.NOTE, self.role, name, name, data=data))

    def record(self, message: Message) -> None:
        """Records a message in the trace now. Messages sent to the model are recorded without this."""
        self.attempt.recorder.message(self.role, message)
