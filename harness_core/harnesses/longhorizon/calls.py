"""What the manager and the auditor hand in. A docstring or description here is what the model reads.

Text beyond a bound is refused, so that its writer shortens it and nothing is ever cut out of a report.
"""

from functools import cache
from typing import Annotated, Literal, get_args

from pydantic import Field, JsonValue, StringConstraints, create_model

from harness_core.tools import Arguments

RecordKind = Literal["requirement", "artifact", "fact"]
Status = Literal["completed", "pending", "blocked", "untrusted"]
Decision = Literal["execute", "done", "blocked", "ask"]

Id = Annotated[str, StringConstraints(strip_whitespace=True, to_upper=True)]
Line = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=600)]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=6000)]


class NewRecord(Arguments):
    kind: RecordKind
    text: Line


class StatusChange(Arguments):
    record: Id
    status: Status
    audit: int | None = Field(None, description="For completed: the audit that last verified the record")


class Amendment(Arguments):
    record: Id
    text: Line = Field(description="What the task really asks for")


class Contract(Arguments):
    """One bounded piece of work for the executor."""

    goal: Text
    criteria: list[Line] = Field(min_length=1, max_length=12, description="What the auditor is to check")
    boundaries: Line | None = Field(None, description="What the executor must leave alone")
    audits: list[int] = Field(default_factory=list, max_length=4, description="Audits that it needs to read")


class DesktopContract(Contract):
    __doc__ = Contract.__doc__

    work: Literal["gui", "shell"] = Field(description="Where the work is mainly done")


class Decide(Arguments):
    """Update the state and decide what happens next. If any part is refused, none takes effect."""

    add: list[NewRecord] = Field(default_factory=list, description="New records, which start as pending")
    update: list[StatusChange] = Field(default_factory=list)
    amend: list[Amendment] = Field(
        default_factory=list,
        description="New wording for requirements that the last audit found not asked for",
    )
    drop: list[Id] = Field(
        default_factory=list, description="Such requirements, and artifacts and facts that no longer matter"
    )
    decision: Decision
    contract: Contract | None = None
    message: Text | None = Field(None, description="For ask, the question. For blocked, the reason")


@cache
def decide_arguments(*, has_desktop: bool, has_user: bool) -> type[Decide]:
    """The arguments of `decide`. Without a user, `ask` is hidden but parses, so a refusal can explain."""
    offered: list[JsonValue] = [each for each in get_args(Decision) if has_user or each != "ask"]
    return create_model(
        "Decide",
        __base__=Decide,
        __doc__=Decide.__doc__,
        decision=(Decision, Field(json_schema_extra={"enum": offered})),
        contract=(DesktopContract | None, None) if has_desktop else (Contract | None, None),
    )


class ReadAudit(Arguments):
    """Read an earlier audit in full."""

    audit: int


class ReadLive(Arguments):
    """Read the end of a file, or list a folder, on the real machine as it is now: a service's log, say."""

    path: str


class HandInAudit(Arguments):
    """Hand in your audit, and stop."""

    findings: Text = Field(description="What you checked, what you saw, and what is still wrong or missing")
    verified: list[Id] = Field(description="Ids of the records that you saw to hold now")
    refuted: list[Id] = Field(default_factory=list, description="Ids of the records that you saw not to hold")
    not_asked: list[Id] = Field(
        default_factory=list, description="Ids of requirements that, as worded, the task does not ask for"
    )
    facts: list[Line] = Field(
        default_factory=list, max_length=8, description="New facts that you saw and that later rounds need"
    )
    contract_met: bool
    task_complete: bool = Field(description="All that the task itself asks for holds now")
    answer: Text | None = Field(
        None, description="If the task is complete: its final answer, or one sentence if it asks for none"
    )
