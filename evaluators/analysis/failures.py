"""Why each wrong episode was wrong, as far as its ending, its grade and its trace can tell."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache, lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import orjson

from evaluators.analysis.cells import StoredCell
from evaluators.analysis.joins import read_tasks
from evaluators.analysis.results import SUPERSEDED, Results
from evaluators.store import Store, spans
from harness_core.outcomes import Outcome
from harness_core.trace.events import Kind

if TYPE_CHECKING:
    from evaluators.scoring.grader import Key


class FailureKind(StrEnum):
    # The agent never came upon one of the documents that the answer key names.
    NEVER_RETRIEVED = "never_retrieved"
    # It found every document that it needed, but left a needed part unread. A search hit is not a read.
    UNREAD = "retrieved_but_unread"
    # It read everything that the answer key names, and still answered wrongly.
    READ_BUT_WRONG = "read_but_wrong"
    # It gave the answer that the outdated figures lead to.
    SUPERSEDED = "superseded_figure"
    # Its answer is not exact, but passes at a tolerance of 5%.
    WITHIN_5PCT = "within_5pct"
    # It used up its budget or the task's time limit.
    OUT_OF_BUDGET = "out_of_budget"
    # Its conversation outgrew the context window.
    OVERFLOW = "overflow"
    # It ended without giving an answer.
    NO_ANSWER = "no_answer"
    # The key names no source, or the agent had a shell and its trace does not show what it read.
    UNKNOWN = "unknown"


_BY_OUTCOME = {
    Outcome.BUDGET_EXHAUSTED: FailureKind.OUT_OF_BUDGET,
    Outcome.TIMEOUT: FailureKind.OUT_OF_BUDGET,
    Outcome.CONTEXT_OVERFLOW: FailureKind.OVERFLOW,
    Outcome.NO_ANSWER: FailureKind.NO_ANSWER,
}
# A superseded figure is often within 5% too, and is the better explanation.
_BY_METRIC = {SUPERSEDED: FailureKind.SUPERSEDED, "within_5pct": FailureKind.WITHIN_5PCT}
# Looking up an enum's member is slow, and these are compared with every event.
_MESSAGE, _SPEECH = Kind.MESSAGE.value, {Kind.MESSAGE.value, Kind.REPLY.value}

# The kind of each failure, by cell and then by episode id.
Failures = dict[StoredCell, dict[str, FailureKind]]
# A cache of the kinds found from traces, by episode id and answer key, since reading traces is slow.
KnownKinds = dict[tuple[str, str], FailureKind]


def counted_metric(results: Results, chosen: str | None = None) -> str | None:
    """Returns the metric that decides whether an episode failed: the chosen one, or else the first."""
    shown = (*results.ranking_metrics, *results.grading.metrics)
    return chosen if chosen in shown else next(iter(shown), None)


def failure_kinds(
    stores: Sequence[Store],
    results: Sequence[Results],
    metric: str | None = None,
    known: KnownKinds | None = None,
) -> Failures:
    """Classifies each episode that lacks the full score in its cell's `counted_metric`."""
    known = {} if known is None else known
    keys = read_tasks(stores, ["key"])["key"].to_pylist()
    kinds: Failures = {each.cell: {} for each in results}
    # The episodes whose trace must be read, by store and episode id. Two cells can share an episode.
    undecided: dict[int, dict[str, list[tuple[StoredCell, int]]]] = defaultdict(lambda: defaultdict(list))
    for each in results:
        if not (counted := counted_metric(each, metric)):
            continue
        metrics = each.grading.metrics
        ids, outcomes, tasks, places = (
            each.rows[name].to_pylist() for name in ("episode_id", "outcome", "task", "store")
        )
        signs = [
            (kind, each.scores(name).tolist())
            for name, kind in _BY_METRIC.items()
            if name in (*metrics, SUPERSEDED)
        ]
        for row in np.flatnonzero(each.scores(counted) < 1).tolist():
            kind = _BY_OUTCOME.get(outcomes[row]) or next(
                (kind for kind, sign in signs if sign[row] == 1), None
            )
            kind = kind or known.get((ids[row], keys[tasks[row]]))
            kinds[each.cell][ids[row]] = kind or FailureKind.UNKNOWN
            if kind is None:
                undecided[places[row]][ids[row]].append((each.cell, tasks[row]))
    # This loads pydantic, which is slow, and a plain leaderboard has no need of it.
    from evaluators.scoring.grader import decode_key

    decoded = cache(decode_key)
    for place, episodes in undecided.items():
        for episode_id, seen in _what_was_seen(stores[place], list(episodes)):
            for cell, task in episodes[episode_id]:
                kind = _from_trace(seen, decoded(keys[task]), has_shell="sandbox" in cell.settings)
                kinds[cell][episode_id] = known[episode_id, keys[task]] = kind
    return kinds


