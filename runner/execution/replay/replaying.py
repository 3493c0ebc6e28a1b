"""Feeds a harness its trace, and reports whether it follows that to the same end."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from evaluators.reports.figures import counted
from evaluators.traces import StoredEvent, Trace
from harness_core.backbones.client import ModelClient
from harness_core.backbones.request import Request
from harness_core.branches import ungrouped
from harness_core.episode import Attempt, Episode
from harness_core.outcomes import Ended, Outcome
from harness_core.secrets import redact
from harness_core.trace.effect_texts import with_texts
from harness_core.trace.events import Event, Kind
from harness_core.trace.journal import Journal
from harness_core.trace.recorder import Recorder
from harness_core.trace.replay import Diverged, Replay
from runner.execution.pool.jobs import EpisodeJob
from runner.execution.replay.departure import describe_departure


@dataclass(frozen=True)
class Replayed:
    follows_the_trace: bool
    lines: list[str]
    # What the harness raised, if it crashed.
    crash: Exception | None = None


class _HarnessEnded(BaseException):
    def __init__(self, end: Event) -> None:
        self.end = end


class _NoModel(ModelClient):
    def __init__(self) -> None:
        """It needs none of a real client's parts, since it sends nothing."""

    async def call(self, request: Request) -> Event:
        raise Diverged

    def charge(self, event: Event) -> None:
        """A replay spends nothing."""


class _Rehearsal(Journal):
    """A journal that is thrown away. It remembers what the harness last asked for."""

    asked: Event | None = None

    def key_of(self, step: object) -> str:
        match step:
            case [str(role), str(name), dict(request)]:
                self.asked = Event(Kind.EFFECT, role, name, data={"request": request})
            case [str(role), *_]:
                self.asked = Event(Kind.REPLY, role)
        return super().key_of(step)


class ReplayJob(EpisodeJob):
    async def replay(self, trace: Trace) -> Replayed:
        """Nothing is written to the store."""
        stored_end = trace.events[-1] if trace.events[-1].kind == Kind.END else None
        # A final marker makes any step beyond the trace count as a departure, so that it is not carried out.
        # A crashed episode gets none: the crash may have come from that step, and the user wants to see it
        # again.
        has_crashed = stored_end is not None and stored_end.name == Outcome.CRASHED
        record = [*with_texts(trace.events), *[Event(Kind.EFFECT, key="the end")] * (not has_crashed)]
        with tempfile.TemporaryDirectory() as name, _Rehearsal(Path(name, "journal")) as journal:
            journal.replay = Replay(record, journal.append)
            attempt = Attempt(_NoModel(), Recorder(journal, Path(name, "images")), Path(name))
            try:
                # Only the recorded time counts against a time limit, so a pause in a debugger does not.
                with ungrouped(), attempt.clock.waiting():
                    end = await self._attempt(attempt, Path(name, "store"))
            except _HarnessEnded as ended:
                end = ended.end
            except Ended as ended:
                end = Event(Kind.END, name=ended.outcome, data={"reason": ended.reason})
            except Diverged:
                end = None
            except Exception as error:
                place = _place(trace.events, _next_on_record(journal.replay))
                return Replayed(False, [f"The harness crashed {place}."], error)
            finally:
                await attempt.branches.close()
        return _verdict(trace, stored_end, end, journal)

    async def _run_harness(self, episode: Episode, seconds_used: float) -> Event:
        """Stops before `collect`, since no command really ran and a verifier would find nothing."""
        raise _HarnessEnded(await super()._run_harness(episode, seconds_used))


def _next_on_record(replay: Replay) -> StoredEvent | None:
    return next((event for event in replay.left if isinstance(event, StoredEvent)), None)


def _place(events: Sequence[StoredEvent], recorded: StoredEvent | None) -> str:
    turn = (
        recorded.turn - (recorded.kind == Kind.REPLY and "ending" not in recorded.data)
        if recorded
        else events[-1].turn
    )
    return f"after turn {turn}" if turn else "before the first turn"


def _verdict(trace: Trace, stored_end: Event | None, end: Event | None, journal: _Rehearsal) -> Replayed:
    recorded = _next_on_record(journal.replay)
    followed = f"The harness follows the trace through {counted(trace.events[-1].turn, 'turn')}"
    if recorded is None and end is None:
        outcome = Outcome(stored_end.name) if stored_end else Outcome.INTERRUPTED
        if not outcome.is_final or outcome == Outcome.TIMEOUT:
            return Replayed(True, [f"{followed}. It would go on, but the trace ends there: {outcome}."])
    elif recorded is None and end is not None:
        if stored_end and _ending(stored_end) == _ending(end):
            return Replayed(True, [f"{followed}, and ends as it did: {_ending(end)}"])
        before = _ending(stored_end) if stored_end else "it was stopped"
        return Replayed(
            False, [f"{followed}, but ends differently.", f"  trace: {before}", f"  now:   {_ending(end)}"]
        )
    lines = describe_departure(recorded, journal.replay.early, None if end else journal.asked)
    heading = f"The harness departs from the trace {_place(trace.events, recorded)}."
    return Replayed(
        False, [heading, *lines, *([f"  {_ending(end)}"] if end and lines[-1] == "The harness ends." else [])]
    )


def _ending(end: Event) -> str:
    return f"{end.name}: {redact(str(end.text)) if end.name == Outcome.ANSWERED else end.data.get('reason')}"
