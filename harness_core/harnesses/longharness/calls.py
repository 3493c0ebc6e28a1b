"""The arguments of LongHarness's tools. A docstring here is what the model reads."""

import re
from contextlib import suppress
from typing import Annotated, Any

import orjson
from pydantic import (
    AfterValidator,
    AliasChoices,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    WithJsonSchema,
    model_validator,
)

from harness_core.harnesses import corpus_tools
from harness_core.tools import Arguments


def _in_capitals(given: str) -> str:
    given = given.strip()
    return given.upper() if given[1:].isdigit() else given


def as_list(given: object) -> object:
    """Models also write a list as JSON text, or give its one member alone."""
    if isinstance(given, str) and given.lstrip().startswith(("[", "{")):
        with suppress(orjson.JSONDecodeError):
            given = orjson.loads(given)
    return [] if given in (None, "") else given if isinstance(given, list) else [given]


def _as_ids(given: object) -> object:
    """Accepts a list of ids that the model wrote as text, as in "E1, E2"."""
    return re.findall(r"[^\s,;\[\]'\"]+", given) if isinstance(given, str) else as_list(given)


def _as_one(given: object) -> object:
    return given[0] if isinstance(given, list) and len(given) == 1 else given


Id = Annotated[str, BeforeValidator(_as_one), AfterValidator(_in_capitals)]
Ids = Annotated[list[Id], BeforeValidator(_as_ids)]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Read(corpus_tools.Read):
    """Read lines of a document. Returns them with a source id."""


class _Record(Arguments):
    @model_validator(mode="before")
    @classmethod
    def _pass_over_what_is_not_checked(cls, given: Any) -> Any:
        unused = {"quote", "value"} - cls.model_fields.keys()
        return (
            {name: given[name] for name in given if name not in unused} if isinstance(given, dict) else given
        )


class AddEvidence(_Record):
    """Record a fact that you have read. Returns an evidence id."""

    source: Id = Field(description="A source id from read, such as S1")
    fact: Text = Field(description="One sentence that says what the source states, with the value")


class ReviseEvidence(_Record):
    """Replace evidence that is wrong or out of date. Returns a new evidence id."""

    evidence: Id
    source: Id
    fact: Text


class RetractEvidence(Arguments):
    """Withdraw evidence, with no replacement."""

    evidence: Annotated[Ids, Field(min_length=1), WithJsonSchema({"type": "string"})]


class CitedClaim(Arguments):
    claim: Text
    evidence: Ids = Field(default_factory=list)


class UpdateConclusions(Arguments):
    """Update your conclusions. Each list that you give replaces the old one."""

    judgments: Annotated[list[CitedClaim], BeforeValidator(as_list)] | None = None
    hypotheses: Annotated[list[CitedClaim], BeforeValidator(as_list)] | None = None
    gaps: Annotated[list[str], BeforeValidator(as_list)] | None = None


class UpdateNotes(Arguments):
    """Replace your notes with this text."""

    notes: str


class Calculate(corpus_tools.Calculate):
    __doc__ = str(corpus_tools.Calculate.__doc__)

    evidence: Ids = Field(default_factory=list, description="The ids of the evidence that it uses")


class Submit(Arguments):
    """Give the final answer, bare, with the ids of the evidence that it rests on, and stop."""

    # The model is asked to cite, but no rule refuses an answer that cites nothing.
    model_config = ConfigDict(json_schema_extra={"required": ["answer", "evidence"]})

    answer: Text
    evidence: Ids = Field(default_factory=list, description="Bare ids, such as E1")


class SubmitWithSources(Arguments):
    """Give the final answer, bare, with the ids of the sources that it rests on, and stop."""

    model_config = ConfigDict(json_schema_extra={"required": ["answer", "sources"]})

    answer: Text
    sources: Ids = Field(default_factory=list, validation_alias=AliasChoices("sources", "evidence"))
