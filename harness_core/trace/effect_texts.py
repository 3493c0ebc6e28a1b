"""Stores an effect's text as a place in the tool's message that repeats it, and gets it back for a replay."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from harness_core.trace.events import Event, Kind

# In an effect's `data`: the id of the message that holds its text, and where that starts and ends.
_PLACE = "text_in"
# A message follows its effect closely. An effect that none repeats keeps its text.
_MOST_WAITING = 16


def without_repeated_texts(events: Sequence[Event]) -> list[Event]:
    stored = list(events)
    waiting: deque[int] = deque(maxlen=_MOST_WAITING)
    for place, event in enumerate(events):
        if event.kind == Kind.ATTEMPT:
            waiting.clear()
        elif event.kind == Kind.EFFECT and event.text:
            waiting.append(place)
        elif event.kind == Kind.MESSAGE:
            for earlier in list(waiting):
                effect = events[earlier]
                if (start := event.text.find(effect.text)) >= 0:
                    where = [event.key, start, start + len(effect.text)]
                    stored[earlier] = replace(effect, text="", data=effect.data | {_PLACE: where})
                    waiting.remove(earlier)
    return stored


def with_texts(events: Sequence[Event]) -> list[Event]:
    """Undoes `without_repeated_texts`."""
    texts = {event.key: event.text for event in events if event.kind == Kind.MESSAGE}
    whole = []
    for event in events:
        if event.kind == Kind.EFFECT and _PLACE in event.data:
            data = dict(event.data)
            key, start, end = data.pop(_PLACE)
            event = replace(event, text=texts[key][start:end], data=data)
        whole.append(event)
    return whole
