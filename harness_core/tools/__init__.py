"""Tools that a model can call: their arguments, their schemas and their results."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from harness_core.messages import Image, ToolCall, ToolSchema

_LISTED_PROBLEMS = 5
_LEFT_OUT = ("title", "discriminator")


class Arguments(BaseModel):
    """A subclass's docstring is the tool's description, and its fields are the tool's arguments."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, defer_build=True)


class Refused(Exception):
    """Raise it in a tool to refuse a call. The model gets the message, which should say what to do next."""


@dataclass(frozen=True)
class Shown:
    """A tool's result that has pictures as well as text."""

    # The text of the result.
    text: str
    # The pictures, which the model sees after the text.
    images: tuple[Image, ...]


ValueT = TypeVar("ValueT")
ArgumentsT = TypeVar("ArgumentsT", bound=Arguments)


@dataclass(frozen=True)
class Finish(Generic[ValueT]):
    """A tool returns this to end `run_tool_loop`."""

    # What `run_tool_loop` returns, which is usually an `Answer`.
    value: ValueT


@dataclass(frozen=True)
class Tool(Generic[ArgumentsT]):
    """A tool for a model. `run` gets the validated arguments, and returns text, `Shown` or `Finish`."""

    # The name by which the model calls it.
    name: str
    # A subclass of `Arguments`, whose fields are the tool's arguments.
    arguments: type[ArgumentsT]
    # An async function that carries out one call. It may raise `Refused`.
    run: Callable[[ArgumentsT], Awaitable[str | Shown | Finish[Any]]]
    # What the model is told about the tool. The default is the docstring of `arguments`.
    description: str | None = None

    @property
    def schema(self) -> ToolSchema:
        """The name, description and JSON schema that the model is sent."""
        return _schema(self.name, self.arguments, self.description)

    def parse(self, call: ToolCall) -> ArgumentsT:
        """Validates a call's arguments. Raises `Refused`, with advice for the model, if they are wrong."""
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
    """Takes out references, titles and null branches, which cost tokens and which some servers refuse."""
    plain = {key: value for key, value in schema.items() if key not in _LEFT_OUT and value is not None}
    if reference := plain.pop("$ref", None):
        # A model that contains itself is spelled out once, and is any object below that.
        name = reference.rpartition("/")[2]
        referred = _plain(definitions[name], definitions | {name: {"type": "object"}})
        return referred | _plain(plain, definitions)
    if branches := plain.pop("anyOf", None):
        branches = [_plain(branch, definitions) for branch in branches if branch != {"type": "null"}]
        return (branches[0] if len(branches) == 1 else {"anyOf": branches}) | plain
    for key, inner in plain.items():
        if key in ("items", "additionalProperties", "propertyNames") and isinstance(inner, dict):
            plain[key] = _plain(inner, definitions)
        elif key in ("prefixItems", "oneOf"):
            plain[key] = [_plain(each, definitions) for each in inner]
        elif key == "properties":
            plain[key] = {name: _plain(each, definitions) for name, each in inner.items()}
    return plain
