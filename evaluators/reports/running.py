"""Reads episodes that are not in Parquet yet from their journals, without getting in a run's way."""

import fcntl
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from evaluators.reports.lookup import FoundEpisode
from evaluators.store import Store
from evaluators.traces import Trace, read_trace, stored_events
from harness_core.digests import digest
from harness_core.outcomes import FINAL_OUTCOMES
from harness_core.trace.events import Event, Kind
from harness_core.trace.journal import parse_journal
from harness_core.trace.schemas import EVENTS, SCHEMAS
from harness_core.trace.summary import episode_row, event_rows

RUNNING, NOT_STORED = "running", "not stored yet"


def store_version(stores: Sequence[Store]) -> str:
    """Returns a value that changes whenever any file of the stores' data sets changes."""
    files = []
    for folder in (store.folder / name for store in stores for name in SCHEMAS):
        with suppress(FileNotFoundError), os.scandir(folder) as entries:
            files += [(entry.name, entry.stat().st_mtime_ns, entry.inode()) for entry in entries]
    return digest(repr(sorted(files)).encode())


def journal_version(store: Store, episode_id: str) -> tuple[int, bool]:
    """Returns a value that changes whenever the journal grows, or its episode starts or stops."""
    path = journal_path(store, episode_id)
    try:
        return path.stat().st_size, is_running(path)
    except FileNotFoundError:
        return 0, False


def journal_path(store: Store, episode_id: str) -> Path:
    return store.folder / "journals" / "episodes" / f"{episode_id}.jsonl"


def journal_states(store: Store) -> dict[str, bool]:
    """For each episode that has a journal, whether it is running."""
    return {path.stem: is_running(path) for path in journal_path(store, "").parent.glob("[!.]*.jsonl")}


def is_running(journal: Path) -> bool:
    """Whether a worker holds the journal's lock, as it does while it runs the episode and is alive."""
    try:
        with journal.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def journal_events(store: Store, episode_id: str) -> list[Event]:
    """Returns the journal's events, or none if the episode has moved into Parquet."""
    try:
        return parse_journal(journal_path(store, episode_id).read_bytes())[0]
    except FileNotFoundError:
        return []


def as_it_stands(store: Store, episode: FoundEpisode) -> tuple[FoundEpisode, Trace]:
    """Returns the episode and its trace, from its journal if that may be newer than the Parquet files."""
    # Check the lock before reading, so that an episode that ends in between is not shown as interrupted.
    was_running = is_running(journal_path(store, episode.id))
    events = [] if episode.row["outcome"] in FINAL_OUTCOMES else journal_events(store, episode.id)
    if not events:
        return episode, read_trace(store, episode.id)
    row = episode.row | episode_row(events) | {"started": True}
    if was_running and events[-1].kind != Kind.END:
        row |= {"outcome": RUNNING, "reason": None}
    if not row["withdrawal"]:
        row["missing"] = NOT_STORED if row["outcome"] in FINAL_OUTCOMES else row["outcome"]
    return replace(episode, row=row), Trace(episode.id, stored_events(as_table(episode.id, events)))


def as_table(episode_id: str, events: list[Event]) -> pa.Table:
    """A journal's events as they would be stored in `events/`."""
    return pa.Table.from_pylist(event_rows(episode_id, events), EVENTS)
