"""Reads a store's Parquet files. Every step after a run works from these alone."""

from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from evaluators.duplicates import Row, Rule, rule_for
from harness_core.errors import BadInput
from harness_core.outcomes import FINAL_OUTCOMES
from harness_core.trace.events import FORMAT_VERSION
from harness_core.trace.schemas import EVENTS, SCHEMAS

FORMAT_FILE = "format"
ARTIFACTS = "artifacts"
# The folder for rows and traces that another record of the same job has replaced.
DISPLACED = "displaced"
_EVENT_RULE = Rule(("episode_id", "sequence"))
_READ_TRIES = 5


def _advice(folder: Path) -> str:
    if inside := sorted(str(path.parent) for path in folder.glob(f"*/{FORMAT_FILE}")):
        return f"It contains these stores: {', '.join(inside)}."
    if "=" in str(folder):
        return f"To choose cells, write --where {folder}."
    return "Name the output_dir of an earlier run."


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.expanduser().absolute()
        try:
            version = int((self.folder / FORMAT_FILE).read_text())
        except (OSError, ValueError):
            raise BadInput(f"{folder} is not a store. {_advice(folder)}") from None
        if version > FORMAT_VERSION:
            raise BadInput(f"{folder} has store format {version}. Upgrade harnessgrid to open it.")

    @classmethod
    def if_present(cls, folder: Path) -> Self | None:
        """The store in this folder, or `None` if no run has made one there yet."""
        return cls(folder) if (folder / FORMAT_FILE).exists() else None

    @property
    def images(self) -> Path:
        return self.folder / "images"

    def artifacts(self, episode: Row) -> Path:
        """The folder of the files that were collected with this result. It exists only if there were any."""
        # Format 1 has no such column. Its migration names each folder by the time at which the episode ended.
        name = episode.get("artifacts") or f"{episode['episode_id']}-{_microseconds(episode['ended_at'])}"
        return self.folder / ARTIFACTS / name

    def files(self, name: str) -> list[Path]:
        """Lists a data set's files, each original before its copies. Hidden files are skipped."""
        return sorted((self.folder / name).glob("[!.]*.parquet"), key=lambda path: path.stem)

    def runs(self) -> Iterator[dict[str, Any]]:
        """Yields the record of each run, the oldest first. Its `name` is its file's."""
        for path in sorted((self.folder / "runs").glob("[!.]*.json")):
            yield orjson.loads(path.read_bytes()) | {"name": path.stem}

    def table(
        self, name: str, columns: Sequence[str] | None = None, episode_ids: Sequence[str] | None = None
    ) -> pa.Table:
        """Reads one of the data sets in `SCHEMAS`, optionally for some episodes only, without duplicates."""
        columns = list(columns or SCHEMAS[name].names)
        rule = _EVENT_RULE if SCHEMAS[name] is EVENTS else rule_for(name)
        table = self.all_rows(name, list(dict.fromkeys([*columns, *rule.key])), episode_ids)
        if not rule.has_duplicates(table):
            return table.select(columns)
        if rule is _EVENT_RULE:
            return pa.concat_tables(self.trace_files(name, episode_ids, columns)).select(columns)
        table = self.all_rows(name, list(dict.fromkeys([*columns, *rule.columns])), episode_ids)
        return table.filter(rule.counts(table)).select(columns)

    def all_rows(
        self, name: str, columns: Sequence[str] | None = None, episode_ids: Sequence[str] | None = None
    ) -> pa.Table:
        """Like `table`, but keeps any duplicates."""
        for tries_left in reversed(range(_READ_TRIES)):
            try:
                return read_files(self.files(name), name, columns, episode_ids)
            except BadInput:
                # A running sweep replaces the files of unfinished episodes, so a listed file can vanish.
                if not tries_left:
                    raise
        raise AssertionError

    def traces(self, name: str, ids: Sequence[str] | None = None) -> Iterator[tuple[str, pa.Table]]:
        """Yields the id and the events of each episode, or of each judge's run."""
        for events in self.trace_files(name, ids):
            yield from _split(events)

    def trace_files(
        self, name: str, ids: Sequence[str] | None = None, columns: Sequence[str] = EVENTS.names
    ) -> Iterator[pa.Table]:
        """Yields the wanted traces of one file at a time, so that memory use stays small.

        If an episode has several traces, only the one that led to its result in `episodes/` is included.
        """
        wanted = None if ids is None else set(ids)
        columns = list(dict.fromkeys([*columns, "episode_id", "time"]))
        ended_at = self._ending_times(ids) if name == "events" else {}
        files_read: set[Path] = set()
        found: set[str] = set()

        def new_traces(path: Path, among: Container[str] | None) -> Iterator[pa.Table]:
            if not (events := _read_events(path, among, columns)):
                return
            times, keep = events["time"].cast(pa.int64()).to_pylist(), np.zeros(len(events), bool)
            for owner, start, end in spans(events):
                is_wanted = (among is None or owner in among) and owner not in found
                if is_wanted and ended_at.get(owner) in (None, times[end - 1]):
                    found.add(owner)
                    keep[start:end] = True
            yield events if keep.all() else events.filter(keep)

        # A running sweep moves an episode to a new file when it finishes, so look again for new files.
        # One episode's events are never split across files.
        while files := [path for path in self.files(name) if path not in files_read]:
            files_read.update(files)
            for path in files:
                yield from new_traces(path, wanted)
        # A trace may have been moved to `displaced/` while the file with its episode's row was missing.
        for path in self.files(f"{DISPLACED}/{name}"):
            if lacking := ended_at.keys() - found:
                yield from new_traces(path, lacking)

    def _ending_times(self, episode_ids: Sequence[str] | None) -> dict[str, int]:
        rows = self.table("episodes", ["episode_id", "outcome", "ended_at"], episode_ids)
        rows = rows.filter(pc.is_in(rows["outcome"], pa.array(FINAL_OUTCOMES)))
        times = rows["ended_at"].cast(pa.int64())
        return dict(zip(rows["episode_id"].to_pylist(), times.to_pylist(), strict=True))


