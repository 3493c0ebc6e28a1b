"""Why each wrong episode was wrong, as far as its ending, its grade and its trace can tell."""

import re
from collections import defaultdict
from collections.abc import Sequence
from enum import StrEnum
from typing import TYPE_CHECKING

import numpy as np

from evaluators.analysis.cells import StoredCell
from evaluators.analysis.results import SUPERSEDED, Results, read_tasks
from evaluators.store import Store
from evaluators.traces import Trace, read_traces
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
    # The key names no source, or the agent had a shell and is not seen to print the needed rows.
    UNKNOWN = "unknown"


_BY_OUTCOME = {
    Outcome.BUDGET_EXHAUSTED: FailureKind.OUT_OF_BUDGET,
    Outcome.TIMEOUT: FailureKind.OUT_OF_BUDGET,
    Outcome.CONTEXT_OVERFLOW: FailureKind.OVERFLOW,
    Outcome.NO_ANSWER: FailureKind.NO_ANSWER,
}
# A superseded figure is often within 5% too, and is the better explanation.
_BY_METRIC = {SUPERSEDED: FailureKind.SUPERSEDED, "within_5pct": FailureKind.WITHIN_5PCT}

# For each cell, by episode id.
Failures = dict[StoredCell, dict[str, FailureKind]]
# What traces have told so far, by episode id and answer key. Reading them is the slow part.
KnownKinds = dict[tuple[str, str], FailureKind]


def counted_metric(results: Results, chosen: str | None = None) -> str | None:
    """The metric by which an episode is wrong: the chosen one, or else the first that the table shows."""
    shown = [metric for metric in (*results.metrics, *results.grading.metrics) if metric != SUPERSEDED]
    return chosen if chosen in shown else next(iter(shown), None)


def failure_kinds(
    stores: Sequence[Store],
    results: Sequence[Results],
    metric: str | None = None,
    known: KnownKinds | None = None,
) -> Failures:
    """Of each episode that lacks the full score in its `counted_metric`."""
    # Imported late: it loads the harnesses and backbones, for which the page must not wait.
    from evaluators.scoring.grading import decode_key

    known = {} if known is None else known
    keys = read_tasks(stores, ["key"])["key"].to_pylist()
    kinds: Failures = {each.cell: {} for each in results}
    # By store and episode id. Two cells can share an episode.
    undecided: dict[int, dict[str, list[tuple[StoredCell, int]]]] = defaultdict(lambda: defaultdict(list))
    for each in results:
        if not (counted := counted_metric(each, metric)):
            continue
        metrics = each.grading.metrics
        ids, outcomes, tasks, places = map(each.column, ("episode_id", "outcome", "task", "store"))
        signs = [
            (kind, each.scores(name)) for name, kind in _BY_METRIC.items() if name in (*metrics, SUPERSEDED)
        ]
        for row in np.flatnonzero(each.scores(counted) < 1):
            kind = _BY_OUTCOME.get(outcomes[row]) or next(
                (kind for kind, sign in signs if sign[row] == 1), None
            )
            kind = kind or known.get((ids[row], keys[tasks[row]]))
            kinds[each.cell][ids[row]] = kind or FailureKind.UNKNOWN
            if kind is None:
                undecided[places[row]][ids[row]].append((each.cell, tasks[row]))
    for place, episodes in undecided.items():
        for trace in read_traces(stores[place], list(episodes)):
            for cell, task in episodes[trace.episode_id]:
                kind = _from_trace(trace, decode_key(keys[task]), has_shell="sandbox" in cell.settings)
                kinds[cell][trace.episode_id] = known[trace.episode_id, keys[task]] = kind
    return kinds


def _from_trace(trace: Trace, key: "Key", has_shell: bool) -> FailureKind:
    """By the needed rows where the key quotes them, and else by whole documents."""
    retrieved, read, texts = _what_was_seen(trace)
    context = next((note.data for note in trace.notes[::-1] if note.name == "context"), {})
    if context.get("holds") == "whole documents":
        return FailureKind.READ_BUT_WRONG
    if key.evidence:
        unread = {document for document, quote in key.evidence if not _is_quoted(quote, texts)}
    elif key.sources and context.get("holds") != "both ends":
        unread = set(key.sources) - read - {hit[0] for hit in context.get("hits", ())}
    else:
        return FailureKind.UNKNOWN
    if not unread:
        return FailureKind.READ_BUT_WRONG
    if has_shell:
        # A script can use a row without printing it.
        return FailureKind.UNKNOWN
    return FailureKind.UNREAD if unread <= retrieved | read else FailureKind.NEVER_RETRIEVED


def _what_was_seen(trace: Trace) -> tuple[set[str], set[str], list[str]]:
    """The documents that searches found, those that were read, and all the model was shown but hits."""
    retrieved: set[str] = set()
    read: set[str] = set()
    texts = []
    last_was_search: dict[str, bool] = {}
    for event in trace.events:
        if event.kind == Kind.EFFECT and event.name == "search":
            retrieved.update(hit[0] for hit in event.data.get("hits", ()))
            last_was_search[event.role] = True
        elif event.kind == Kind.EFFECT and event.name == "read" and "document" in event.data:
            read.add(event.data["document"])
        if event.kind in (Kind.MESSAGE, Kind.REPLY):
            is_hits = last_was_search.pop(event.role, False)
            if event.kind == Kind.MESSAGE and not is_hits:
                texts.append(event.text)
    return retrieved, read, texts


def _is_quoted(quote: str, texts: Sequence[str]) -> bool:
    """Whatever the spaces and punctuation, which differ between a file and its converted text."""
    pattern = re.compile(r"\W+".join(re.findall(r"\w+", quote)) + r"\b")
    return any(pattern.search(text) for text in texts)
