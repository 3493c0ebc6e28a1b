"""Reads episodes' events back from a store: conversations, notes and the evidence life cycle."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from itertools import chain, islice, repeat
from typing import Any, NamedTuple, cast

import orjson
import pyarrow as pa

from evaluators.store import Store, spans
from harness_core.messages import Message, Speaker, ToolCall
from harness_core.trace.events import Event, Kind

_EVENTS_AT_ONCE = 1024
_KINDS = {kind.value: kind for kind in Kind}
# Looking up an enum's member is slow, and these are compared with every event of a store.
_MESSAGE, _REPLY, _NOTE, _TOOLS = Kind.MESSAGE, Kind.REPLY, Kind.NOTE, Kind.TOOLS


@dataclass(slots=True)
class StoredEvent(Event):
    attempt: int = 1
    sequence: int = 0
    # The number of model replies in this attempt so far, over all roles and including this event.
    turn: int = 0


class Step(NamedTuple):
    """One message of a conversation."""

    # For a model's message this is the reply, with its tokens, cost and backbone.
    event: StoredEvent
    # The turn number. A tool's result has the turn of its call, and a prompt that of the preceding reply.
    turn: int
    # The step's place among the episode's events, for merging conversations and notes.
    sequence: int

    @property
    def speaker(self) -> Speaker:
        return _speaker(self.event)

    @property
    def message(self) -> Message:
        """The message without its images."""
        return _message(self.event)

    @property
    def images(self) -> list[str]:
        """The names of files in `Store.images`."""
        return list(self.event.data.get("images", ()))


@dataclass
class Conversation:
    """One context of one role. A role that is started afresh has a conversation for each start."""

    role: str
    steps: list[Step] = field(default_factory=list)
    # The OpenAI function schemas last offered.
    tools: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class Happening:
    turn: int
    # read, admitted, cited, stale, revised or retracted
    what: str
    detail: str


@dataclass
class EvidenceLife:
    """One record of LongHarness's EvidenceBank, from the read behind it to its last use."""

    id: str
    fact: str
    # As the harness noted it: `source`, `document`, `start_line`, `end_line`, and any `quote` and `value`.
    record: dict[str, Any]
    happenings: list[Happening]


@dataclass
class Trace:
    episode_id: str
    # The events of every attempt, in order.
    all_events: list[StoredEvent]

    @cached_property
    def events(self) -> list[StoredEvent]:
        """The events of the last attempt, which is the one that counts. The properties below use these."""
        last = self.all_events[-1].attempt if self.all_events else None
        return [event for event in self.all_events if event.attempt == last]

    @cached_property
    def notes(self) -> list[StoredEvent]:
        return [event for event in self.events if event.kind == _NOTE]

    @cached_property
    def conversations(self) -> list[Conversation]:
        """The conversations, in the order in which they began."""
        builder = _ConversationBuilder()
        for event in self.events:
            builder.add(event)
        return builder.conversations

    @cached_property
    def evidence(self) -> list[EvidenceLife]:
        """The evidence records, in the order of admission. Ids repeat if LongHarness ran more than once."""
        lives: list[EvidenceLife] = []
        by_id: dict[tuple[str, str], EvidenceLife] = {}
        reads: dict[tuple[str, str], Happening] = {}
        for note in self.notes:
            data, role, turn = note.data, note.role, note.turn
            # Other harnesses are free to use the same names for their notes.
            match note.name, data:
                case "read", {"source": str(source), "document": name, "start_line": start, "end_line": end}:
                    reads[role, source] = Happening(turn, "read", f"{source}: {name}, lines {start}-{end}")
                case "admitted" | "revised", {"evidence": str(new), "fact": fact, "source": str(source)} if (
                    role, source
                ) in reads:  # fmt: skip
                    old = by_id.get((role, data.get("supersedes", "")))
                    admission = Happening(turn, "admitted", f"in place of {old.id}" if old else "")
                    lives.append(EvidenceLife(new, fact, data, [reads[role, source], admission]))
                    by_id[role, new] = lives[-1]
                    if old:
                        old.happenings.append(Happening(turn, "revised", f"superseded by {new}"))
                case "retracted", {"evidence": str(cited)} if (role, cited) in by_id:
                    by_id[role, cited].happenings.append(Happening(turn, "retracted", ""))
                case "cited" | "stale", {"evidence": list(ids), "by": by, "text": text}:
                    for life in filter(None, (by_id.get((role, str(each))) for each in ids)):
                        life.happenings.append(Happening(turn, note.name, f"{by}: {text}"))
        return lives


def read_traces(
    store: Store, episode_ids: Sequence[str] | None = None, data_set: str = "events"
) -> Iterator[Trace]:
    """Yields traces in no particular order, one file at a time. Episodes without events are skipped."""
    for table in store.trace_files(data_set, episode_ids):
        events = chain.from_iterable(map(stored_events, table.to_batches(_EVENTS_AT_ONCE)))
        for episode_id, start, end in spans(table):
            yield Trace(episode_id, list(islice(events, end - start)))


