"""The task's state, which lives outside every model's context, and the rules by which it changes."""

from collections import Counter
from dataclasses import dataclass, field, replace

from harness_core.harnesses.longhorizon.calls import (
    Amendment,
    Contract,
    Decide,
    HandInAudit,
    RecordKind,
    Status,
    StatusChange,
)
from harness_core.tools import Refused

# These bound the manager's context.
MOST_REQUIREMENTS = 40
MOST_OTHER_RECORDS = 40
_UNLESS = "unless the last audit lists it as not asked for. A contract can have the auditor check that"


@dataclass(frozen=True)
class Record:
    id: str
    kind: RecordKind
    text: str
    status: Status = "pending"
    # The audits that its status rests on.
    audits: tuple[int, ...] = ()
    # For a requirement that was reworded, the audit that allowed it.
    amended_after: int | None = None


@dataclass(frozen=True)
class Audit:
    """What came of one contract. Its number is its round's."""

    number: int
    contract: Contract
    # Why the executor stopped without a report, if it did.
    executor_failure: str | None
    # `None` if the audit is void.
    report: HandInAudit | None
    void_reason: str | None = None
    # What the auditor of a void audit had to say. It is a lead for the manager, and no evidence.
    remarks: str | None = None
    # What changed on the real machine while it was audited.
    side_effects: str | None = None


