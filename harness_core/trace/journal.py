"""An episode's append-only file of events, from which an interrupted episode is replayed."""

import fcntl
import secrets
import time
from collections import Counter
from pathlib import Path
from typing import Any, Self

import orjson

from harness_core.digests import digest
from harness_core.secrets import redact
from harness_core.trace.events import FORMAT_VERSION, Event, Kind, last_attempt
from harness_core.trace.replay import Replay


class Journal:
    """All attempts at one episode. Opening one waits for any other process that still writes to it."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("a+b", buffering=0)
        fcntl.flock(self._file, fcntl.LOCK_EX)
        self._file.seek(0)
        # The events that were there on opening.
        self.events, whole_bytes = parse_journal(self._file.readall())
        self._file.truncate(whole_bytes)
        self.replay = Replay((), self.append)
        self._times_asked: Counter[str] = Counter()
        self._write_error: OSError | None = None
        self._last_call = max((event.call or 0 for event in self.events), default=0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def continue_attempt(self) -> bool:
        """Prepares to replay the last attempt, if there is one."""
        if attempt := last_attempt(self.events):
            self.replay = Replay(attempt, self.append)
        return bool(attempt)

    def start_attempt(self, labels: dict[str, Any]) -> None:
        self.replay = Replay((), self.append)
        self._times_asked.clear()
        self.append(
            Event(Kind.ATTEMPT, data={"format": FORMAT_VERSION, **labels, "attempt_id": secrets.token_hex(6)})
        )

    def key_of(self, step: object) -> str:
        """A step's hash. Equal steps are numbered, so that each voter of a vote gets its own reply back."""
        key = digest(step)
        earlier = self._times_asked[key]
        self._times_asked[key] += 1
        return digest([key, earlier]) if earlier else key

    def next_call(self) -> int:
        self._last_call += 1
        return self._last_call

    def append(self, event: Event) -> None:
        if self._write_error:
            raise self._write_error  # Nothing may follow a missing event or a torn line.
        event.time = time.time()
        # A user's harness may answer with a number, which no Parquet text column would take.
        event.text = redact(str(event.text))
        line = memoryview(orjson.dumps(event, option=orjson.OPT_APPEND_NEWLINE))
        try:
            written = 0
            while written < len(line):
                written += self._file.write(line[written:])
        except OSError as error:
            self._write_error = error
            raise


def parse_journal(content: bytes) -> tuple[list[Event], int]:
    """Returns the events before any half-written line, and their length in bytes."""
    events, size = [], 0
    for line in content.split(b"\n")[:-1]:
        try:
            fields = orjson.loads(line)
        except orjson.JSONDecodeError:
            break
        events.append(Event(**fields | {"kind": Kind(fields["kind"])}))
        size += len(line) + 1
    return events, size