def stored_events(rows: pa.Table | pa.RecordBatch) -> list[StoredEvent]:
    """Builds events from rows of `events/`, column by column, which is far faster than row by row."""
    columns = {
        name: rows[name].to_pylist() for name in rows.column_names if name not in ("episode_id", "time")
    }
    columns |= {
        "kind": map(_KINDS.__getitem__, columns["kind"]),
        "data": map(orjson.loads, columns["data"]),
        "call": repeat(None),
        "time": (microseconds / 1e6 for microseconds in rows["time"].cast(pa.int64()).to_pylist()),
    }
    return list(map(StoredEvent, *(columns[each.name] for each in fields(StoredEvent))))


def read_trace(store: Store, episode_id: str, data_set: str = "events") -> Trace:
    """Reads one episode's trace. For a judge's trace, pass a grade's id and `data_set="judge_events"`."""
    return next(read_traces(store, [episode_id], data_set), Trace(episode_id, []))


@dataclass
class _Thread:
    conversation: Conversation | None = None
    # The ids of its last reply's tool calls that have no result yet.
    open_calls: set[str | None] = field(default_factory=set)
    # The message ids in its last request.
    request: list[str] = field(default_factory=list)
    # The message ids in its conversation: all of them, and those added since its last reply.
    shown: set[str] = field(default_factory=set)
    shown_since_reply: set[str] = field(default_factory=set)


class _ConversationBuilder:
    def __init__(self) -> None:
        self.conversations: list[Conversation] = []
        self._messages: dict[str, StoredEvent] = {}
        self._tools: dict[str, list[dict[str, Any]]] = {}
        # The threads by role and number. The one that was answered last is at the end.
        self._threads: dict[tuple[str, int], _Thread] = {}

    def add(self, event: StoredEvent) -> None:
        if event.kind == _TOOLS:
            self._tools[event.key] = event.data["functions"]
        elif event.kind == _MESSAGE:
            self._messages[event.key] = event
            # Tool results are added here, because a conversation's last results appear in no request.
            if event.name == "tool" and (thread := self._awaiting(event)):
                self._show(thread, event.key, event.turn, event.sequence)
        elif event.kind == _REPLY:
            place = event.role, event.data.get("thread", 0)
            thread = self._threads.pop(place) if place in self._threads else _Thread()
            self._threads[place] = thread
            self._add_request(thread, event)
            if "ending" not in event.data:
                self._messages[event.data["message"]] = event
                self._show(thread, event.data["message"], event.turn, event.sequence)
                thread.shown_since_reply.clear()

    def _awaiting(self, result: StoredEvent) -> _Thread | None:
        for (role, _), thread in reversed(self._threads.items()):
            if role == result.role and result.data.get("call_id") in thread.open_calls:
                return thread
        return None

    def _add_request(self, thread: _Thread, reply: StoredEvent) -> None:
        kept = reply.data["kept"]
        is_retry = thread.request[kept:] == reply.data["added"] == [] and bool(thread.shown_since_reply)
        thread.request[kept:] = reply.data["added"]
        speakers = (_speaker(self._messages[key]) for key in reversed(thread.request))
        unanswered = next((count for count, speaker in enumerate(speakers) if speaker == "assistant"), None)
        if thread.conversation is None or (unanswered is None and not is_retry):
            thread.conversation = Conversation(reply.role)
            thread.open_calls, thread.shown, thread.shown_since_reply = set(), set(), set()
            self.conversations.append(thread.conversation)
            new = thread.request
        else:
            tail = len(thread.request) - (unanswered or 0)
            # Messages that the harness inserted when it rewrote its history, such as a summary.
            inserted = [
                key
                for key in thread.request[kept:tail]
                if key not in thread.shown and _speaker(self._messages[key]) in ("system", "user")
            ]
            new = inserted + [key for key in thread.request[tail:] if key not in thread.shown_since_reply]
        thread.conversation.tools = self._tools.get(reply.data["tools"], [])
        for key in new:
            self._show(thread, key, reply.turn - ("ending" not in reply.data), reply.sequence)

    def _show(self, thread: _Thread, key: str, turn: int, sequence: int) -> None:
        assert thread.conversation is not None
        event = self._messages[key]
        thread.conversation.steps.append(Step(event, turn, sequence))
        if _speaker(event) == "assistant":
            thread.open_calls = {call["id"] for call in event.data.get("tool_calls", ())}
        else:
            thread.open_calls.discard(event.data.get("call_id"))
        thread.shown.add(key)
        thread.shown_since_reply.add(key)


def _speaker(event: StoredEvent) -> Speaker:
    return "assistant" if event.kind == _REPLY else cast(Speaker, event.name)


def _message(event: StoredEvent) -> Message:
    data = event.data
    return Message(
        _speaker(event),
        event.text,
        tuple(ToolCall(**call) for call in data.get("tool_calls", ())),
        data.get("call_id"),
        reasoning=data.get("reasoning", ""),
        provider_fields=data.get("provider_fields", {}),
        transient=data.get("transient", False),
    )
