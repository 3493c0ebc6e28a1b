"""Repairs what a server's parser got wrong in a reply, wherever the intended meaning is unambiguous.

That covers special tokens or prefixes in a tool's name; arguments that are doubled, wrapped, encoded twice or
one brace short; a list passed as text; and a whole call left at the end of the reasoning. Anything else
reaches the tool, which tells the model what is wrong.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

import orjson

from harness_core.messages import ToolSchema

# How models mark their reasoning. It stays in the content when the server has no parser for it.
_OPENS = (
    r"<(?:\w+:)?think(?:ing)?>|<thought>|\[THINK\]|◁think▷|<\|channel>thought"
    r"|<\|channel\|>analysis<\|message\|>|<\|START_THINKING\|>|<\|begin_of_thought\|>"
)
_CLOSES = (
    r"</(?:\w+:)?think(?:ing)?>|</thought>|\[/THINK\]|◁/think▷|<channel\|>"
    r"|(?:<\|end\|>)?(?:<\|start\|>assistant)?<\|channel\|>final<\|message\|>|<\|END_THINKING\|>|<\|end_of_thought\|>"
    r"|assistantfinal"  # This is what remains of gpt-oss's marks when a server skips special tokens.
)
_MARK = re.compile(f"(?P<opens>{_OPENS})|{_CLOSES}")
_NAME_PREFIX = re.compile(r"^(?:\s|<[^<>]*>|\[TOOL_CALLS\]|to=|functions?[.:=/]|default_api[.:])+")
_NAME = re.compile(r"[\w-]+")
# What may follow a call's arguments: special tokens, closing tags, a code fence and surplus brackets.
_LEFTOVERS = re.compile(r"(?:[\s}\]`]|<[^<>]*>)*")
_FENCE = re.compile(r"\s*(?:```(?:json)?)?\s*")
_LENIENT = json.JSONDecoder(strict=False)  # It accepts a raw line break inside a string.
_TYPES: dict[str, type] = {"array": list, "object": dict}
_PARAMETER = re.compile(r"<parameter=([^<>]+)>\n?(.*?)\n?</parameter>", re.DOTALL)


def split_reasoning(content: str) -> tuple[str, str]:
    """The reasoning that was left in the content, and the rest.

    A block opens at the start of a line, and may never close. A mark that closes with nothing open ends a
    block which the chat template opened. Tags in the middle of a sentence are just text.
    """
    reasoning: list[str] = []
    text: list[str] = []
    start, is_open, is_quoted = 0, False, False
    for mark in _MARK.finditer(content):
        before = content[start : mark.start()]
        if mark["opens"]:
            if is_open or is_quoted or (is_quoted := bool(before.rpartition("\n")[2].strip())):
                continue
            text.append(before)
        elif is_quoted or (not is_open and before.endswith("`")):
            is_quoted = False
            continue
        elif is_open:
            reasoning.append(before)
        else:
            reasoning, text = [*reasoning, *text, before], []
        start, is_open = mark.end(), bool(mark["opens"])
    if not start:
        return "", content
    (reasoning if is_open else text).append(content[start:])
    return "\n".join(filter(None, map(str.strip, reasoning))), "".join(text).strip()


def repaired_name(name: str, tools: Mapping[str, ToolSchema]) -> str:
    """Turns a name such as `functions.search:0` or `search<|channel|>commentary` into `search`."""
    if name in tools or not (match := _NAME.match(_NAME_PREFIX.sub("", name))):
        return name
    bare = match[0]
    if bare not in tools and bare == 2 * bare[: len(bare) // 2]:
        bare = bare[: len(bare) // 2]
    is_alone = not match.string[match.end() :].startswith((".", "(", " ", ","))
    return bare if bare in tools and is_alone else name


def repaired_arguments(text: str, tool: ToolSchema, is_cut_off: bool) -> str:
    """A call's arguments as JSON text, unchanged unless there is exactly one way to repair them."""
    try:
        given = orjson.loads(text.strip() or "{}")
    except orjson.JSONDecodeError:
        given = None
    arguments = given if isinstance(given, dict) else _only_object(given if isinstance(given, str) else text)
    if arguments is None and not is_cut_off and text.rstrip().endswith(('"', "]", "}")):
        arguments = _only_object(text + "}")  # Streaming parsers lose the last piece.
    if arguments is None:
        return "{}" if text.strip() == "null" else text
    properties = tool.parameters.get("properties") or {}
    inner = arguments.get("arguments")
    is_wrapped = arguments.keys() <= {"name", "arguments"} and arguments.get("name", tool.name) == tool.name
    if is_wrapped and isinstance(inner, dict) and "arguments" not in properties:
        arguments = inner
    required = tool.parameters.get("required") or ()
    typed = {
        name: _typed(value, properties.get(name))
        for name, value in arguments.items()
        if name in required or not _is_null_as_text(value, properties.get(name))
    }
    return text if typed == given or not text.strip() else json.dumps(typed, ensure_ascii=False)


def call_in(reasoning: str, tools: Mapping[str, ToolSchema]) -> tuple[str, str] | None:
    """Finds a tool call at the end of reasoning that the model never closed: its name and arguments."""
    reasoning, closing = reasoning.rstrip(), "</tool_call>"
    before, opening, call = reasoning.removesuffix(closing).rpartition("<tool_call>")
    if not (opening and reasoning.endswith(closing)) or before.rstrip().endswith(closing):
        return None
    if function := re.fullmatch(r"\s*<function=([^<>]+)>(.*)</function>\s*", call, re.DOTALL):
        fields = {"name": function[1], "arguments": dict(_PARAMETER.findall(function[2]))}
    else:
        fields = _only_object(call) or {}
    name, arguments = fields.get("name"), fields.get("arguments")
    if not (isinstance(name, str) and name in tools and isinstance(arguments, dict)):
        return None
    return name, json.dumps(arguments, ensure_ascii=False)


def _only_object(text: str) -> dict[str, Any] | None:
    """The one JSON object in the text. Parsers repeat it, put `{}` before it, or leave tokens behind it."""
    found: dict[str, Any] | None = None
    place = _end_of(_FENCE, text, 0)
    while place < len(text):
        try:
            value, place = _LENIENT.raw_decode(text, place)
        except (ValueError, RecursionError):
            return None
        if isinstance(value, list) and len(value) == 1:
            [value] = value
        if not isinstance(value, dict) or (found and value and value != found):
            return None
        found = found or value
        place = _end_of(_LEFTOVERS, text, place)
    return found


def _end_of(pattern: re.Pattern[str], text: str, place: int) -> int:
    return match.end() if (match := pattern.match(text, place)) else place


def _typed(value: Any, schema: Any) -> Any:
    """Decodes a list or an object that a parser of XML-like calls has passed on as text."""
    if isinstance(value, str) and (wanted := _TYPES.get(_type_name(schema))):
        try:
            parsed = orjson.loads(value)
        except orjson.JSONDecodeError:
            return value
        return parsed if isinstance(parsed, wanted) else value
    return value


def _is_null_as_text(value: Any, schema: Any) -> bool:
    return value in ("null", "None") and _type_name(schema) in (*_TYPES, "integer", "number", "boolean")


def _type_name(schema: Any) -> str:
    return str(schema.get("type")) if isinstance(schema, dict) else ""
