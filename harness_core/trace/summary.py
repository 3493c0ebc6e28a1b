"""Turns a journal's events into rows of the store."""

from collections import defaultdict
from typing import Any

import orjson

from harness_core.digests import digest
from harness_core.outcomes import Outcome
from harness_core.trace.effect_texts import without_repeated_texts
from harness_core.trace.events import Event, Kind, last_attempt

_TOKENS = ("input_tokens", "cached_tokens", "output_tokens")
_CALLS = {Kind.REQUEST, Kind.FAILURE, Kind.REPLY, Kind.CHARGE}


def without_settled_requests(events: list[Event]) -> list[Event]:
    settled = {event.call for event in events if event.kind != Kind.REQUEST}
    return [event for event in events if event.kind != Kind.REQUEST or event.call not in settled]


def spend(events: list[Event]) -> dict[str, Any]:
    calls = _calls(events)
    known = [event.cost_usd for event in calls if event.cost_usd is not None]
    totals = {name: sum(getattr(event, name) for event in calls) for name in _TOKENS}
    return totals | {"cost_usd": sum(known, 0.0) if len(known) == len(calls) else None}


def charged_usd(events: list[Event]) -> float:
    return sum((event.charged_usd for event in _calls(events)), 0.0)


def journal_id_of(events: list[Event]) -> str:
    """A journal of format 1 has no id, so the time at which it began stands in for one."""
    return events[0].data.get("attempt_id") or digest(_microseconds(events[0].time))[:12]


def cut_replies(events: list[Event]) -> int:
    """Earlier attempts count too, since an episode in a sandbox starts afresh after the cap stops it."""
    return sum(event.kind == Kind.FAILURE and "resampled" in event.data for event in events)


def episode_row(events: list[Event]) -> dict[str, Any]:
    attempt, calls = last_attempt(events), _calls(events)
    end = attempt[-1]
    if end.kind != Kind.END:
        end = Event(Kind.END, name=Outcome.INTERRUPTED, data={"reason": "the run was stopped"}, time=end.time)
    replies = [event for event in attempt if _is_turn(event)]
    versions = dict.fromkeys((reply.role, reply.data.get("model")) for reply in replies)
    effects = [event for event in attempt if event.kind == Kind.EFFECT]
    windows = [
        event.data["window"] for event in attempt if event.kind == Kind.REPLY and "window" in event.data
    ]
    calls_by_role = defaultdict(list)
    for call in calls:
        calls_by_role[call.role].append(call)
    is_final = Outcome(end.name).is_final
    # Format 1 stored its results, and their grades, with neither id. A rebuilt row must match those grades.
    journal_id = events[0].data.get("attempt_id") if is_final else journal_id_of(events)
    has_result = journal_id and is_final
    return {
        **attempt[0].data,
        "journal_id": journal_id,
        "result_id": digest([journal_id, _microseconds(end.time), end.text])[:12] if has_result else None,
        "outcome": end.name,
        "answer": end.text if end.name == Outcome.ANSWERED else None,
        "reason": end.data.get("reason"),
        "remedy": end.data.get("remedy"),
        "overflowed_window": windows[-1] if windows and end.name == Outcome.CONTEXT_OVERFLOW else None,
        "turns": len(replies),
        "tool_calls": sum(len(reply.data.get("tool_calls", ())) for reply in replies),
        "denied_calls": sum(note.data["count"] for note in attempt if _is_denial(note)),
        "cut_replies": cut_replies(calls),
        "searches": sum(effect.name == "search" for effect in effects),
        "read_tokens": sum(effect.data.get("tokens", 0) for effect in effects if effect.name == "read"),
        **spend(calls),
        "estimated_cost_usd": sum(
            call.cost_usd or 0.0 for call in calls if not call.input_tokens or call.data.get("estimated")
        ),
        "charged_usd": charged_usd(calls),
        "roles": [
            {"role": role, "turns": sum(reply.role == role for reply in replies), **spend(own)}
            for role, own in calls_by_role.items()
        ],
        "model_versions": [{"role": role, "version": version} for role, version in versions if version],
        "attempts": sum(event.kind == Kind.ATTEMPT for event in events),
        "seconds": end.seconds,
        "ended_at": _microseconds(end.time),
        "citations": orjson.dumps(end.data.get("citations", [])),
        "collected": orjson.dumps(end.data.get("collected", {})),
        "artifacts": end.data.get("artifacts"),
    }


def event_rows(episode_id: str, events: list[Event]) -> list[dict[str, Any]]:
    rows = []
    attempt = turn = 0
    for sequence, event in enumerate(without_repeated_texts(without_settled_requests(events))):
        if event.kind == Kind.ATTEMPT:
            attempt, turn = attempt + 1, 0
        turn += _is_turn(event)
        rows.append(
            {
                "episode_id": episode_id,
                "attempt": attempt,
                "sequence": sequence,
                "turn": turn,
                "kind": event.kind,
                "role": event.role,
                "name": event.name,
                "key": event.key,
                "text": event.text,
                "data": orjson.dumps(event.data),
                "input_tokens": event.input_tokens,
                "cached_tokens": event.cached_tokens,
                "output_tokens": event.output_tokens,
                "cost_usd": event.cost_usd,
                "seconds": event.seconds,
                "time": _microseconds(event.time),
            }
        )
    return rows


def _calls(events: list[Event]) -> list[Event]:
    """One event for each call or charge."""
    return [event for event in without_settled_requests(events) if event.kind in _CALLS]


def _is_denial(event: Event) -> bool:
    return event.kind == Kind.NOTE and event.name == "denied_calls" and "count" in event.data


def _is_turn(event: Event) -> bool:
    return event.kind == Kind.REPLY and "ending" not in event.data


def _microseconds(seconds: float) -> int:
    return round(seconds * 1e6)
