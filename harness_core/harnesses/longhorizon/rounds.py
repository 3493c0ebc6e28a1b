"""One episode of LongHorizon: rounds of manage, execute, audit.

It records these notes in the trace. All but `out_of_time` also have `round`, which counts from 1.

- `decision`: `decision` (execute, done, blocked, ask, or null if the manager failed) and `message`.
- `state`: `records`, each with `id`, `kind`, `text`, `status`, `audits` and `amended_after`, after a change.
- `contract`: `goal`, `criteria`, `boundaries`, `audits` and, on a desktop, `work`.
- `claim`: the executor's `text`, or the `failure` that stopped it.
- `audit`: `isolation`, the auditor's `changes`, the services' `side_effects`, `void` (the reason, or null)
  and, unless the auditor failed, its report: `findings`, `verified`, `refuted`, `not_asked`,
  `facts`, `contract_met`, `task_complete` and `answer`.
- `user`: the manager's `question` and the user's `answer`.
- `out_of_time`: the role reached its time limit.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import asdict, replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from harness_core.episode import Episode
from harness_core.harnesses.longhorizon import calls
from harness_core.harnesses.longhorizon.roles import Role
from harness_core.harnesses.longhorizon.site import Site, listed
from harness_core.harnesses.longhorizon.state import Audit, State
from harness_core.outcomes import Ended, Outcome
from harness_core.prompts import Prompt
from harness_core.sandboxes.output import shortened
from harness_core.sandboxes.sandbox import Inspection, Sandbox, attributed
from harness_core.task import Answer
from harness_core.tools import Finish, Refused, Tool

if TYPE_CHECKING:
    from harness_core.harnesses.longhorizon.harness import LongHorizon

_MANAGER, _EXECUTOR, _AUDITOR, _BRIEF, _AUDIT, _TIME = (
    Prompt(__file__, f"{name}.md") for name in ("manager", "executor", "auditor", "brief", "audit", "time")
)
_CLAIM_BYTES = 24_000
_AUDITS_IN_FULL = 2
_AUDITS_IN_BRIEF = 20
_MOST_NOTED_CHANGES = 100

ResultT = TypeVar("ResultT")


class Rounds:
    def __init__(self, settings: LongHorizon, episode: Episode) -> None:
        self.settings = settings
        self.episode = episode
        self.state = State()
        self.round = 0
        self.idle_rounds = 0
        self.conversation: list[tuple[str, str]] = []
        self._claim: Answer | Ended | None = None
        self._achieved: set[str] = set()
        self._written_by_services: set[str] = set()
        self._noted_records: list[dict[str, Any]] = []

    async def run(self) -> Answer:
        while not (ending := self._reason_to_stop()):
            self.round += 1
            achieved = len(self._achieved)
            match await self._manage():
                case calls.Decide(decision="execute", contract=calls.Contract() as contract):
                    await self._audit(contract, await self._execute(contract))
                case calls.Decide(decision="ask", message=str(question)):
                    await self._ask(question)
                case calls.Decide(decision="blocked", message=reason):
                    raise Ended(Outcome.NO_ANSWER, f"the manager is blocked: {reason}")
                case calls.Decide(decision="done"):
                    return self._answer()
            self.idle_rounds = 0 if len(self._achieved) > achieved else self.idle_rounds + 1

        # There is no round left in which a manager could say "done", but work that passed its last audit is
        # done.
        self.state.settle_requirements()
        self._note_state()
        if self.state.obstacle_to_done():
            raise ending
        return self._answer()

    def _reason_to_stop(self) -> Ended | None:
        if exhaustion := self.episode.exhaustion:
            return exhaustion
        if self.round == self.settings.rounds:
            return Ended(Outcome.BUDGET_EXHAUSTED, f"all {self.round} rounds were used")
        if self.idle_rounds == self.settings.patience:
            return Ended(Outcome.NO_ANSWER, f"{self.idle_rounds} rounds in a row made no progress")
        return None

    async def _manage(self) -> calls.Decide | None:
        role = self.settings.manager

        async def decide(call: calls.Decide) -> Finish[tuple[calls.Decide, State]]:
            if call.decision == "ask" and self.episode.ask_user is None:
                raise Refused("Nobody will answer. Take the most reasonable reading of the task, and go on.")
            return Finish((call, self.state.after(call)))

        async def read_audit(call: calls.ReadAudit) -> str:
            return _AUDIT.render(audit=self.state.audit(call.audit), in_full=True)

        async def work(episode: Episode) -> tuple[calls.Decide, State]:
            instructions = _MANAGER.render(rounds=self, has_desktop=self._has_desktop)
            result: tuple[calls.Decide, State] = await role.agent.work(
                episode, instructions, tools, "decide", world_tools=False
            )
            return result

        numbers = list(self.state.audits)
        in_brief, in_full = numbers[:-_AUDITS_IN_FULL], numbers[-_AUDITS_IN_FULL:]
        arguments = calls.decide_arguments(
            has_desktop=self._has_desktop, has_user=bool(self.episode.ask_user)
        )
        tools: list[Tool[Any]] = [Tool("decide", arguments, decide)]
        if in_brief:
            tools.append(Tool("read_audit", calls.ReadAudit, read_audit))
        brief = self._brief("manager", in_full, in_brief=in_brief[-_AUDITS_IN_BRIEF:])
        async with self._inspection(role.runs_in_a_sandbox) as inspection:
            result = await self._play(
                "manager", role, brief, inspection.sandbox if inspection else None, work
            )
        if isinstance(result, Ended):
            self._note("manager", "decision", decision=None, message=str(result))
            return None
        call, self.state = result
        self._note_state()
        self._note("manager", "decision", decision=call.decision, message=call.message)
        return call

    async def _ask(self, question: str) -> None:
        assert self.episode.ask_user is not None
        answer = await self.episode.ask_user(question)
        self.conversation.append((question, answer))
        self._achieved.add(f"asked {question}")
        self._note("manager", "user", question=question, answer=answer)

    async def _execute(self, contract: calls.Contract) -> Answer | Ended:
        role = self.settings.executor
        self._note("manager", "contract", **contract.model_dump())
        brief = self._brief("executor", contract.audits, contract=contract)
        sandbox = self.episode.sandbox if self._needs_sandbox(role) else None
        request = _EXECUTOR.render(on_a_corpus=self.episode.corpus is not None)
        self._claim = claim = await self._play(
            "executor", role, f"{brief}\n\n{request}", sandbox, role.agent.run
        )
        if isinstance(claim, Ended):
            self._note("executor", "claim", text=None, failure=str(claim))
        else:
            self._note("executor", "claim", text=claim.text, failure=None)
        return claim

    async def _audit(self, contract: calls.Contract, claim: Answer | Ended) -> None:
        """An executor that was stopped may have changed anything, so its round is audited too."""
        role = self.settings.auditor
        site: Site | None = None
        changes: list[str] = []
        was_cautioned = False

        async def report(call: calls.HandInAudit) -> Finish[calls.HandInAudit]:
            nonlocal was_cautioned
            if changes:
                return Finish(call)
            self.state.check_report(call)
            repairs, cautions = await site.review() if site else ([], [])
            changes.extend(repairs)
            if changes:
                raise Refused(
                    f"Your audit is void, since you changed the task's files: {listed(changes)}. Call report "
                    "once more, with findings that say what the executor left wrong."
                )
            if cautions and not was_cautioned and (call.verified or call.contract_met):
                was_cautioned = True
                raise Refused(f"{' '.join(cautions)} Call report again, the same if none of this matters.")
            return Finish(call)

        async def work(episode: Episode) -> calls.HandInAudit:
            tools: list[Tool[Any]] = [Tool("report", calls.HandInAudit, report)]
            if site and site.running:
                tools.append(Tool("read_live", calls.ReadLive, partial(site.read_live, episode)))
            result: calls.HandInAudit = await role.agent.work(
                episode, _AUDITOR.render(episode=episode, site=site), tools, "report", world_tools=True
            )
            return result

        failure = claim.reason if isinstance(claim, Ended) else None
        shown = None if isinstance(claim, Ended) else replace(claim, text=shortened(claim.text, _CLAIM_BYTES))
        brief = self._brief("auditor", contract.audits, contract=contract, claim=shown, failure=failure)
        async with self._inspection(self._needs_sandbox(role)) as inspection, AsyncExitStack() as stack:
            if inspection and self.episode.sandbox and not self.episode.corpus:
                demands = [self.episode.task.question, *(record.text for record in self.state.requirements)]
                site = await stack.enter_async_context(
                    Site.open(self.episode.sandbox, inspection, "\n".join(demands))
                )
            result = await self._play(
                "auditor", role, brief, inspection.sandbox if inspection else None, work
            )
            if site and isinstance(result, Ended) and not changes:
                with suppress(Ended):  # It may have wrecked its copy.
                    changes = (await site.review())[0]
        written = await site.side_effects() if site else []
        side_effects = list(map(str, written))
        # A service may also write unasked, so each file voids only one audit. Otherwise none might stand.
        graded = {change.path for change in written if site and site.may_be_graded(change)}
        newly_written = sorted(graded - self._written_by_services)
        self._written_by_services |= graded

        audit = Audit(self.round, contract, failure, None, side_effects=listed(side_effects) or None)
        if changes or newly_written:
            remarks = None if isinstance(result, Ended) else result.findings
            reason = f"files changed during the audit: {listed(changes or newly_written)}"
            audit = replace(audit, void_reason=reason, remarks=remarks)
        elif isinstance(result, Ended):
            audit = replace(audit, void_reason=f"the auditor gave no report: {result.reason}")
        else:
            audit = replace(audit, report=result)
            self._count_progress(contract, result)
        self.state.enter(audit)
        self._note(
            "auditor",
            "audit",
            isolation=inspection.isolation if inspection else "read_only",
            changes=changes[:_MOST_NOTED_CHANGES],
            side_effects=side_effects[:_MOST_NOTED_CHANGES],
            void=audit.void_reason,
            **({} if isinstance(result, Ended) else result.model_dump()),
        )
        self._note_state()

    def _count_progress(self, contract: calls.Contract, report: calls.HandInAudit) -> None:
        """Progress is a record verified, a requirement found wrong, or a goal met, for the first time."""
        self._achieved.update(
            f"verified {each}" for each in report.verified if each not in self.state.verified_by
        )
        self._achieved.update(f"doubted {each}" for each in report.not_asked)
        if report.contract_met:
            self._achieved.add(f"met {contract.goal}")

    def _answer(self) -> Answer:
        """The answer is the one that the last audit confirmed, so that no unchecked claim becomes it."""
        report = self.state.last_report
        assert report and report.answer
        if isinstance(self._claim, Answer) and self._claim.text == report.answer:
            return self._claim  # The executor's answer has citations, which the report lacks.
        return Answer(report.answer)

    async def _play(
        self,
        name: str,
        role: Role,
        brief: str,
        sandbox: Sandbox | None,
        work: Callable[[Episode], Awaitable[ResultT]],
    ) -> ResultT | Ended:
        """Runs one role. An ending that the model caused is returned, and any other ends the episode."""
        time = _TIME.render(role_seconds=role.budget.seconds, task_seconds=await self._seconds_left(name))
        task = replace(
            self.episode.task, question=f"{brief}\n\n{time}".strip(), answer_format="", direct_prompt=None
        )
        episode = role.view(self.episode, name, task=task, sandbox=sandbox)
        try:
            async with role.time_limit(episode):
                return await work(episode)
        except Ended as ended:
            if not (ending := await attributed(ended, sandbox)).outcome.is_final:
                raise
            return ending

    async def _seconds_left(self, role: str) -> int | None:
        """The task's remaining time. It is an effect, since a replay must put the same number in a prompt."""
        if (seconds := self.episode.clock.seconds_left) is None:
            return None

        async def read_clock() -> tuple[str, dict[str, Any]]:
            return str(int(seconds)), {}

        return int((await self.episode.for_role(role).effect("seconds_left", {}, read_clock))[0])

    def _brief(self, role: str, in_full: list[int], in_brief: list[int] | None = None, **values: Any) -> str:
        audits = [
            _AUDIT.render(audit=self.state.audits[number], in_full=number in in_full)
            for number in sorted({*in_full, *(in_brief or ())})
        ]
        return _BRIEF.render(role=role, rounds=self, task=self.episode.task, audits=audits, **values)

    @asynccontextmanager
    async def _inspection(self, is_needed: bool) -> AsyncIterator[Inspection | None]:
        if not is_needed:
            yield None
            return
        assert self.episode.sandbox is not None
        async with self.episode.sandbox.inspection() as inspection:
            yield inspection

    def _needs_sandbox(self, role: Role) -> bool:
        return self.episode.corpus is None or role.runs_in_a_sandbox

    @property
    def _has_desktop(self) -> bool:
        return bool(self.episode.sandbox and self.episode.sandbox.desktop)

    def _note(self, role: str, name: str, **data: Any) -> None:
        self.episode.for_role(role).note(name, round=self.round, **data)

    def _note_state(self) -> None:
        records = [asdict(record) for record in self.state.records.values()]
        if records != self._noted_records:
            self._noted_records = records
            self._note("manager", "state", records=records)
