"""Keeps each request equal to the previous one with more at its end.

Providers cache by prefix, bind signed reasoning to all that precedes it, and may drop the reasoning from
before the last user message. So a harness's notices are appended to the last tool result, and never removed.
Code that must edit the history starts a new conversation, without the old reasoning.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from harness_core.messages import REASONING_IN, Message, ToolSchema

_IMAGE_DROPPED = "\n(Its picture is no longer shown.)"
# Alibaba refuses a request of more than 6 MiB, and the text needs room too.
_MOST_IMAGE_BYTES = 4_500_000


def add_notice(history: list[Message], notice: str) -> None:
    """Tells the model something at the end of the last message, which must not have been answered yet."""
    if not history or history[-1].speaker not in ("tool", "user"):
        history.append(Message("user"))
    last = history[-1]
    added = f"\n\n{notice}" if last.text else notice
    history[-1] = replace(last, text=last.text + added, notice_length=last.notice_length + len(added))


def with_notices_folded(messages: Sequence[Message]) -> list[Message]:
    """Appends each user message that directly follows a tool result to that result, as a notice."""
    folded: list[Message] = []
    for message in messages:
        if message.speaker == "user" and not message.images and folded and folded[-1].speaker == "tool":
            add_notice(folded, message.text)
        else:
            folded.append(message)
    return folded


def start_anew(history: list[Message]) -> None:
    """Removes the model's reasoning from `history`. Call it after editing earlier messages.

    Some providers sign the model's reasoning, and refuse a request if the messages before it have changed.
    """
    history[:] = [_without_reasoning(each) if each.speaker == "assistant" else each for each in history]


def drop_old_images(history: list[Message], most: int) -> None:
    """Keeps the tools' pictures within `most` and a size limit, by dropping the oldest.

    It drops all but a third at once, because each drop costs the provider's cache and the earlier reasoning.
    """
    shown = [index for index, message in enumerate(history) if message.images and message.speaker == "tool"]
    sizes = [sum(len(image.data_url) for image in history[index].images) for index in shown]
    fitting = sum(sum(sizes[start:]) <= _MOST_IMAGE_BYTES for start in range(len(sizes)))
    most = max(min(most, fitting), 1)
    if len(shown) > most:
        last_reply = max(index for index, message in enumerate(history) if message.speaker == "assistant")
        unseen = sum(index > last_reply for index in shown)
        for index in shown[: -min(most, max(most // 3, unseen, 1))]:
            message = history[index]
            history[index] = replace(message.with_own_text(message.own_text + _IMAGE_DROPPED), images=())
        start_anew(history)


class SignedReasoning:
    """Remembers what preceded each of Claude's signed replies, and leaves the reasoning out if that changes.

    Claude would refuse the request. This covers harnesses and outside agents that edit their own history.
    """

    def __init__(self) -> None:
        # For each reply's id, the hashes of the requests that it answered.
        self._requests: dict[str, set[int]] = {}

    def remember(self, reply: Message, messages: Sequence[Message], tools: Sequence[ToolSchema]) -> None:
        if _is_bound(reply.provider_fields):
            prefix = _hash_of(tools)
            for message in messages:
                prefix = hash((prefix, message.id))
            self._requests.setdefault(reply.id, set()).add(prefix)

    def sendable(self, messages: Sequence[Message], tools: Sequence[ToolSchema]) -> Sequence[Message]:
        if not self._requests:
            return messages
        sendable, prefix = [], _hash_of(tools)
        for message in messages:
            is_stale = prefix not in self._requests.get(message.id, (prefix,))
            sendable.append(_without_reasoning(message) if is_stale else message)
            prefix = hash((prefix, sendable[-1].id))
        return sendable


def _hash_of(tools: Sequence[ToolSchema]) -> int:
    return hash(repr(list(tools)))


def _is_bound(fields: dict[str, Any]) -> bool:
    details = fields.get("reasoning_details") or ()
    return "thinking_blocks" in fields or any("claude" in _format_of(each) for each in details)


def _without_reasoning(reply: Message) -> Message:
    """Removes the reasoning, but keeps Gemini's signatures and the empty field that DeepSeek requires."""
    given = reply.provider_fields
    kept = {name: value for name, value in given.items() if name == "extra_content"}
    if signatures := [each for each in given.get("reasoning_details") or () if _is_gemini_signature(each)]:
        kept["reasoning_details"] = signatures
    came_in = given.get(REASONING_IN, ["reasoning_content"] if reply.reasoning else [])
    if "reasoning_content" in came_in and not given.keys() & {"thinking_blocks", "reasoning_items"}:
        kept[REASONING_IN] = ["reasoning_content"]
    is_unchanged = not reply.reasoning and kept == given
    return reply if is_unchanged else replace(reply, reasoning="", provider_fields=kept)


def _is_gemini_signature(detail: Any) -> bool:
    return "gemini" in _format_of(detail) and "data" in detail


def _format_of(detail: Any) -> str:
    """OpenRouter names each piece of reasoning's origin, as in `anthropic-claude-v1`."""
    return str(detail.get("format")) if isinstance(detail, dict) else ""
