"""The events of an episode: the lines of its journal, and the rows of `events/`."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

FORMAT_VERSION = 2


class Kind(StrEnum):
    # Opens an attempt. `data`: `format`, and the columns that say which episode this is.
    ATTEMPT = "attempt"
    # A message that the model did not write, stored the first time it is seen in an attempt.
    # `name`: the speaker. `key`: its id. `data`: `Message.details`.
    MESSAGE = "message"
    # A set of tools, stored the first time it is offered. `key`: its id. `data`: `functions`.
    TOOLS = "tools"
    # Written before each request, with its likely cost and `data.highest_cost_usd`. In `events/` one remains
    # only if no reply or failure followed it: the call was lost, and stays charged as an estimate.
    REQUEST = "request"
    # A request that brought no reply. `name`: the kind of failure. `text`: what the provider said.
    # It has tokens and `data.reply` if a reply came that the set-up or a lowered limit had spoiled.
    FAILURE = "failure"
    # A model's reply. `name`: the backbone. `key`: the request's hash. `data`: `Message.details`, with
    # `message` (its id), `cut_off`, `tools` (the id of the set), and the request: `kept` leading messages of
    # the previous request of this role and `thread` (0 if absent), then the ids in `added`. If the provider
    # refused the request for good, `data.ending` holds the outcome and `text` the reason.
    REPLY = "reply"
    # Any other outside effect. `name`: search, read, calculate, ... `data`: `request` and what it found.
    # Where a tool's message repeats its `text`, `events/` has only its place there, as `data.text_in`.
    EFFECT = "effect"
    # Money spent outside a model call, such as on embedding a query. `role`: who spent it. Never replayed.
    CHARGE = "charge"
    # A change in a harness's own state, such as admitted evidence. `name` and `data` are the harness's.
    NOTE = "note"
    # Closes an attempt. `name`: the outcome. `text`: the answer. `data`: `reason`, `citations`, `collected`,
    # `artifacts`.
    END = "end"


# It has no slots, because orjson writes a dataclass with slots three times more slowly.
@dataclass
class Event:
    kind: Kind
    role: str = "agent"
    name: str = ""
    key: str = ""
    text: str = ""
    data: dict[str, Any] = field(default_factory=dict)
    # Pairs a request with its reply or failure.
    call: int | None = None
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    # `None` where the backbone's price is unknown.
    cost_usd: float | None = 0.0
    seconds: float = 0.0
    # Seconds since the epoch.
    time: float = 0.0

    @property
    def charged_usd(self) -> float:
        """What counts against the cap: for a lost call, the most that it can have cost."""
        charged: float = self.data.get("highest_cost_usd", self.cost_usd or 0.0)
        return charged


def last_attempt(events: list[Event]) -> list[Event]:
    starts = [index for index, event in enumerate(events) if event.kind == Kind.ATTEMPT]
    return events[starts[-1] :] if starts else []
