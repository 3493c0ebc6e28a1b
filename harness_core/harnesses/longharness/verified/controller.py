"""The published controller, with each check put in where its switch is on."""

from dataclasses import replace
from typing import Any

from harness_core.episode import Episode
from harness_core.harnesses import corpus_tools
from harness_core.harnesses.longharness import calls
from harness_core.harnesses.longharness.controller import Controller
from harness_core.harnesses.longharness.state import Claim, Evidence
from harness_core.harnesses.longharness.verified.answers import AnswerCheck
from harness_core.harnesses.longharness.verified.calculations import Calculations
from harness_core.harnesses.longharness.verified.calls import Calculate, evidence_calls
from harness_core.harnesses.longharness.verified.checks import Checks
from harness_core.harnesses.longharness.verified.numbers import tidy
from harness_core.harnesses.longharness.verified.transcription import check_transcription
from harness_core.harnesses.longharness.verified.values import figures_of, outdated_figures, value_of
from harness_core.outcomes import Ended, Outcome
from harness_core.task import Answer
from harness_core.tools import Finish, Refused, Tool

_SHOWN_OF_A_SERIES = 24


class VerifiedController(Controller):
    def __init__(self, episode: Episode, checks: Checks) -> None:
        super().__init__(episode, checks)
        self.checks = checks
        self.calculations = Calculations(episode, self.bank, bind_names=checks.bind_calculations)
        self.searches: list[str] = []
        self._has_questioned_an_answer = False

    def tools(self) -> list[Tool[Any]]:
        checks = self.checks
        add, revise = evidence_calls(
            quote=checks.check_transcription, value=checks.takes_values, more=checks.bind_calculations
        )
        arguments = {"add_evidence": add, "revise_evidence": revise}
        if checks.bind_calculations:
            arguments["calculate"] = Calculate
        return [replace(tool, arguments=arguments.get(tool.name, tool.arguments)) for tool in super().tools()]

    def show_state(self) -> str:
        lines = [f"- {calculation.describe()}" for calculation in self.calculations.log.values()]
        return "\n".join([super().show_state(), "Calculations:", *lines]) if lines else super().show_state()

    def show_record(self, record: Evidence) -> str:
        value = value_of(record)
        if isinstance(value, list) and len(value) > _SHOWN_OF_A_SERIES:
            return f"{super().show_record(record)} = {len(value)} values, from {value[0]} to {value[-1]}"
        return super().show_record(record) + ("" if value is None else f" = {value}")

    def show_claim(self, claim: Claim) -> str:
        is_stale = self.checks.propagate_corrections and not all(each.is_valid for each in claim.evidence)
        return ("STALE: " if is_stale else "") + super().show_claim(claim)

    async def search(self, call: corpus_tools.Search) -> str:
        hits = await super().search(call)
        self.searches.append(call.query + (f" (in {call.document})" if call.document else ""))
        return hits

    async def add_evidence(self, call: calls.AddEvidence) -> str:
        if not (more := getattr(call, "more", None)):
            return await self._add_one(call)
        results = []
        for number, record in enumerate([call, *more], 1):
            try:
                results.append(f"Record {number}: {await self._add_one(record)}")
            except Refused as refusal:
                results.append(f"Record {number}: Refused: {refusal}")
        return "\n".join(results)

    def admit(self, call: calls.AddEvidence | calls.ReviseEvidence) -> Evidence:
        source = self.bank.source(call.source)
        details = call.model_dump(include={"quote", "value"}, exclude_none=True)
        if isinstance(details.get("value"), float | list):
            details["value"] = tidy(details["value"])
        if self.checks.check_transcription:
            check_transcription(source, details["quote"], details.get("value"))
        return self.bank.add(source, call.fact, details)

    async def revise_evidence(self, call: calls.ReviseEvidence) -> str:
        return "\n".join([await super().revise_evidence(call), *await self._propagate([call.evidence])])

    async def retract_evidence(self, call: calls.RetractEvidence) -> str:
        return "\n".join([await super().retract_evidence(call), *await self._propagate(call.evidence)])

    async def calculate(self, call: calls.Calculate) -> str:
        if not self.checks.tracks_calculations:
            return await super().calculate(call)
        code = self.calculations.read_code(call.code)
        evidence = self.cite([*code.names, *call.evidence])
        if self.checks.bind_calculations:
            self.calculations.refuse_outdated_literals(code)
        calculation = await self.calculations.run(code, evidence)
        if isinstance(calculation, str):
            return calculation
        self.note_citation("calculation", calculation.summary, evidence)
        return f"{calculation.id} = {calculation.result}"

    async def submit(self, call: calls.Submit) -> Finish[Answer]:
        cited = self.cite(call.evidence)
        check = AnswerCheck(call.answer, cited, self.bank, self.calculations)
        # On the last turn the model could not reply, and would be left with no answer at all.
        can_reply = self.episode.turns_left != 0
        if reason := self._reason_to_hold(check, cited, can_reply=can_reply):
            raise Refused(f"The answer is held back. {reason}")
        may_question = can_reply and not self._has_questioned_an_answer
        if self.checks.bind_calculations and may_question and (numbers := check.without_origin()):
            self._has_questioned_an_answer = True
            raise Refused(
                f"No evidence value or calculation gives {', '.join(numbers)}, even rounded or in another "
                "unit. Record it as a value, or work it out with calculate. If it is right, submit it again."
            )
        return await super().submit(call)

    def answer_in_prose(self, text: str) -> Answer:
        check = AnswerCheck(text, (), self.bank, self.calculations)
        if reason := self._reason_to_hold(check, (), can_reply=False):
            raise Ended(Outcome.NO_ANSWER, f"an answer in prose was held back: {reason}")
        return super().answer_in_prose(text)

    def cite(self, ids: list[str]) -> tuple[Evidence, ...]:
        return (
            self.calculations.evidence_behind(ids) if self.checks.tracks_calculations else super().cite(ids)
        )

    async def _add_one(self, call: calls.AddEvidence) -> str:
        """Admits one record, and warns if it holds a corrected figure, which the model may have forgotten."""
        outdated = outdated_figures(self.bank) if self.checks.propagate_corrections else {}
        admitted = await super().add_evidence(call)
        old = next((number for number in figures_of(self.bank.valid[-1]) if number in outdated), None)
        return admitted if old is None else f"{admitted} Note that {old} is also {outdated[old]}."

    async def _propagate(self, corrected: list[str]) -> list[str]:
        if not self.checks.propagate_corrections:
            return []
        lines = []
        for calculation in await self.calculations.propagate():
            self.episode.note("stale", evidence=corrected, by="calculation", text=calculation.summary)
            if redone := calculation.redone_as:
                self.note_citation("calculation", redone.summary, redone.evidence)
            outcome = f"Redone: {redone.summary}" if redone else "Calculate it again from current evidence."
            lines.append(f"{calculation.summary} is stale. {outcome}")
        for kind, claims in (
            ("judgment", self.conclusions.judgments),
            ("hypothesis", self.conclusions.hypotheses),
        ):
            for claim in claims:
                if undermined := [record.id for record in claim.evidence if record.id in corrected]:
                    self.episode.note("stale", evidence=undermined, by=kind, text=claim.text)
                    lines.append(f'The {kind} "{claim.text}" is stale. Update it in your next turn.')
        return lines

    def _reason_to_hold(
        self, check: AnswerCheck, cited: tuple[Evidence, ...], *, can_reply: bool
    ) -> str | None:
        if not self.checks.propagate_corrections:
            return None
        if origin := check.stale_origin():
            return f"{origin} Answer from current evidence. If the old figure is asked for, add it again."
        if check.has_only_current_numbers and not can_reply:
            return None
        cited_ids = {record.id for record in cited}
        for claim in self.conclusions.judgments:
            # An answer rests on the judgments that share its evidence, or on all if it cites no evidence.
            rests_on_it = not cited or any(record.latest.id in cited_ids for record in claim.evidence)
            if rests_on_it and not all(record.is_valid for record in claim.evidence):
                return f'The judgment "{claim.text}" is stale. Call update_conclusions, then submit again.'
        return None
