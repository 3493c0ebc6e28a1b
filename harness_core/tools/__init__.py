"""Tools that a model can call: their arguments, their schemas and their results."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from harness_core.messages import Image, ToolCall, ToolSchema

_LISTED_PROBLEMS = 5


class Arguments(BaseModel):
    """A subclass's docstring is the tool's description, and its fields are the tool's arguments."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, defer_build=True)


class Refused(Exception):
    """The call was not carried out. The message goes to the model, and says what to do next."""


@dataclass(frozen=True)
class Shown:
    """A result with pictures."""

    text: str
    images: tuple[Image, ...]


ValueT = TypeVar("ValueT")
ArgumentsT = TypeVar("ArgumentsT", bound=Arguments)


@dataclass(frozen=True)
class Finish(Generic[ValueT]):
    """A result that ends the tool loop with this value."""

    value: ValueT


@dataclass(frozen=True)
class Tool(Generic[ArgumentsT]):
    """A tool for a model. `run` gets the validated arguments, and returns text, `Shown` or `Finish`."""

    name: str
    arguments: type[ArgumentsT]
    run: Callable[[ArgumentsT], Awaitable[str | Shown | Finish[Any]]]
    # In place of the docstring of `arguments`.
    description: str | None = None

    @property
    def schema(self) -> ToolSchema:
        return _schema(self.name, self.arguments, self.description)

    def parse(self, call: ToolCall) -> ArgumentsT:
        if call.parsed_arguments is None:
            raise Refused(
                "The arguments were not a complete JSON object; they may have been cut off. "
                f"Call {self.name} again with valid, shorter arguments."
            )
        try:
            return self.arguments.model_validate(call.parsed_arguments)
        except ValidationError as error:
            problems = [
                f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
                for problem in error.errors()[:_LISTED_PROBLEMS]
            ]
            names = ", ".join(self.arguments.model_fields)
            raise Refused(f"{'; '.join(problems)}. Call {self.name} again; it takes: {names}.") from None


@cache
def _schema(name: str, arguments: type[Arguments], description: str | None) -> ToolSchema:
    schema = arguments.model_json_schema()
    parameters = _plain(schema, schema.pop("$defs", {}))
    parameters.pop("description", None)
    description = description or inspect.getdoc(arguments) or ""
    if description == Arguments.__doc__:  # The class has no docstring of its own, and inherits ours.
        description = ""
    return ToolSchema(name, " ".join(description.split()), parameters)


def _plain(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """Without references, titles and null branches, which cost tokens and which some servers refuse."""
    plain = {key: value for key, value in schema.items() if key != "title" and value is not None}
    if reference := plain.pop("$ref", None):
        return _plain(definitions[reference.rpartition("/")[2]], definitions) | plain
    if branches := plain.pop("anyOf", None):
        branches = [_plain(branch, definitions) for branch in branches if branch != {"type": "null"}]
        return (branches[0] if len(branches) == 1 else {"anyOf": branches}) | plain
    if "items" in plain:
        plain["items"] = _plain(plain["items"], definitions)
    if "properties" in plain:
        plain["properties"] = {key: _plain(value, definitions) for key, value in plain["properties"].items()}
    return plain
