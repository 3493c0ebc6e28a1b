"""Reads a store. Every step after a run works from this alone."""

from collections.abc import Iterator, Sequence
from itertools import compress, pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from evaluators.duplicates import Rule, rule_for
from harness_core.errors import BadInput
from harness_core.outcomes import FINAL_OUTCOMES
from harness_core.trace.events import FORMAT_VERSION
from harness_core.trace.schemas import EVENTS, SCHEMAS

FORMAT_FILE = "format"
# The folder for rows and traces that another record of the same job has replaced.
DISPLACED = "displaced"
_EVENT_RULE = Rule(("episode_id", "sequence"))
_READ_TRIES = 5


def _advice(folder: Path) -> str:
    if inside := sorted(str(path.parent) for path in folder.glob(f"*/{FORMAT_FILE}")):
        return f"These in it are: {', '.join(inside)}."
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

    @property
    def images(self) -> Path:
        return self.folder / "images"

    def artifacts(self, episode_id: str) -> Path:
        return self.folder / "artifacts" / episode_id

    def files(self, name: str) -> list[Path]:
        """A data set's files, each before its copies. Hidden files, as macOS leaves them, are left out."""
        return sorted((self.folder / name).glob("[!.]*.parquet"), key=lambda path: path.stem)

    def table(
        self, name: str, columns: Sequence[str] | None = None, episode_ids: Sequence[str] | None = None
    ) -> pa.Table:
        """One of the data sets in `SCHEMAS`, or only some episodes' rows of it. Duplicates count once."""
        columns = list(columns or SCHEMAS[name].names)
        rule = _EVENT_RULE if SCHEMAS[name] is EVENTS else rule_for(name)
        table = self.all_rows(name, list(dict.fromkeys([*columns, *rule.key])), episode_ids)
        if not rule.has_duplicates(table):
            return table.select(columns)
        if rule is _EVENT_RULE:
            return pa.concat_tables(trace.select(columns) for _, trace in self.traces(name, episode_ids))
        table = self.all_rows(name, list(dict.fromkeys([*columns, *rule.columns])), episode_ids)
        return table.filter(rule.counts(table)).select(columns)

    def all_rows(
        self, name: str, columns: Sequence[str] | None = None, episode_ids: Sequence[str] | None = None
    ) -> pa.Table:
        """As `table`, but with any duplicates."""
        for tries_left in reversed(range(_READ_TRIES)):
            try:
                return read_files(self.files(name), name, columns, episode_ids)
            except BadInput:
                # A run in progress replaces the files that hold unfinished episodes.
                if not tries_left:
                    raise
        raise AssertionError

    def traces(self, name: str, ids: Sequence[str] | None = None) -> Iterator[tuple[str, pa.Table]]:
        """Each episode's or judge's events, holding one file at a time.

        Where an episode has several traces, this is the one that ends in the result that counts.
        """
        wanted = None if ids is None else pa.array(ids, pa.string())
        ended_at = self._ending_times(ids) if name == "events" else {}
        files_read: set[Path] = set()
        found: set[str] = set()

        def new_traces(path: Path, among: pa.Array | None) -> Iterator[tuple[str, pa.Table]]:
            for owner, trace in trace_spans(path, among):
                if owner not in found and ended_at.get(owner) in (None, trace["time"][-1].value):
                    found.add(owner)
                    yield owner, trace

        # A run in progress moves an episode to a new file when it finishes. Its events are never split.
        while files := [path for path in self.files(name) if path not in files_read]:
            files_read.update(files)
            for path in files:
                yield from new_traces(path, wanted)
        # A trace can have been displaced while the file with its row was away.
        for path in self.files(f"{DISPLACED}/{name}"):
            if lacking := ended_at.keys() - found:
                yield from new_traces(path, pa.array(lacking))

    def _ending_times(self, episode_ids: Sequence[str] | None) -> dict[str, int]:
        rows = self.table("episodes", ["episode_id", "outcome", "ended_at"], episode_ids)
        rows = rows.filter(pc.is_in(rows["outcome"], pa.array(FINAL_OUTCOMES)))
        times = rows["ended_at"].cast(pa.int64())
        return dict(zip(rows["episode_id"].to_pylist(), times.to_pylist(), strict=True))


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
    """Some files of a data set. A column that an older file lacks is null."""
    schema = schema_of(name)
    if not paths:
        return schema.empty_table().select(columns or schema.names)
    filters = None if episode_ids is None else [("episode_id", "in", pa.array(episode_ids, pa.string()))]
    try:
        # Buffering ahead is for remote files. On many small local ones it takes a third of the time.
        return pq.read_table(
            list(map(str, paths)),
            columns=columns and list(columns),
            schema=schema,
            filters=filters,
            pre_buffer=False,
        )
    except (OSError, pa.ArrowInvalid) as error:
        raise BadInput(f"{paths[0].parent} cannot be read: {error}") from error


def trace_spans(path: Path, wanted: pa.Array | None = None) -> Iterator[tuple[str, pa.Table]]:
    """The traces in one file of events, or those of some episodes. A file that has just gone has none."""
    try:
        with pq.ParquetFile(path) as file:
            ids = file.read(["episode_id"])["episode_id"].combine_chunks()
            runs = pc.run_end_encode(ids)
            is_wanted = runs.values.is_valid() if wanted is None else pc.is_in(runs.values, wanted)
            if not is_wanted.true_count:
                return
            table = file.read(EVENTS.names)
    except FileNotFoundError:
        return
    except (OSError, pa.ArrowInvalid) as error:
        raise BadInput(f"{path} cannot be read: {error}") from error
    spans = pairwise([0, *runs.run_ends.to_pylist()])
    for episode_id, (start, end) in compress(
        zip(runs.values.to_pylist(), spans, strict=True), is_wanted.to_pylist()
    ):
        yield episode_id, table.slice(start, end - start)
