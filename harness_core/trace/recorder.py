"""Writes conversations to a journal, each message once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson

from harness_core.atomic import write_once
from harness_core.digests import digest
from harness_core.messages import Message, Reply, ToolCall, ToolSchema, Usage
from harness_core.trace.events import Event, Kind
from harness_core.trace.journal import Journal


@dataclass
class _Thread:
    """One of a role's conversations. A role has several at once if the harness runs it in parallel."""

    number: int
    # The message ids of its last request, and the id of the reply.
    request: list[str] = field(default_factory=list)
    reply: str | None = None
    is_waiting: bool = False


class Recorder:
    def __init__(self, journal: Journal, images: Path) -> None:
        self.journal = journal
        self._images = images
        self._stored: set[str] = set()
        # Each role's threads are kept by number, and the one that was answered last comes last.
        self._threads: dict[str, dict[int, _Thread]] = defaultdict(dict)

    def message(self, role: str, message: Message) -> None:
        if message.id not in self._stored:
            self._store(role, message)

    def _store(self, role: str, message: Message) -> None:
        for image in message.images:
            write_once(self._images / image.file_name, image.content)
        self.journal.replay.record(
            Event(Kind.MESSAGE, role, message.speaker, message.id, message.text, message.details)
        )
        self._stored.add(message.id)

    def request(self, role: str, messages: Sequence[Message], tools: Sequence[ToolSchema]) -> tuple[str, str]:
        """Stores what is new in a request. Returns its key, and the id of its set of tools."""
        functions = [tool.function for tool in tools]
        tools_id = digest(orjson.dumps(functions)) if tools else ""
        if tools and tools_id not in self._stored:
            self.journal.replay.record(Event(Kind.TOOLS, role, key=tools_id, data={"functions": functions}))
            self._stored.add(tools_id)
        for message in messages:
            if message.id not in self._stored:
                self._store(role, message)
        return self.journal.key_of([role, tools_id, [message.id for message in messages]]), tools_id

    @contextmanager
    def sending(self, role: str, messages: Sequence[Message]) -> Iterator[dict[str, Any]]:
        """Reserves a thread during a call, and yields what the request keeps of it and adds to it."""
        ids = [message.id for message in messages]
        thread = self._thread_for(role, messages, ids)
        kept = shared_prefix(ids, thread.request)
        thread.is_waiting = True
        try:
            yield {"kept": kept, "added": ids[kept:]} | ({"thread": thread.number} if thread.number else {})
        finally:
            thread.is_waiting = False

    def _thread_for(self, role: str, messages: Sequence[Message], ids: list[str]) -> _Thread:
        threads = self._threads[role]
        free = [thread for thread in reversed(threads.values()) if not thread.is_waiting]
        last_reply = next((each.id for each in reversed(messages) if each.speaker == "assistant"), None)
        for thread in free:
            is_retry = thread.reply is None and thread.request == ids
            if is_retry or (last_reply and thread.reply == last_reply):
                return thread
        if last_reply and free:  # The harness has rewritten its history.
            return free[0]
        number = max(threads, default=-1) + 1
        return threads.setdefault(number, _Thread(number))

    def reply(self, event: Event) -> Reply:
        """Live and replayed replies both come from their events, so the two cannot differ."""
        data = event.data
        message = Message(
            "assistant",
            event.text,
            tuple(ToolCall(**call) for call in data.get("tool_calls", ())),
            reasoning=data.get("reasoning", ""),
            provider_fields=data.get("provider_fields", {}),
        )
        self._stored.add(message.id)
        threads, number = self._threads[event.role], data.get("thread", 0)
        earlier = threads.pop(number, _Thread(number)).request
        answered = None if "ending" in data else message.id
        threads[number] = _Thread(number, earlier[: data["kept"]] + data["added"], answered)
        usage = Usage(event.input_tokens, event.cached_tokens, event.output_tokens)
        return Reply(message, usage, data.get("cut_off", False))


def shared_prefix(first: Sequence[object], second: Sequence[object]) -> int:
    if first[: len(second)] == second:  # A conversation mostly just grows.
        return len(second)
    pairs = zip(first, second, strict=False)
    return next(
        (index for index, (one, other) in enumerate(pairs) if one != other), min(len(first), len(second))
    )
