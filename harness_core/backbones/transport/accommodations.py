"""Changes to a conversation that a few servers require. Each is made only after a server's refusal."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from harness_core.backbones.wire import REASONING_FIELDS, Json


@dataclass(frozen=True)
class Accommodation:
    # The server's words when it refuses a request that lacks this change.
    refusal: re.Pattern[str]
    change: Callable[[list[Json]], list[Json]]


def _alternating(messages: list[Json]) -> list[Json]:
    """Mistral's templates want a plain reply before each user message, such as the one with a screenshot."""
    changed: list[Json] = []
    awaits_reply = False
    for message in messages:
        if message["role"] == "user" and awaits_reply:
            changed.append({"role": "assistant", "content": "Go on."})
        if message["role"] in ("user", "assistant") and not message.get("tool_calls"):
            awaits_reply = message["role"] == "user"
        changed.append(message)
    return changed


def _with_reasoning(messages: list[Json]) -> list[Json]:
    """Kimi and DeepSeek want reasoning in every reply, even where a new conversation has left it out."""
    return [
        message | {"reasoning_content": message.get("reasoning_content") or " "}
        if message["role"] == "assistant"
        else message
        for message in messages
    ]


def _without_reasoning(messages: list[Json]) -> list[Json]:
    """Some servers refuse the very field in which they sent the reasoning."""
    return [{name: each[name] for name in each if name not in REASONING_FIELDS} for each in messages]


_UNKNOWN_FIELD = r"unsupported|not (permitted|allowed|supported)|extra_forbidden|unknown|unrecognized"
ACCOMMODATIONS = (
    Accommodation(re.compile(r"roles must alternate|role 'user' after role 'tool'"), _alternating),
    Accommodation(
        re.compile(
            r"missing .?reasoning_content|reasoning_content.{0,40}(is missing|must be passed back)", re.I
        ),
        _with_reasoning,
    ),
    Accommodation(
        re.compile(rf"^(?=.*messages)(?=.*\breasoning(_content|_text)?\b).*({_UNKNOWN_FIELD})", re.I | re.S),
        _without_reasoning,
    ),
)
