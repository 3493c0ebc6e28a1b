"""Puts the events of a streamed reply together into the reply that the server would have sent whole."""

from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import orjson

from harness_core.backbones.wire import MOST_BYTES_PER_TOKEN, REASONING_FIELDS, Json

_TEXT_FIELDS = frozenset({"content", "refusal", *REASONING_FIELDS})
# The fields of a block of reasoning that arrive in pieces.
_BLOCK_TEXTS = ("text", "summary", "thinking")


class Stream(ABC):
    # Roughly how many bytes of output have arrived.
    size = 0
    # The server has said that nothing follows.
    has_ended = False

    @abstractmethod
    def add(self, event: Json) -> None: ...

    @property
    @abstractmethod
    def is_complete(self) -> bool:
        """Whether the model has finished. A reply that stops before then is a fragment."""

    @abstractmethod
    def whole(self) -> Json: ...

    @property
    def fewest_tokens(self) -> int:
        """A lower bound on the output so far. The providers' own APIs keep to limits, and need none."""
        return 0


@dataclass
class _Call:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    other_fields: Json = field(default_factory=dict)

    @property
    def has_whole_arguments(self) -> bool:
        if not (self.arguments and self.arguments[-1].rstrip().endswith("}")):
            return False
        try:
            return isinstance(orjson.loads("".join(self.arguments)), dict)
        except (orjson.JSONDecodeError, UnicodeError):
            return False

    def whole(self) -> Json:
        function = {"name": self.name, "arguments": "".join(self.arguments)}
        return {**self.other_fields, "id": self.id, "function": function}


class ChatStream(Stream):
    def __init__(self) -> None:
        self._texts: defaultdict[str, list[Any]] = defaultdict(list)
        self._blocks: defaultdict[str, list[Json]] = defaultdict(list)
        self._other_fields: Json = {}
        self._calls: list[_Call] = []
        self._call_at_index: dict[object, _Call] = {}
        self._ending: Json = {}
        self._usage: Json = {}
        self._model: str | None = None

    def add(self, event: Json) -> None:
        self._model = event.get("model") or self._model
        if usage := event.get("usage") or ("x_groq" in event and event["x_groq"].get("usage")):
            self._add_usage(usage)
        for choice in event.get("choices") or ():
            if choice.get("finish_reason") not in (None, "", "null"):
                # Proxies close a stream with "stop", even after a chunk which said that it was cut off.
                if self._ending.get("finish_reason", "stop") in ("stop", "tool_calls"):
                    self._ending = choice
                self._add_usage(choice.get("usage") or {})  # Moonshot reports it here.
            # A few servers send the whole message as their only chunk.
            delta = choice.get("delta") or (not self.size and choice.get("message")) or {}
            for name, value in delta.items():
                if value is None:
                    continue
                if name in _TEXT_FIELDS:
                    pieces = self._texts[name]
                    if value:
                        pieces.append(value)
                        self.size += len(value if type(value) is str else str(value))
                elif name != "role":
                    self._add_field(name, value)

    @property
    def is_complete(self) -> bool:
        has_whole_calls = bool(self._calls) and all(call.has_whole_arguments for call in self._calls)
        return bool(self._ending) or (self.has_ended and has_whole_calls)

    @property
    def fewest_tokens(self) -> int:
        # Some servers send the same reasoning in several fields.
        copies = sum(bool(self._texts.get(name)) for name in REASONING_FIELDS) + len(self._blocks)
        return self.size // (MOST_BYTES_PER_TOKEN * max(copies, 1))

    def whole(self) -> Json:
        message = {**self._other_fields, "tool_calls": [call.whole() for call in self._calls]}
        message |= {name: _joined_blocks(blocks) for name, blocks in self._blocks.items()}
        message |= {name: _joined_content(pieces) for name, pieces in self._texts.items()}
        choice = {"finish_reason": "tool_calls", **self._ending, "message": message}
        return {"model": self._model, "choices": [choice], "usage": self._usage}

    def _add_usage(self, usage: Json) -> None:
        """Counts are running totals, and a later chunk may leave some of them out."""
        self._usage |= {name: value for name, value in usage.items() if value}

    def _add_field(self, name: str, value: Any) -> None:
        if name == "tool_calls":
            for piece in value:
                self._add_to_call(piece)
        elif name in ("reasoning_details", "thinking_blocks"):
            self._blocks[name] += value
            self.size += sum(len(each) for block in value for each in block.values() if type(each) is str)
        elif name == "extra_content":
            self._other_fields[name] = value

    def _add_to_call(self, piece: Json) -> None:
        function = piece.get("function") or {}
        name, arguments = function.get("name") or "", function.get("arguments") or ""
        if not isinstance(arguments, str):
            arguments = orjson.dumps(arguments).decode()
        index, call_id = piece.get("index"), str(piece.get("id") or "")
        call = self._call_at_index.get(index)
        if call is None and self._calls and not (name or call_id):
            call = self._calls[-1]  # Some servers count the index up with each piece.
        if call is None or (name and call.name and _starts_another(call, call_id, arguments)):
            call = self._call_at_index[index] = _Call()
            self._calls.append(call)
            self.size += 100
        call.id = call.id or call_id
        if name != call.name:  # A name may come in pieces, or again with each piece.
            call.name += name
            self.size += len(name)
        if arguments:
            call.arguments.append(arguments)
            self.size += len(arguments)
        for key in piece.keys() & {"extra_content", "provider_specific_fields"}:
            call.other_fields[key] = piece[key] or call.other_fields.get(key)


def _starts_another(call: _Call, call_id: str, arguments: str) -> bool:
    """Whether a piece starts a new call. Indexes and ids alone cannot tell: servers misuse both."""
    has_new_id = call_id not in ("", call.id)
    if call.arguments:
        return (has_new_id or bool(arguments)) and call.has_whole_arguments
    return has_new_id and not arguments


def _joined_content(pieces: list[Any]) -> str | list[Json]:
    """Mistral streams lists of thinking parts, and then plain text."""
    if all(type(piece) is str for piece in pieces):
        return "".join(pieces)
    parts = [[{"type": "text", "text": piece}] if isinstance(piece, str) else piece for piece in pieces]
    return _joined_blocks([part for some in parts for part in some])


def _joined_blocks(pieces: list[Json]) -> list[Json]:
    """A signature covers a whole block, so the pieces of each block must go back as one."""
    groups: list[list[Json]] = []
    for piece in pieces:
        last = groups[-1][-1] if groups else None
        if (
            last
            and all(last.get(key) == piece.get(key) for key in ("type", "index", "thought"))
            and not (last.get("signature") or "data" in piece)
        ):
            groups[-1].append(piece)
        else:
            groups.append([piece])
    blocks = []
    for group in groups:
        block = group[0] | {key: value for piece in group for key, value in piece.items() if value}
        for key in block.keys() & _BLOCK_TEXTS:
            block[key] = _joined_content([piece[key] for piece in group if piece.get(key)])
        blocks.append(block)
    return blocks