@dataclass
class _Seen:
    """What the model came across in an episode's last attempt."""

    # The documents that searches found, and those that were read.
    retrieved: set[str] = field(default_factory=set)
    read: set[str] = field(default_factory=set)
    # Every message that it was shown, except search results.
    texts: list[str] = field(default_factory=list)
    # The last note in which a single-call harness says what its prompt holds.
    context: dict[str, Any] = field(default_factory=dict)


def _from_trace(seen: _Seen, key: "Key", has_shell: bool) -> FailureKind:
    """Checks for the needed rows if the key quotes them, and otherwise for the documents that it names."""
    if seen.context.get("holds") == "whole documents":
        return FailureKind.READ_BUT_WRONG
    if key.evidence:
        unread = {document for document, quote in key.evidence if not _is_quoted(quote, seen.texts)}
    elif key.sources and seen.context.get("holds") != "both ends":
        unread = set(key.sources) - seen.read - {hit[0] for hit in seen.context.get("hits", ())}
    else:
        return FailureKind.UNKNOWN
    if not unread:
        return FailureKind.READ_BUT_WRONG
    if has_shell:
        # A script can use a row without printing it.
        return FailureKind.UNKNOWN
    return FailureKind.UNREAD if unread <= seen.retrieved | seen.read else FailureKind.NEVER_RETRIEVED


def _what_was_seen(store: Store, episode_ids: Sequence[str]) -> Iterator[tuple[str, _Seen]]:
    """Reads a few columns directly, since building whole traces would take several times as long."""
    columns = ("attempt", "kind", "role", "name", "text", "data")
    for table in store.trace_files("events", episode_ids, columns):
        rows = zip(*(table[name].to_pylist() for name in columns), strict=True)
        for episode_id, start, end in spans(table):
            yield episode_id, _seen_in(list(islice(rows, end - start)))


def _seen_in(events: list[tuple[Any, ...]]) -> _Seen:
    seen, last_attempt = _Seen(), events[-1][0]
    # The roles whose next message is the result of a search.
    searching: set[str] = set()
    for attempt, kind, role, name, text, data in events:
        if attempt != last_attempt:
            continue
        if kind in _SPEECH:
            if role in searching:
                searching.remove(role)
            elif kind == _MESSAGE:
                seen.texts.append(text)
        elif name == "search" and kind == Kind.EFFECT:
            seen.retrieved.update(hit[0] for hit in orjson.loads(data).get("hits", ()))
            searching.add(role)
        elif name == "read" and kind == Kind.EFFECT and (document := orjson.loads(data).get("document")):
            seen.read.add(document)
        elif name == "context" and kind == Kind.NOTE:
            seen.context = orjson.loads(data)
    return seen


def _is_quoted(quote: str, texts: Sequence[str]) -> bool:
    """Ignores spaces and punctuation, which differ between a file and its converted text."""
    words = _words_of(quote)
    # Plain substring searches rule out most texts at a fraction of a pattern's cost. The last word goes
    # first, because in a table's row it is a figure, and so the rarest.
    for word in reversed(words):
        if not (texts := [text for text in texts if word in text]):
            return False
    pattern = r"(?<!\d)" * words[0][0].isdigit() + r"\W+".join(words) + r"\b" if words else ""
    return any(re.search(pattern, text) for text in texts)


@lru_cache(maxsize=1 << 16)
def _words_of(quote: str) -> list[str]:
    return re.findall(r"\w+", quote)
