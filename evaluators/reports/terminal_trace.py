"""One episode as plain text. What a model or a document wrote is indented, and cannot act on a terminal."""

from collections.abc import Iterator
from typing import Any

import orjson

from evaluators.analysis.results import GRADE_REASON
from evaluators.reports.figures import counted, dollars
from evaluators.reports.lookup import FoundEpisode
from evaluators.reports.tables import one_line
from evaluators.store import Store
from evaluators.traces import Step, StoredEvent, Trace
from harness_core.trace.events import Kind

_SHOWN_LINES = 8
_SHOWN_CHARACTERS = 200
_LABEL_WIDTH = 12


def trace_as_text(episode: FoundEpisode, trace: Trace, store: Store, *, full: bool) -> str:
    writer = _Writer(store, full)
    sections = [
        writer.heading(episode),
        writer.turns(trace),
        writer.evidence(trace),
        writer.result(episode, trace),
    ]
    text = "\n\n".join(filter(None, ("\n".join(section) for section in sections)))
    return text + ("\n\nSome text was cut; --full shows all." if writer.has_cut else "")


class _Writer:
    def __init__(self, store: Store, full: bool) -> None:
        self._store = store
        self._full = full
        self._call_numbers: dict[str, int] = {}
        self.has_cut = False

    def heading(self, episode: FoundEpisode) -> Iterator[str]:
        cell, row = episode.cell, episode.row
        yield from self._field("Episode", episode.id)
        yield from self._field("Cell", cell.describe(episode.telling_keys))
        yield from self._field("Task", f"{cell.benchmark} {row['task_id']}, repeat {row['repeat']}")
        yield from self._field("Question", episode.task["question"], whole=True)

    def turns(self, trace: Trace) -> Iterator[str]:
        has_roles = len({conversation.role for conversation in trace.conversations}) > 1
        # A role's prompts come just before the reply that they brought, and are shown with it.
        entries: list[tuple[int, list[str]]] = []
        for conversation in trace.conversations:
            role = one_line(conversation.role)
            for index, step in enumerate(conversation.steps):
                lines = list(self._step(step, f", {role}" if has_roles else ""))
                if has_roles and index == 0:
                    lines = ["", f"A fresh context for the {role}", *lines]
                entries.append((step.sequence, lines))
        entries += [(event.sequence, list(self._aside(event))) for event in trace.events]
        lines = [line for _, lines in sorted(entries, key=lambda entry: entry[0]) for line in lines]
        yield from lines[1:] if lines[:1] == [""] else lines

    def evidence(self, trace: Trace) -> Iterator[str]:
        if trace.evidence:
            yield "Evidence"
        for life in trace.evidence:
            yield from self._field(f"  {life.id}", str(life.fact))
            for name in ("quote", "value"):
                if name in life.record:
                    yield from self._field("", f"{name}: {life.record[name]}")
            for each in life.happenings:
                yield from self._field("", f"turn {each.turn:<4}{each.what:<11}{each.detail}".rstrip())

    def result(self, episode: FoundEpisode, trace: Trace) -> Iterator[str]:
        row, task = episode.row, episode.task
        yield from self._field(
            "Outcome", ": ".join(filter(None, [row["outcome"], row["reason"]])), whole=True
        )
        yield from self._field(
            "Traceback", trace.events[-1].data.get("traceback") if trace.events else None, whole=True
        )
        yield from self._field("Answer", row["answer"], whole=True)
        yield from self._field("Cites", "\n".join(map(_citation, orjson.loads(row["citations"]))))
        yield from self._field("Key", task["answer"], whole=True)
        yield from self._field("Superseded", task["superseded_answer"], whole=True)
        if row["scored"]:
            scores = ", ".join(
                f"{name} {score:g}"
                for name in episode.results.metrics
                if (score := row[f"metric:{name}"]) is not None
            )
            yield from self._field(
                "Grade",
                f"{scores}, by {'a person' if row['person_reason'] else episode.results.grading.label}",
            )
        else:
            yield from self._field("Grade", f"none: {row['missing']}")
        if row["person_reason"]:
            yield from self._field("", row["person_reason"], whole=True)
            yield from self._field(
                "Grader", f"{row['grader_scores'] or 'no grade'}, by {episode.results.grading.label}"
            )
        yield from self._field("", row[GRADE_REASON])
        yield from self._field("Withdrawn", row["withdrawal"], whole=True)
        used = [
            counted(row["turns"], "turn"),
            f"searches {row['searches']}",
            f"tokens read {row['read_tokens']:,}",
        ]
        yield from self._field("Used", ", ".join(used if row["searches"] or row["read_tokens"] else used[:1]))
        attempts = f", over {row['attempts']} attempts; the last is shown" if row["attempts"] > 1 else ""
        spend = _spend(row["input_tokens"], row["cached_tokens"], row["output_tokens"], row["cost_usd"])
        yield from self._field("Spent", spend + attempts)

    def _step(self, step: Step, role: str) -> Iterator[str]:
        message, event = step.message, step.event
        if message.speaker == "assistant":
            spend = _spend(event.input_tokens, event.cached_tokens, event.output_tokens, event.cost_usd)
            yield from ("", f"Turn {step.turn}{role} ({spend}{'; cut off' if event.data['cut_off'] else ''})")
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

    def _aside(self, event: StoredEvent) -> Iterator[str]:
        if event.kind == Kind.NOTE:
            details = (f"{name}={_plain(value)}" for name, value in event.data.items())
            yield from self._field("  note", " ".join([event.name, *details]))
        elif event.kind == Kind.FAILURE or (event.kind == Kind.REPLY and "ending" in event.data):
            yield from self._field("  failed", f"{event.data.get('ending', event.name)}: {event.text}")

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
        self.has_cut |= shown != lines
        return shown


def _spend(input_tokens: int, cached_tokens: int, output_tokens: int, cost_usd: float | None) -> str:
    cached = f" ({cached_tokens:,} cached)" if cached_tokens else ""
    cost = "cost unknown" if cost_usd is None else dollars(cost_usd)
    return f"{input_tokens:,} tokens in{cached}, {output_tokens:,} out, {cost}"


def _citation(citation: dict[str, Any]) -> str:
    match citation:
        case {"source": source, "document": document, "start_line": start, "end_line": end}:
            evidence = f"{citation['evidence']} from " if "evidence" in citation else ""
            return f"{evidence}{source}: {document}, lines {start}-{end}"
    return _plain(citation)


def _plain(value: object) -> str:
    return orjson.dumps(value).decode()
