"""The messages of a conversation, independent of any provider's format."""

from collections.abc import Sequence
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

    # The id that the result of this call must carry as its `call_id`.
    id: str
    # The tool's name.
    name: str
    # The arguments as the model wrote them, which need not be valid JSON.
    arguments: str
    # What the provider wants back with the call, such as a thought signature.
    provider_fields: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def parsed_arguments(self) -> dict[str, Any] | None:
        """The arguments as a dict, or `None` if they are not a JSON object."""
        try:
            parsed = orjson.loads(self.arguments.strip() or "{}")
        except orjson.JSONDecodeError:
            return None
        return parsed if isinstance(parsed, dict) else None


@dataclass(frozen=True)
class Image:
    """A picture in a message or in a tool's result."""

    # The bytes of the image file.
    content: bytes = field(repr=False)
    # Its format, such as `image/png` or `image/jpeg`.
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

    # Who wrote it: `system`, `user`, `assistant` (the model) or `tool`.
    speaker: Speaker
    # Its text. For a reply, this does not include the reasoning.
    text: str = ""
    # The tools that the model called in this reply, in order.
    tool_calls: tuple[ToolCall, ...] = ()
    # For a tool's result, the call that it answers.
    call_id: str | None = None
    # Pictures that go with the text.
    images: tuple[Image, ...] = ()
    # The model's reasoning, if the provider shows it.
    reasoning: str = ""
    # What the provider wants back with the message, such as signed thinking blocks.
    provider_fields: dict[str, Any] = field(default_factory=dict)
    # Only in traces of release 0.1: a state display that was sent once after the history and then dropped.
    transient: bool = False
    # How many characters at the end of the text are notices of the harness, such as its state.
    notice_length: int = 0

    @property
    def own_text(self) -> str:
        """The text without the notices that the harness has appended."""
        return self.text[: len(self.text) - self.notice_length]

    def with_own_text(self, text: str) -> "Message":
        return replace(self, text=text + self.text[len(self.own_text) :])

    @cached_property
    def details(self) -> dict[str, Any]:
        """Every field but the speaker and the text, as JSON data."""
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
        """A hash of the content, under which the trace stores the message once."""
        return self._encoded[0]

    @cached_property
    def size_in_bytes(self) -> int:
        """The size as JSON, without the images."""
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
    # These are included in `output_tokens`.
    reasoning_tokens: int = 0


@dataclass(frozen=True)
class Reply:
    """What `ask_model` returns: the model's message, and the tokens that it took."""

    # The model's message. Append it to the history to continue the conversation.
    message: Message
    # The counts of input, cached and output tokens.
    usage: Usage
    # Whether the reply reached the output limit before it was complete.
    cut_off: bool = False


def request_bytes(messages: Sequence[Message], tools: Sequence[ToolSchema]) -> int:
    """The size of a request's text and tool definitions, without its images."""
    size = sum(message.size_in_bytes for message in messages)
    return size + len(orjson.dumps([tool.function for tool in tools]))