@dataclass
class State:
    records: dict[str, Record] = field(default_factory=dict)
    # Each round of the executor gets an audit, if only a void one. So the last audit is always newer than all
    # the work.
    audits: dict[int, Audit] = field(default_factory=dict)
    # The audit that last verified each record, unless a later one refuted it.
    verified_by: dict[str, int] = field(default_factory=dict)
    _added: Counter[RecordKind] = field(default_factory=Counter)

    @property
    def requirements(self) -> list[Record]:
        return [record for record in self.records.values() if record.kind == "requirement"]

    @property
    def last_report(self) -> HandInAudit | None:
        return self.audits[max(self.audits)].report if self.audits else None

    @property
    def not_asked(self) -> list[str]:
        """The requirements that the last audit listed as not asked for, unless they were amended since."""
        flagged = self.last_report.not_asked if self.last_report else []
        return [
            record.id for record in self.requirements if record.id in flagged and not self._is_amended(record)
        ]

    def after(self, call: Decide) -> "State":
        """The state that a decision leads to. Raises `Refused`, and changes nothing, if it breaks a rule."""
        new = State(dict(self.records), dict(self.audits), dict(self.verified_by), self._added.copy())
        for added in call.add:
            new._add(added.kind, added.text)
        for amendment in call.amend:
            new._amend(amendment)
        for change in call.update:
            new._change(change)
        for record_id in dict.fromkeys(call.drop):
            new._drop(record_id)
        if call.decision in ("execute", "ask"):
            new._check_size()
        if call.decision == "execute":
            new._check_contract(call.contract)
        elif call.decision == "done" and (obstacle := new.obstacle_to_done()):
            raise Refused(obstacle)
        elif call.decision != "done" and not call.message:
            raise Refused(f"The decision {call.decision} needs a message.")
        return new

    def obstacle_to_done(self) -> str | None:
        report = self.last_report
        if report is None:
            return (
                "done needs a valid audit since the executor last worked. "
                "Execute a contract, if only one that changes nothing."
            )
        if not report.task_complete:
            return f"Audit {max(self.audits)} did not find the whole task complete. Execute what is missing."
        if still_open := [record.id for record in self.requirements if record.status != "completed"]:
            not_asked = ", ".join(self.not_asked)
            advice = f" The task does not ask for {not_asked}: drop it." if not_asked else ""
            return (
                f"done needs every requirement completed, and these are not: {', '.join(still_open)}.{advice}"
            )
        return None

    def check_report(self, report: HandInAudit) -> None:
        for record_id in (*report.verified, *report.refuted):
            self._record(record_id)
        if both := sorted(set(report.verified) & set(report.refuted)):
            raise Refused(f"{', '.join(both)} cannot be both verified and refuted.")
        for record_id in report.not_asked:
            if self._record(record_id).kind != "requirement" or record_id in report.verified:
                raise Refused(
                    f"not_asked takes only requirements that you do not verify, so not {record_id}."
                )
        if not report.task_complete:
            return
        settled = {*report.verified, *report.not_asked}
        if unseen := [record.id for record in self.requirements if record.id not in settled]:
            raise Refused(
                f"task_complete needs every requirement verified in this audit, and these are not: "
                f"{', '.join(unseen)}. Check them, or set task_complete to false. One that misstates "
                "the task belongs in not_asked."
            )
        if not report.answer:
            raise Refused("task_complete needs the answer.")

    def enter(self, audit: Audit) -> None:
        """Records an audit. Its new facts become completed and what it refuted untrusted, at once."""
        self.audits[audit.number] = audit
        if audit.report is None:
            return
        for record_id in audit.report.refuted:
            self.verified_by.pop(record_id, None)
            record = self.records[record_id]
            if record.status == "completed" or record.kind != "requirement":
                self.records[record_id] = replace(record, status="untrusted", audits=(audit.number,))
        self.verified_by |= dict.fromkeys(audit.report.verified, audit.number)
        for text in audit.report.facts:
            fact = self._add("fact", text)
            self.verified_by[fact.id] = audit.number
            self._change(StatusChange(record=fact.id, status="completed", audit=audit.number))

    def settle_requirements(self) -> None:
        """Does for the last audit what a manager would, had there been another round."""
        for record_id in self.not_asked:
            self._drop(record_id)
        for record in self.requirements:
            if audit := self.verified_by.get(record.id):
                self._change(StatusChange(record=record.id, status="completed", audit=audit))

    def audit(self, number: int) -> Audit:
        if number not in self.audits:
            known = ", ".join(map(str, self.audits)) or "none yet"
            raise Refused(f"There is no audit {number}. The audits are: {known}.")
        return self.audits[number]

    def _add(self, kind: RecordKind, text: str) -> Record:
        for record in self.records.values():
            if (record.kind, record.text) == (kind, text):
                return record
        self._added[kind] += 1
        record = Record(f"{kind[0].upper()}{self._added[kind]}", kind, text)
        self.records[record.id] = record
        return record

    def _change(self, change: StatusChange) -> None:
        record = self._record(change.record)
        if change.status == "completed":
            self._check_completion(record, change.audit)
        cited = () if change.audit is None else (self.audit(change.audit).number,)
        kept = record.audits if record.status == change.status else ()
        audits = tuple(sorted({*kept, *cited}))
        self.records[record.id] = replace(record, status=change.status, audits=audits)

    def _check_completion(self, record: Record, cited: int | None) -> None:
        latest = self.verified_by.get(record.id)
        if latest is None:
            raise Refused(
                f"{record.id} cannot be completed: no audit has verified it, or a later one refuted it."
            )
        if cited != latest:
            raise Refused(f"To complete {record.id}, cite the audit that last verified it: audit {latest}.")

    def _drop(self, record_id: str) -> None:
        if self._record(record_id).kind == "requirement" and record_id not in self.not_asked:
            raise Refused(f"{record_id} is a requirement, and a requirement cannot be dropped {_UNLESS}.")
        del self.records[record_id]

    def _amend(self, amendment: Amendment) -> None:
        record = self._record(amendment.record)
        if record.id not in self.not_asked:
            raise Refused(f"{record.id} cannot be amended {_UNLESS}.")
        # No audit has seen the new wording.
        self.verified_by.pop(record.id, None)
        self.records[record.id] = Record(
            record.id, record.kind, amendment.text, amended_after=max(self.audits)
        )

    def _is_amended(self, record: Record) -> bool:
        return record.amended_after == max(self.audits)

    def _check_contract(self, contract: Contract | None) -> None:
        if contract is None:
            raise Refused("The decision execute needs a contract.")
        if not self.requirements:
            raise Refused("The state has no requirement yet. Add the task's requirements in the same call.")
        for number in contract.audits:
            self.audit(number)

    def _check_size(self) -> None:
        if len(self.requirements) > MOST_REQUIREMENTS:
            raise Refused(
                f"The state holds at most {MOST_REQUIREMENTS} requirements. Add fewer, broader ones."
            )
        if (excess := len(self.records) - len(self.requirements) - MOST_OTHER_RECORDS) > 0:
            raise Refused(f"The state holds at most {MOST_OTHER_RECORDS} artifacts and facts. Drop {excess}.")

    def _record(self, record_id: str) -> Record:
        if record_id not in self.records:
            known = ", ".join(self.records) or "none yet"
            raise Refused(f"There is no record '{record_id}'. The records are: {known}.")
        return self.records[record_id]