def _microseconds(time: datetime | int) -> int:
    """A time is a number in a row that was just summarised, and a `datetime` in one that was read."""
    return time if isinstance(time, int) else round(time.timestamp() * 1e6)


def missing_tasks(store: Store) -> BadInput:
    return BadInput(
        f"A file of {store.folder / 'tasks'} is missing. Put it back, or repeat the run to write it again."
    )


def schema_of(name: str) -> pa.Schema:
    return SCHEMAS[name.removeprefix(f"{DISPLACED}/")]


def read_files(
    paths: Sequence[Path],
    name: str,
    columns: Sequence[str] | None = None,
    episode_ids: Sequence[str] | None = None,
) -> pa.Table:
    """Reads some files of a data set. A column that an older file lacks is filled with nulls."""
    schema = schema_of(name)
    if not paths:
        return schema.empty_table().select(columns or schema.names)
    filters = None if episode_ids is None else [("episode_id", "in", pa.array(episode_ids, pa.string()))]
    try:
        # Pre-buffering only helps with remote files. With small local files it costs a third of the time.
        return pq.read_table(
            list(map(str, paths)),
            columns=columns and list(columns),
            schema=schema,
            filters=filters,
            pre_buffer=False,
        )
    except (OSError, pa.ArrowInvalid) as error:
        raise BadInput(f"{paths[0].parent} cannot be read: {error}") from error


def trace_spans(path: Path) -> Iterator[tuple[str, pa.Table]]:
    """Yields the id and the events of each trace in one file."""
    return _split(_read_events(path, None, EVENTS.names))


def spans(events: pa.Table) -> Iterator[tuple[str, int, int]]:
    """Yields each trace's id, its first row and the row after its last."""
    runs = pc.run_end_encode(events["episode_id"].combine_chunks())
    bounds = pairwise([0, *runs.run_ends.to_pylist()])
    return ((owner, *rows) for owner, rows in zip(runs.values.to_pylist(), bounds, strict=True))


def _split(events: pa.Table) -> Iterator[tuple[str, pa.Table]]:
    return ((owner, events.slice(start, end - start)) for owner, start, end in spans(events))


def _read_events(path: Path, wanted: Container[str] | None, columns: Sequence[str]) -> pa.Table:
    """Reads a file of events. Returns no rows if it holds no wanted trace, or has just been moved."""
    try:
        with suppress(FileNotFoundError), pq.ParquetFile(path) as file:
            owners = file.read(["episode_id"], use_threads=False)["episode_id"].unique().to_pylist()
            if wanted is None or any(owner in wanted for owner in owners):
                return file.read(columns, use_threads=False)
    except (OSError, pa.ArrowInvalid) as error:
        raise BadInput(f"{path} cannot be read: {error}") from error
    return EVENTS.empty_table()
