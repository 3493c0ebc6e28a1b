"""The messages of a conversation, independent of any provider's format."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import orjson

from harness_core.digests import digest
from harness_core.pictures import data_url

Speaker = Literal["system", "user", "assistant", "tool"]

# Two keys of a reply's `provider_fields` are ours. This one lists the fields in which its reasoning came,
# unless that was the usual `reasoning_content`.
REASONING_IN = "reasoning_in"
# This one holds the server's words on a call that it could not parse.
MALFORMED_CALL = "malformed_call"


@dataclass(frozen=True)
class ToolCall:
    """A model's call of a tool."""

    id: str
    name: str
    # As the model wrote them, which need not be valid JSON.
    arguments: str
    # What the provider wants back with the call, such as a thought signature.
    provider_fields: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def parsed_arguments(self) -> dict[str, Any] | None:
        """`None` if the arguments are not a JSON object."""
        try:
            parsed = orjson.loads(self.arguments.strip() or "{}")
        except orjson.JSONDecodeError:
            return None
        return parsed if isinstance(parsed, dict) else None


@dataclass(frozen=True)
class Image:
    """A picture in a message or in a tool's result."""

    content: bytes = field(repr=False)
    media_type: str = "image/png"

    @cached_property
    def file_name(self) -> str:
        return f"{digest(self.content)}.{self.media_type.removeprefix('image/')}"

    @cached_property
    def data_url(self) -> str:
        return data_url(self.content, self.media_type)


@dataclass(frozen=True)
class Message:
    """One message of a conversation, as in `Message("user", text)`."""

    speaker: Speaker
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    # For a tool's result, the call that it answers.
    call_id: str | None = None
    images: tuple[Image, ...] = ()
    reasoning: str = ""
    # What the provider wants back with the message, such as signed thinking blocks.
    provider_fields: dict[str, Any] = field(default_factory=dict)
    # Only in traces of release 0.1: a state display that was sent once after the history and then dropped.
    transient: bool = False
    # How many characters at the end of the text are notices of the harness, such as its state.
    notice_length: int = 0

    @property
    def own_text(self) -> str:
        """Without the notices."""
        return self.text[: len(self.text) - self.notice_length]

    def with_own_text(self, text: str) -> "Message":
        return replace(self, text=text + self.text[len(self.own_text) :])

    @cached_property
    def details(self) -> dict[str, Any]:
        """All but the speaker and the text, as JSON data."""
        calls = [
            {"id": call.id, "name": call.name, "arguments": call.arguments}
            | ({"provider_fields": call.provider_fields} if call.provider_fields else {})
            for call in self.tool_calls
        ]
        details = {
            "tool_calls": calls,
            "call_id": self.call_id,
            "images": [image.file_name for image in self.images],
            "reasoning": self.reasoning,
            "provider_fields": self.provider_fields,
            "transient": self.transient,
            "notice_length": self.notice_length,
        }
        return {name: value for name, value in details.items() if value}

    @cached_property
    def encodings(self) -> dict[str, bytes]:
        """Where a transport keeps this message in its own format, to use again in later requests."""
        return {}

    @cached_property
    def _encoded(self) -> tuple[str, int]:
        encoded = orjson.dumps([self.speaker, self.text, self.details], option=orjson.OPT_SORT_KEYS)
        return digest(encoded), len(encoded)

    @cached_property
    def id(self) -> str:
        return self._encoded[0]

    @cached_property
    def size_in_bytes(self) -> int:
        """Images aside."""
        return self._encoded[1]


@dataclass(frozen=True)
class ToolSchema:
    """A tool as a model sees it."""

    name: str
    description: str
    parameters: dict[str, Any]

    @cached_property
    def function(self) -> dict[str, Any]:
        return {"name": self.name, "description": self.description, "parameters": self.parameters}


@dataclass(frozen=True)
class Usage:
    # Tokens read from and written to the provider's cache are part of the input.
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    cache_write_tokens: int = 0
    # Part of the output.
    reasoning_tokens: int = 0


@dataclass(frozen=True)
class Reply:
    """What `ask_model` returns: the model's message, and the tokens that it took."""

    message: Message
    usage: Usage
    # The reply reached the output limit before it was complete.
    cut_off: bool = False
