"""Which passages a query finds, and in what order."""

from collections import Counter
from collections.abc import Iterator, Sequence

import bm25s
import numpy as np

from harness_core.corpus.retrievers.bm25.index import Index, Numbers
from harness_core.corpus.retrievers.bm25.periods import PER_YEAR, WHOLE_YEAR
from harness_core.corpus.retrievers.bm25.query import ParsedQuery
from harness_core.corpus.retrievers.bm25.terms import Dated
from harness_core.corpus.retrievers.retriever import DEFAULT_HITS

_MINOR_WEIGHT = 0.3
# Factors on a score. Added in as terms, dates would lift every passage that shares them and nothing else.
_ROW_FACTOR = 1.2
_NEWS_FACTOR = 1.17
_TIMELY_FACTOR = 1.3
_NAMED_ISSUE_FACTOR = 1.8
# A document this long after the period gets half of the boost for being timely.
_HALF_TIMELY_MONTHS = 18
_CANDIDATES_PER_HIT = 20
# On one page of hits, how many near-copies may come in for printing a period's row anew.
_MOST_NEWS = 3


class Ranker:
    def __init__(self, index: Index) -> None:
        self._index = index
        self._arrays = arrays = index.arrays
        self._bm25 = bm25s.BM25()
        self._bm25.nonoccurrence_array = None
        self._bm25.scores = {
            "data": arrays.posting_scores,
            "indices": arrays.posting_passages,
            "indptr": arrays.posting_starts,
            "num_docs": len(arrays.passages),
        }
        self._passage_counts = np.diff(arrays.document_passage_starts)
        self._documents = np.arange(len(index.names), dtype=np.int32).repeat(self._passage_counts)
        years, months = np.divmod(arrays.document_dates, PER_YEAR)
        self._months = (years * 12 + np.minimum(months, 11)).astype(np.float32)

    def rank(self, query: ParsedQuery, documents: frozenset[str] | None, top: int) -> list[int]:
        """The best passages, of the named documents or of all. None has a score of 0."""
        columns, minor_columns = self._columns(query.keys), self._columns(query.minor_keys)
        if top < 1 or not (columns or minor_columns):
            return []
        scores = (
            self._bm25.get_scores_from_ids(columns) if columns else np.zeros_like(self._documents, np.float32)
        )
        for postings in map(self._postings, minor_columns):
            values = self._arrays.posting_scores[postings] * _MINOR_WEIGHT
            np.add.at(scores, self._arrays.posting_passages[postings], values)
        news = [self._holding([period + Dated.NEWS]) for period in query.periods]
        if query.periods:
            scores[self._holding([period + Dated.ROW for period in query.periods])] *= _ROW_FACTOR
            scores[np.concatenate(news)] *= _NEWS_FACTOR
        for issue in query.issues:
            scores[self._passages_of_issue(issue)] *= _NAMED_ISSUE_FACTOR
        if documents is not None:
            scores *= np.array([name in documents for name in self._index.names]).repeat(self._passage_counts)

        ranked: Iterator[int]
        if query.phrases:
            possible = self._in_order(self._with_keys(query, scores), scores, query, len(scores))
            ranked = (each for each in possible if query.has_phrases_in(self._index.passage_text(each)))
        else:
            count = top * _CANDIDATES_PER_HIT
            contenders = _contenders(scores, count, _TIMELY_FACTOR if query.periods else 1)
            ranked = iter(self._in_order(contenders, scores, query, count))
        news_of = {passage: period for period, holders in enumerate(news) for passage in holders.tolist()}
        return self._grouped(ranked, news_of, top)

    def reprints(self, passage: int) -> list[int]:
        starts = self._arrays.reprint_starts
        reprints: list[int] = self._arrays.reprints[starts.item(passage) : starts.item(passage + 1)].tolist()
        return reprints

    def _columns(self, keys: Sequence[int]) -> list[int]:
        known = self._arrays.keys
        places = known.searchsorted(keys).tolist() if keys else []
        return [at for at, key in zip(places, keys, strict=True) if at < len(known) and known.item(at) == key]

    def _postings(self, column: int) -> slice:
        return slice(self._arrays.posting_starts.item(column), self._arrays.posting_starts.item(column + 1))

    def _holding(self, keys: Sequence[int]) -> Numbers:
        """The passages that hold each key, one list after another."""
        passages = self._arrays.posting_passages
        lists = [passages[self._postings(column)] for column in self._columns(keys)]
        return np.concatenate([passages[:0], *lists], dtype=np.intp)

    def _passages_of_issue(self, issue: int) -> slice:
        first = issue - WHOLE_YEAR if issue % PER_YEAR == WHOLE_YEAR else issue
        documents = self._arrays.document_dates.searchsorted([first, issue + 1])
        return slice(*self._arrays.document_passage_starts[documents])

    def _with_keys(self, query: ParsedQuery, scores: Numbers) -> Numbers:
        """The passages that could hold the quoted phrases."""
        keys = list({key for phrase in query.phrases for key in phrase.keys})
        held = np.bincount(self._holding(keys), minlength=len(scores))
        return np.flatnonzero((held == len(keys)) & (scores > 0))

    def _in_order(self, passages: Numbers, scores: Numbers, query: ParsedQuery, count: int) -> list[int]:
        """The best `count`, the earlier of equals first."""
        own = scores[passages]
        if query.periods:
            own *= self._timeliness(query.periods)[self._documents[passages]]
        if len(own) > count:
            kept = np.flatnonzero(own >= np.partition(own, -count)[-count])
            passages, own = passages[kept], own[kept]
        ranked: list[int] = passages[np.argsort(-own, kind="stable")[:count]].tolist()
        return ranked

    def _timeliness(self, periods: Sequence[int]) -> Numbers:
        """A factor for each document: figures are published in and shortly after their period."""
        nearness = np.zeros_like(self._months)
        for period in periods:
            year, month = divmod(period, PER_YEAR)
            first, last = (0, 11) if month == WHOLE_YEAR else (month, month)
            since = self._months - year * 12
            own = (since >= first) / (1 + (np.maximum(since - last, 0) / _HALF_TIMELY_MONTHS) ** 2)
            np.maximum(nearness, own, out=nearness)
        factors: Numbers = 1 + (_TIMELY_FACTOR - 1) * nearness
        return factors

    def _grouped(self, ranked: Iterator[int], news_of: dict[int, int], top: int) -> list[int]:
        """A near-copy of a hit is listed under it, and waits a page for a place of its own.

        One that is the first to print a row of a period in the query does not wait: it may be the revision.
        """
        chosen: list[int] = []
        waiting: list[int] = []
        free_from: dict[int, int] = {}
        let_through: Counter[tuple[int, int]] = Counter()
        for place in range(top):
            due = (passage for passage in waiting if free_from[passage] <= place)
            if (found := next(due, None)) is not None:
                waiting.remove(found)
            else:
                for passage in ranked:
                    turn = news_of.get(passage, -1), place // DEFAULT_HITS
                    is_copy = free_from.get(passage, 0) > place
                    if not is_copy or (passage in news_of and let_through[turn] < _MOST_NEWS):
                        let_through[turn] += is_copy
                        found = passage
                        break
                    waiting.append(passage)
            if found is not None:
                chosen.append(found)
                free_from |= dict.fromkeys(self.reprints(found), place + DEFAULT_HITS)
            elif not waiting:
                break
        return chosen


def _contenders(scores: Numbers, count: int, slack: float) -> Numbers:
    """All that could be among the best `count` after a factor of up to `slack`.

    The best scores of many small groups give a floor in one pass, with no sort.
    """
    groups = 8 * count
    if len(scores) > 2 * groups:
        maxima = scores[: len(scores) // groups * groups].reshape(-1, groups).max(axis=0)
        if floor := np.partition(maxima, -count)[-count]:
            return np.flatnonzero(scores >= floor / slack)
    return np.flatnonzero(scores > 0)
