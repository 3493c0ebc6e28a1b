"""The events of an episode: the lines of its journal, and the rows of `events/`."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

FORMAT_VERSION = 2


class Kind(StrEnum):
    # Opens an attempt. `data`: `format`, and the columns that say which episode this is.
    ATTEMPT = "attempt"
    # A message that the model did not write, stored the first time it is seen in an attempt. `name` is its
    # speaker and `key` its id. `data` has its other fields, such as `call_id` and `images`.
    MESSAGE = "message"
    # A set of tools, stored the first time it is offered. `key` is its id and `data.functions` lists them.
    TOOLS = "tools"
    # A request that is about to be sent, with its likely cost and `data.highest_cost_usd`. It stays in
    # `events/` only if no reply or failure followed. Such a call was lost, and is charged as an estimate.
    REQUEST = "request"
    # A request that brought no usable reply. `name` is the kind of failure and `text` what the provider said.
    # If a reply came but was spoiled, by the server's settings or a lowered limit, it is in `data.reply`.
    FAILURE = "failure"
    # A model's reply. `name` is the backbone and `key` the request's hash. `data` has the reply's id
    # (`message`), its `tool_calls` and `reasoning`, `cut_off`, and the id of the `tools` that were offered.
    # The request was the first `data.kept` messages of the previous one, followed by the ids in `data.added`.
    # If a role holds several conversations, `data.thread` (0 if absent) says which one this continues.
    # If the provider refused the request for good, `data.ending` holds the outcome and `text` the reason.
    REPLY = "reply"
    # Any other outside action, which `name` gives, such as `search`. `data` has the `request` and what it
    # found. If a tool's message repeats the `text`, `events/` has only a pointer to it, in `data.text_in`.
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
