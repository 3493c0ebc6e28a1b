"""The arguments that the checks add. A check that is switched off adds none."""

import re
from functools import cache
from types import GenericAlias
from typing import Annotated, Any

from pydantic import (
    BeforeValidator,
    Field,
    FiniteFloat,
    ValidationError,
    WithJsonSchema,
    WrapValidator,
    create_model,
)
from pydantic.json_schema import SkipJsonSchema

from harness_core.harnesses.longharness import calls
from harness_core.harnesses.longharness.verified.numbers import numbers_in, readings_in
from harness_core.tools import Arguments

_LONGEST_QUOTE = 20_000
_LONGEST_SERIES = 2000
_READINGS_TRIED = 10
# Around one number may stand its sign, currency, a footnote's letter and, after it, its unit.
_BEFORE_A_NUMBER = re.compile(r"[^\w\[]*+(?:[a-z]|USD?)?[^\w\[]*+")
_NUMBERS_ALONE = re.compile(r"(?:[\[\]\s,;|.$%\"'\d]|(?<!\d)-)+")


def _as_printed(given: object) -> object:
    """Models also write a value as text: "$4,100r million", "[4100, 3900]". Other text stays text."""
    if not isinstance(given, str) or len(given) > _LONGEST_QUOTE:
        return given
    if "[" in given and " " not in given:
        given = given.replace(",", ", ")
    for number in readings_in(given)[:_READINGS_TRIED]:
        if _BEFORE_A_NUMBER.fullmatch(given, 0, number.start) and not re.search(r"\d", given[number.end :]):
            return min(number.values)
    if _NUMBERS_ALONE.fullmatch(given):
        return [number.values[0] for number in numbers_in(given)]
    return given or None


def _one_complaint(given: Any, validate: Any) -> Any:
    try:
        return validate(_as_printed(given))
    except ValidationError:
        raise ValueError(
            f"give a number, or a list of 1 to {_LONGEST_SERIES:,} numbers; leave it out if there is none"
        ) from None


_Number = Annotated[FiniteFloat, BeforeValidator(_as_printed)]
# The limits stay out of the schemas, since a server that makes a grammar of one spells out each repetition.
_Series = Annotated[
    list[_Number],
    Field(min_length=1, max_length=_LONGEST_SERIES),
    WithJsonSchema({"type": "array", "items": {"type": "number"}}),
]
_Quote = Annotated[calls.Text, Field(max_length=_LONGEST_QUOTE), WithJsonSchema({"type": "string"})]
_Words = SkipJsonSchema[Annotated[calls.Text, Field(strict=True, max_length=_LONGEST_QUOTE)]]
_Value = Annotated[FiniteFloat | _Series | _Words | None, WrapValidator(_one_complaint)]


class Calculate(calls.Calculate):
    __doc__ = f"{calls.Calculate.__doc__} Ids such as E1 and C1 are variables that hold their values."


@cache
def evidence_calls(*, quote: bool, value: bool, more: bool) -> tuple[type[Arguments], type[Arguments]]:
    """The arguments of add_evidence and of revise_evidence."""
    fields: dict[str, Any] = {}
    if quote:
        fields["quote"] = (_Quote, Field(description="Text of the source"))
    if value:
        fields["value"] = (_Value, Field(None, description="The number, or a list for a series"))
    add = _extended(calls.AddEvidence, **fields)
    if more:
        further = GenericAlias(list, create_model("Record", __base__=add))
        described: Any = Field(default_factory=list, description="Further records to admit")
        add = _extended(add, more=(Annotated[further, BeforeValidator(calls.as_list)], described))
    return add, _extended(calls.ReviseEvidence, **fields)


def _extended(base: type[Arguments], **fields: Any) -> type[Arguments]:
    return create_model(base.__name__, __base__=base, __doc__=base.__doc__, **fields)
