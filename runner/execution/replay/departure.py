"""Says where, and how, a harness first does something other than its trace did."""

import difflib
from collections.abc import Sequence
from itertools import islice

import orjson

from harness_core.trace.events import Event, Kind

_MOST_LINES = 60
_MOST_CHARACTERS = 300


def describe_departure(recorded: Event | None, made: Sequence[Event], step: Event | None) -> list[str]:
    """Describes the first difference between a harness and its trace, as lines of text.

    `recorded` is the trace's next step, which the harness did not take, or None at the trace's end. `made`
    are the messages, tools and notes that the harness produced and the trace lacks at this point. `step` is
    the model call or effect that the harness asked for instead, or None if it ended.
    """
    # Extra notes change nothing that the model sees, so they are not a difference.
    own = [event for event in made if event.kind != Kind.NOTE]
    alike = (event for event in [*made, *filter(None, [step])] if recorded and _are_alike(event, recorded))
    if recorded and (instead := next(alike, None)) and (lines := _difference(recorded, instead)):
        return [f"{_name(recorded).capitalize()} is different:", *lines]
    instead = own[0] if own else step
    if recorded and instead and recorded.kind == instead.kind == Kind.REPLY and recorded.role == instead.role:
        return ["It sends the model the same texts, but not the same choice or order of them."]
    lines = [f"The trace has {_name(recorded)}:", *_shown(recorded)] if recorded else ["The trace has ended."]
    return lines + (
        [f"The harness has {_name(instead)}:", *_shown(instead)] if instead else ["The harness ends."]
    )


def _are_alike(one: Event, other: Event) -> bool:
    return (one.kind, one.name) == (other.kind, other.name) and one.kind != Kind.REPLY


def _name(event: Event) -> str:
    names = {
        Kind.MESSAGE: f"the {event.name} message",
        Kind.TOOLS: "the set of tools",
        Kind.NOTE: f"the note '{event.name}'",
        Kind.REPLY: f"a call to the model as the {event.role}",
    }
    return names.get(event.kind, f"the step '{event.name}'")


def _content(event: Event) -> list[str]:
    if event.kind == Kind.REPLY:
        return []
    if event.kind == Kind.MESSAGE:
        return event.text.split("\n")
    data = event.data.get("request") if event.kind == Kind.EFFECT else event.data
    return orjson.dumps(data, option=orjson.OPT_INDENT_2).decode().split("\n")


def _shown(event: Event) -> list[str]:
    return [f"  {line[:_MOST_CHARACTERS]}" for line in _content(event)[: _MOST_LINES // 6]]


def _difference(recorded: Event, made: Event) -> list[str]:
    lines = difflib.unified_diff(_content(recorded), _content(made), "trace", "now", lineterm="", n=2)
    return list(islice(lines, _MOST_LINES))
