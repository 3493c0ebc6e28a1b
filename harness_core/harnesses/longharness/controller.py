"""Carries out the model's tool calls on the EvidenceBank and the Conclusion State.

The rule numbers in this package are those in docs/longharness.md. By rule 5, nothing here compares a fact
with its source, looks at a calculation's code, or changes a conclusion when its evidence is corrected.
"""

from typing import Any

from harness_core.episode import Episode
from harness_core.harnesses import corpus_tools
from harness_core.harnesses.longharness import calls
from harness_core.harnesses.longharness.features import Features
from harness_core.harnesses.longharness.state import Claim, ConclusionState, Evidence, EvidenceBank
from harness_core.prompts import Prompt
from harness_core.task import Answer
from harness_core.tools import Finish, Refused, Tool

_STATE = Prompt(__file__, "state.md")


class Controller:
    def __init__(self, episode: Episode, features: Features) -> None:
        self.episode = episode
        self.features = features
        self.bank = EvidenceBank()
        self.conclusions = ConclusionState()
        self.notes = ""
        self._last_corrected_turn: int | None = None

    def tools(self) -> list[Tool[Any]]:
        features = self.features
        # Rule 7: the budgets are held in `corpus_tools` and `Episode`, as for every harness.
        tools: list[Tool[Any]] = [
            Tool("search", corpus_tools.Search, self.search),
            Tool("read", calls.Read, self.read),
        ]
        if features.evidence_bank:
            tools.append(Tool("add_evidence", calls.AddEvidence, self.add_evidence))
        if features.evidence_bank and features.corrections:
            tools.append(Tool("revise_evidence", calls.ReviseEvidence, self.revise_evidence))
            tools.append(Tool("retract_evidence", calls.RetractEvidence, self.retract_evidence))
        if features.conclusions == "structured":
            tools.append(Tool("update_conclusions", calls.UpdateConclusions, self.update_conclusions))
        if features.conclusions == "notes":
            tools.append(Tool("update_notes", calls.UpdateNotes, self.update_notes))
        if features.evidence_bank:
            tools.append(Tool("calculate", calls.Calculate, self.calculate))
            tools.append(Tool("submit", calls.Submit, self.submit))
        else:
            tools += [tool for tool in corpus_tools.corpus_tools(self.episode) if tool.name == "calculate"]
            tools.append(Tool("submit", calls.SubmitWithSources, self.submit_with_sources))
        return tools

    def show_state(self) -> str:
        return _STATE.render(state=self)

    def show_record(self, record: Evidence) -> str:
        return f"{record.id}: {record.fact} ({record.source.id}, {record.source.document})"

    def show_claim(self, claim: Claim) -> str:
        return f"{claim.text} [{', '.join(record.id for record in claim.evidence)}]"

    async def search(self, call: corpus_tools.Search) -> str:
        return await corpus_tools.search(self.episode, call)

    async def read(self, call: calls.Read) -> str:
        excerpt = await corpus_tools.read(self.episode, call)
        source = self.bank.add_source(excerpt.document, excerpt.start_line, excerpt.end_line, excerpt.text)
        self.episode.note("read", **source.citation())
        return f"Source {source.id}: {excerpt.text}"

    async def add_evidence(self, call: calls.AddEvidence) -> str:
        record = self.admit(call)
        self.episode.note("admitted", **record.citation())
        return f"Admitted as {record.id}."

    async def revise_evidence(self, call: calls.ReviseEvidence) -> str:
        old = self.bank.citable(call.evidence)
        old.superseded_by = new = self.admit(call)
        self._last_corrected_turn = self.episode.used.turns
        self.episode.note("revised", supersedes=old.id, **new.citation())
        return f"Admitted as {new.id}, which supersedes {old.id}."

    async def retract_evidence(self, call: calls.RetractEvidence) -> str:
        records = [self.bank.citable(evidence_id) for evidence_id in dict.fromkeys(call.evidence)]
        for record in records:
            record.retracted = True
            self.episode.note("retracted", evidence=record.id)
        self._last_corrected_turn = self.episode.used.turns
        return " ".join(f"{record.id} is retracted." for record in records)

    async def update_conclusions(self, call: calls.UpdateConclusions) -> str:
        # Rule 4: the model must see the result of a correction before it changes its conclusions.
        if self._last_corrected_turn == self.episode.used.turns:
            raise Refused(
                "Evidence was corrected in this turn. See the result; update conclusions in your next turn."
            )
        old = self.conclusions
        self.conclusions = new = ConclusionState(
            old.judgments if call.judgments is None else self._claims(call.judgments),
            old.hypotheses if call.hypotheses is None else self._claims(call.hypotheses),
            old.gaps if call.gaps is None else call.gaps,
        )
        for kind, claims, earlier in (
            ("judgment", new.judgments, old.judgments),
            ("hypothesis", new.hypotheses, old.hypotheses),
        ):
            for claim in claims:
                if claim not in earlier:
                    self.note_citation(kind, claim.text, claim.evidence)
        return "Conclusions updated."

    async def update_notes(self, call: calls.UpdateNotes) -> str:
        self.notes = call.notes.strip()
        return "Notes updated."

    async def calculate(self, call: calls.Calculate) -> str:
        records = self.cite(call.evidence)
        result, succeeded = await corpus_tools.calculate(self.episode, call.code)
        if succeeded:
            self.note_citation("calculation", result, records)
        return result

    async def submit(self, call: calls.Submit) -> Finish[Answer]:
        records = self.cite(call.evidence)
        self.note_citation("answer", call.answer, records)
        return Finish(Answer(call.answer, tuple(record.citation() for record in records)))

    async def submit_with_sources(self, call: calls.SubmitWithSources) -> Finish[Answer]:
        sources = [self.bank.source(source_id) for source_id in dict.fromkeys(call.sources)]
        return Finish(Answer(call.answer, tuple(source.citation() for source in sources)))

    def answer_in_prose(self, text: str) -> Answer:
        return Answer(text)

    def admit(self, call: calls.AddEvidence | calls.ReviseEvidence) -> Evidence:
        return self.bank.add(self.bank.source(call.source), call.fact, {})

    def cite(self, ids: list[str]) -> tuple[Evidence, ...]:
        return tuple(self.bank.citable(evidence_id) for evidence_id in dict.fromkeys(ids))

    def note_citation(self, by: str, text: str, records: tuple[Evidence, ...]) -> None:
        if records:
            self.episode.note("cited", evidence=[record.id for record in records], by=by, text=text)

    def _claims(self, given: list[calls.CitedClaim]) -> list[Claim]:
        return [Claim(each.claim, self.cite(each.evidence)) for each in given]
