"""Finds the episodes in which a phrase occurs, by scanning the store's Parquet files in Arrow."""

import json
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial, reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from evaluators.analysis.joins import GRADE_REASON
from evaluators.analysis.results import Results
from evaluators.reports.running import as_table, journal_events, journal_states
from evaluators.store import Store
from harness_core.trace.events import Kind
from harness_core.trace.schemas import EVENTS

_EPISODE_TEXTS = ("outcome", "answer", "reason", "remedy", "withdrawal", "person_reason", GRADE_REASON)
_TASK_TEXTS = ("question", "answer", "superseded_answer")
# An event's `data` is JSON, mostly ids and counts. This matches the start of a value that the page displays.
_INSIDE_A_SHOWN_TEXT = r'"(?:reasoning|name|arguments|traceback)":"(?:[^"\\]|\\.)*\\?'
_MOST_THREADS = 8


def search(stores: Sequence[Store], results: Sequence[Results], tasks: pa.Table, phrase: str) -> list[str]:
    """Returns the ids of matching episodes, ignoring case. Only a trace's last attempt is searched."""
    files = [path for store in stores for path in store.files("events")]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as threads:
        found = list(threads.map(partial(_in_file, phrase), files))
    in_traces = pa.chunked_array([*found, *(_in_journals(phrase, store) for store in stores)], pa.string())
    rows = pa.concat_tables(each.all_rows.select(["episode_id", "task", *_EPISODE_TEXTS]) for each in results)
    hits = [
        pc.is_in(rows["episode_id"], in_traces.combine_chunks()),
        _either(_holds(tasks[name], phrase) for name in _TASK_TEXTS).take(rows["task"]),
        *(_holds(rows[name], phrase) for name in _EPISODE_TEXTS),
    ]
    ids: list[str] = rows["episode_id"].filter(_either(hits)).to_pylist()
    return ids


def _in_file(phrase: str, path: Path) -> pa.Array:
    try:
        with pq.ParquetFile(path) as file:
            events = file.read(["episode_id", "attempt", "kind", "name", "text", "data"], use_threads=False)
    except FileNotFoundError:
        # A run in progress replaces the files of unfinished episodes, and the page then searches again.
        return pa.array([], pa.string())
    return _in_events(phrase, events)


def _in_journals(phrase: str, store: Store) -> pa.Array:
    tables = [as_table(each, journal_events(store, each)) for each in journal_states(store)]
    return _in_events(phrase, pa.concat_tables([EVENTS.empty_table(), *tables]))


def _in_events(phrase: str, events: pa.Table) -> pa.Array:
    if not events:
        return pa.array([], pa.string())
    events = events.combine_chunks()
    in_json = _as_in_json(phrase)
    maybe = events.filter(pc.match_substring_regex(events["data"], in_json, ignore_case=True))
    is_shown = pc.match_substring_regex(maybe["data"], _INSIDE_A_SHOWN_TEXT + in_json, ignore_case=True)
    is_shown = pc.and_(is_shown, pc.not_equal(maybe["kind"], Kind.TOOLS.value))
    is_note = pc.equal(maybe["kind"], Kind.NOTE.value)
    is_effect = pc.equal(events["kind"], Kind.EFFECT.value)
    is_aside = pc.is_in(events["kind"], pa.array([Kind.NOTE.value, Kind.FAILURE.value]))
    in_text = pc.or_(
        pc.and_not(_holds(events["text"], phrase), is_effect),
        pc.and_(is_aside, _holds(events["name"], phrase)),
    )
    keys = ["episode_id", "attempt"]
    hits = pa.concat_tables(
        [events.select(keys).filter(in_text), maybe.select(keys).filter(pc.or_(is_shown, is_note))]
    )
    # An episode's events are in one file, in order, so its last row is of its last attempt.
    backwards = events.select(keys)[::-1]
    last = backwards["attempt"].take(
        pc.index_in(hits["episode_id"], backwards["episode_id"].combine_chunks())
    )
    return hits["episode_id"].filter(pc.equal(hits["attempt"], last)).unique()


def _as_in_json(phrase: str) -> str:
    """Returns a pattern for the phrase as JSON escapes it, once or (in a tool call's arguments) twice."""
    inner = {phrase, *(json.dumps(phrase, ensure_ascii=is_ascii)[1:-1] for is_ascii in (False, True))}
    spellings = {json.dumps(each, ensure_ascii=False)[1:-1] for each in inner}
    literals = ("".join(rf"\x{{{ord(character):x}}}" for character in each) for each in sorted(spellings))
    return f"(?:{'|'.join(literals)})"


def _holds(texts: pa.ChunkedArray, phrase: str) -> pa.ChunkedArray:
    return pc.match_substring(texts, phrase, ignore_case=True).fill_null(False)


def _either(masks: Iterable[pa.ChunkedArray]) -> pa.ChunkedArray:
    return reduce(pc.or_, masks)
