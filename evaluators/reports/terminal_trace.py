"""One episode as plain text. What a model or a document wrote is indented, and cannot act on a terminal."""

from collections import Counter
from collections.abc import Iterable, Iterator

from evaluators.reports.episode_facts import aside, reply_spend, result_facts
from evaluators.reports.figures import counted
from evaluators.reports.lookup import FoundEpisode
from evaluators.reports.tables import one_line
from evaluators.store import Store
from evaluators.traces import Step, Trace

_SHOWN_LINES = 8
_SHOWN_CHARACTERS = 200
_LABEL_WIDTH = 12
# Only these facts may be shortened.
_CUT_FACTS = ("Cites", "Grader says")


class TraceWriter:
    """Yields the lines of each section. Called again as the trace grows, it yields only the new lines."""

    def __init__(self, store: Store, full: bool) -> None:
        self._store = store
        self._full = full
        self._call_numbers: dict[str, int] = {}
        self._has_cut = False
        self._attempt = 0
        self._written: Counter[tuple[str, ...]] = Counter()

    def heading(self, episode: FoundEpisode) -> Iterator[str]:
        cell, row = episode.cell, episode.row
        yield from self._field("Episode", episode.id)
        yield from self._field("Cell", cell.describe(episode.telling_keys))
        yield from self._field("Task", f"{cell.benchmark} {row['task_id']}, repeat {row['repeat']}")
        yield from self._field("Question", episode.task["question"], whole=True)
        yield ""

    def turns(self, trace: Trace) -> Iterator[str]:
        if trace.events and trace.events[-1].attempt != self._attempt:
            if self._written:
                yield from ("", "The episode has started again.", "")
            self._attempt, self._written = trace.events[-1].attempt, Counter()
        seen: Counter[tuple[str, ...]] = Counter()
        for _, lines in sorted(self._entries(trace), key=lambda entry: entry[0]):
            seen[lines] += 1
            if seen[lines] > self._written[lines]:
                yield from lines[1:] if lines[:1] == ("",) and not self._written else lines
                self._written[lines] += 1

    def ending(self, episode: FoundEpisode, trace: Trace) -> Iterator[str]:
        if trace.evidence:
            yield from ("", "Evidence")
        for life in trace.evidence:
            yield from self._field(f"  {life.id}", str(life.fact))
            for name in ("quote", "value"):
                if name in life.record:
                    yield from self._field("", f"{name}: {life.record[name]}")
            for each in life.happenings:
                yield from self._field("", f"turn {each.turn:<4}{each.what:<11}{each.detail}".rstrip())
        if self._written:
            yield ""
        for label, text in result_facts(episode, trace).items():
            yield from self._field(label, text, whole=label not in _CUT_FACTS)
        if self._has_cut:
            yield from ("", "Some text was cut; --full shows all.")

    def _entries(self, trace: Trace) -> Iterator[tuple[int, tuple[str, ...]]]:
        """Yields each entry's position in the trace and its lines. Prompts come just before their reply."""
        for conversation in trace.conversations:
            # Only the first role decides this, so that a later role changes no line already printed.
            is_plain = conversation.role == trace.conversations[0].role == "agent"
            role = one_line(conversation.role)
            for index, step in enumerate(conversation.steps):
                opening = ("", f"A fresh context for the {role}") if index == 0 and not is_plain else ()
                yield step.sequence, (*opening, *self._step(step, "" if is_plain else f", {role}"))
        for event in trace.events:
            if found := aside(event):
                yield event.sequence, tuple(self._field(f"  {found[0]}", found[1]))

    def _step(self, step: Step, role: str) -> Iterable[str]:
        message, event = step.message, step.event
        if message.speaker == "assistant":
            cut_off = "; cut off" if event.data["cut_off"] else ""
            yield from ("", f"Turn {step.turn}{role} ({reply_spend(event)}{cut_off})")
            yield from self._field("  reasoning", message.reasoning)
            yield from self._field("  says", message.text)
            for number, call in enumerate(message.tool_calls, 1):
                self._call_numbers[call.id] = number
                yield from self._field(f"  call {number}", f"{call.name} {call.arguments}", whole=True)
        elif self._full or not message.transient:
            label: str = "state" if message.transient else message.speaker
            if message.call_id:
                label = f"result {self._call_numbers.get(message.call_id, '')}"
            own_length = len(message.text) - event.data.get("notice_length", 0)
            yield from self._field(f"  {label}", message.text[:own_length])
            if self._full:
                yield from self._field("  notice", message.text[own_length:].strip())
            yield from self._field(
                "  image", "\n".join(str(self._store.images / name) for name in step.images)
            )

    def _field(self, label: str, text: str | None, *, whole: bool = False) -> Iterator[str]:
        lines = text.strip("\n").replace("\r\n", "\n").expandtabs(4).split("\n") if text else []
        for index, line in enumerate(lines if whole or self._full else self._cut(lines)):
            yield f"{one_line('' if index else label):<{_LABEL_WIDTH - 1}} {one_line(line)}".rstrip()

    def _cut(self, lines: list[str]) -> list[str]:
        shown = [
            line if len(line) <= _SHOWN_CHARACTERS else f"{line[:_SHOWN_CHARACTERS]} [...]"
            for line in lines[:_SHOWN_LINES]
        ]
        if len(lines) > _SHOWN_LINES:
            shown.append(f"[{counted(len(lines) - _SHOWN_LINES, 'more line')}]")
        self._has_cut |= shown != lines
        return shown
