"""Charges a call that we cut short for what it can have used in the time that it ran."""

import time
from dataclasses import replace

from harness_core.trace.events import Event, Kind
from harness_core.trace.summary import without_settled_requests

STOPPED = "stopped"


def cut_short(request: Event, seconds: float) -> Event:
    """The failure that settles a request whose connection was closed after at most this long."""
    highest = request.charged_usd
    if "usd_per_second" in request.data and seconds >= 0:
        highest = min(highest, request.data["usd_at_once"] + request.data["usd_per_second"] * seconds)
    likely = request.cost_usd and min(request.cost_usd, highest)
    text, data = "the call was stopped before its reply", {"highest_cost_usd": highest}
    return replace(request, kind=Kind.FAILURE, name=STOPPED, text=text, data=data, cost_usd=likely)


def settlements(events: list[Event]) -> list[Event]:
    """Settles the open requests in a dead process's journal. They can have run until now at most."""
    if events[-1].kind == Kind.END:
        return []
    lost = (event for event in without_settled_requests(events) if event.kind == Kind.REQUEST)
    return [cut_short(event, time.time() - event.time) for event in lost if "usd_per_second" in event.data]
