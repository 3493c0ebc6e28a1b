"""Recognises a tool call that reached us as text, because the server did not parse it."""

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from harness_core.messages import Message, ToolSchema

REASON = "the model's tool calls arrived as text, so the server does not parse them"
REMEDY = (
    "Turn on the server's tool parser for this model (vLLM: --enable-auto-tool-choice "
    "--tool-call-parser NAME; SGLang: --tool-call-parser; llama.cpp: --jinja)."
)

# What opens a call for Hermes, Qwen, GLM, Mistral, Llama, Kimi, DeepSeek, MiniMax, gpt-oss, Phi
# and InternLM.
_OPENS = re.compile(
    r"<\|?(?:\w+:)?tool_?call\w*\|?>|<function[= ]|<invoke |\[TOOL_CALLS\]|<\|python_tag\|>"
    r"|<\uff5c(?:tool\u2581|DSML)|to=functions\.|```tool_code|\bfunctools(?=\[)|<\|plugin\|>",
    re.IGNORECASE,
)
_CHARACTERS_TO_THE_NAME = 120
_FENCE = re.compile(r"\A\s*```\w*|```\s*\Z")
# Llama's call in Python's syntax, and Mistral's once the server has taken its special tokens out.
_NAMED_CALL = re.compile(r'\[(\w+)\(.*\)\]|(\w+)\{".*\}', re.DOTALL)


@dataclass
class TextCalls:
    """Watches one attempt for an endpoint whose tool calls only ever arrive as unparsed text."""

    _parsing: set[str] = field(default_factory=set)
    _unheard: set[str] = field(default_factory=set)

    @property
    def endpoint(self) -> str | None:
        """An endpoint that has sent tool calls as text and never a parsed one, if there is any."""
        return min(self._unheard - self._parsing, default=None)

    def note_reply(self, endpoint: str, message: Message, tools: Sequence[ToolSchema]) -> None:
        if message.tool_calls:
            self._parsing.add(endpoint)
        elif tools and holds_a_call(message.text, {tool.name for tool in tools}):
            self._unheard.add(endpoint)

    def note_effect(self) -> None:
        """A harness that runs a tool after such a reply evidently parses the text itself, so all is well."""
        self._parsing |= self._unheard


def holds_a_call(text: str, tool_names: Collection[str]) -> bool:
    """Whether the text holds a well-formed call. A garbled one is the model's mistake."""
    if mark := _OPENS.search(text):
        rest = text[mark.end() :].lstrip()
        if rest.startswith(("{", "[{")):
            return _is_a_json_call(rest, tool_names)
        return any(
            word in tool_names for word in re.findall(r"[\w-]+", rest[:_CHARACTERS_TO_THE_NAME], re.ASCII)
        )
    # Llama and some others write a call with no mark around it.
    bare = _FENCE.sub("", text).strip()
    if named := _NAMED_CALL.fullmatch(bare):
        return (named[1] or named[2]) in tool_names
    return _is_a_json_call(bare, tool_names)


def _is_a_json_call(text: str, tool_names: Collection[str]) -> bool:
    try:
        value: Any = json.JSONDecoder().raw_decode(text)[0]
    except (ValueError, RecursionError):
        return False
    call = value[0] if value and isinstance(value, list) else value
    has_arguments = isinstance(call, dict) and ("arguments" in call or "parameters" in call)
    return has_arguments and str(call.get("name")) in tool_names
