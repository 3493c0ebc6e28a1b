"""Which passages a query finds, and in what order."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial

import numpy as np

from harness_core.corpus.retrievers.bm25.index import HEADER_END, Arrays, Index, Numbers
from harness_core.corpus.retrievers.bm25.matching import Matcher
from harness_core.corpus.retrievers.bm25.periods import PER_YEAR, WHOLE_YEAR
from harness_core.corpus.retrievers.bm25.postings import Postings
from harness_core.corpus.retrievers.bm25.query import ParsedQuery
from harness_core.corpus.retrievers.bm25.repeats import Repeats
from harness_core.corpus.retrievers.bm25.subjects import Subjects
from harness_core.corpus.retrievers.bm25.terms import Dated
from harness_core.corpus.retrievers.retriever import DEFAULT_HITS

_MINOR_WEIGHT = 0.3
# A word that has already selected the documents weighs less within them.
_SUBJECT_WEIGHT = 0.4
# A table gets the full lift if it has this many rows and the rest of the corpus is prose.
_MOST_TABLE_LIFT, _FULL_TABLE_ROWS = 1.6, 20
# Dates multiply a score. If they were added as terms, they would lift passages that match nothing else.
_ROW_FACTOR = 1.2
_NEWS_FACTOR = 1.17
_TIMELY_FACTOR = 1.3
_NAMED_ISSUE_FACTOR = 1.8
# A document this long after the period gets half of the boost for being timely.
_HALF_TIMELY_MONTHS = 18
_CANDIDATES_PER_HIT = 20
# On one page of hits, how many near-copies may come in for printing a period's row anew.
_MOST_NEWS = 3
# At most this many passages of prose are checked for repeating a better hit.
_MOST_COMPARED = 30
# The search for a line that has all of a query with several phrases ends after this many passages.
_MOST_PASSED_OVER = 300


class Ranker:
    def __init__(self, index: Index, postings: Postings) -> None:
        self._index = index
        self._arrays = arrays = index.arrays
        self._postings = postings
        self._subjects = Subjects(index, self._postings)
        # Each page's first passage.
        self._page_starts = arrays.passages[:, 0].searchsorted(arrays.pages[:, 0]).tolist()
        self._timeliness = lru_cache(maxsize=256)(self._find_timeliness)
        # The listing of a search's hits reuses what was matched while they were ranked.
        self.matcher = lru_cache(maxsize=8)(partial(Matcher, index))
        self._table_factors = _table_factors(arrays)
        self._passage_counts = np.diff(arrays.document_passage_starts)
        self._documents = np.arange(len(index.names), dtype=np.int32).repeat(self._passage_counts)
        years, months = np.divmod(arrays.document_dates, PER_YEAR)
        self._months = (years * 12 + np.minimum(months, 11)).astype(np.float32)

    def rank(
        self,
        query: ParsedQuery,
        documents: frozenset[str] | None,
        top: int,
        nearness: tuple[Numbers, float] | None = None,
    ) -> list[int]:
        """The best passages, of the named documents or of all. None has a score of 0.

        `nearness` is each passage's similarity to the query, and its weight beside BM25.
        """
        if top < 1:
            return []
        postings, scores = self._postings, np.zeros(len(self._documents), np.float32)
        focus = self._subjects.focus(query)
        naming = focus.keys if focus else frozenset()
        for key, count in Counter(query.keys).items():
            postings.add_scores(scores, key, count * _SUBJECT_WEIGHT if key in naming else count)
        for key in query.minor_keys:
            postings.add_scores(scores, key, _MINOR_WEIGHT)
        allowed = (
            None
            if documents is None
            else np.array([name in documents for name in self._index.names]).repeat(self._passage_counts)
        )
        if nearness:
            scores = _fused(scores, *nearness, allowed)
        news = [postings.holding(period + Dated.NEWS) for period in query.periods]
        if query.periods:
            scores[postings.holding_any(period + Dated.ROW for period in query.periods)] *= _ROW_FACTOR
            scores[np.concatenate(news)] *= _NEWS_FACTOR
            if self._table_factors is not None:
                scores *= self._table_factors
        if focus:
            scores *= focus.factors.repeat(self._passage_counts)
        for issue in query.issues:
            scores[self._passages_of_issue(issue)] *= _NAMED_ISSUE_FACTOR
        if allowed is not None:
            scores *= allowed
        if query.periods:
            scores *= self._timeliness(query.periods).repeat(self._passage_counts)

        ranked: Iterator[int]
        if query.phrases:
            possible = _in_order(self._with_keys(query, scores), scores)
            ranked = (each for each in possible if query.has_phrases_in(self._index.passage_text(each)))
            if len(query.phrases) > 1 and not self._index.is_plain:
                ranked = self._on_one_line_first(ranked, query)
        else:
            count = top * _CANDIDATES_PER_HIT
            ranked = iter(_in_order(_contenders(scores, count), scores)[:count])
            if not self._index.is_plain:
                ranked = self._repeats_last(ranked, query)
        return self._grouped(ranked, news, top)

    def _passages_of_issue(self, issue: int) -> slice:
        first = issue - WHOLE_YEAR if issue % PER_YEAR == WHOLE_YEAR else issue
        documents = self._arrays.document_dates.searchsorted([first, issue + 1])
        return slice(*self._arrays.document_passage_starts[documents])

    def _with_keys(self, query: ParsedQuery, scores: Numbers) -> Numbers:
        """The passages that could hold the quoted phrases."""
        keys = list({key for phrase in query.phrases for key in phrase.keys})
        held = np.bincount(self._postings.holding_any(keys), minlength=len(scores))
        return np.flatnonzero((held == len(keys)) & (scores > 0))

    def _find_timeliness(self, periods: Sequence[int]) -> Numbers:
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

    def _on_one_line_first(self, ranked: Iterator[int], query: ParsedQuery) -> Iterator[int]:
        """Phrases in one sentence or row belong together, and all the more so with the other words."""
        matcher = self.matcher(query)
        together: list[int] = []
        apart: list[int] = []
        for passage in ranked:
            lines = matcher.quoting(self._index.bounds(passage))
            if lines and all(needle in lines[0].text.casefold() for needle in matcher.needles):
                yield passage
                continue
            (together if lines else apart).append(passage)
            if len(together) + len(apart) == _MOST_PASSED_OVER:
                break
        yield from together
        yield from apart
        yield from ranked

    def _repeats_last(self, ranked: Iterator[int], query: ParsedQuery) -> Iterator[int]:
        """Puts prose to the end if its best line is that of a better hit, as a footnote is in every issue."""
        matcher, repeats, put_back, compared = self.matcher(query), Repeats(), [], 0
        for passage in ranked:
            if compared < _MOST_COMPARED and not self._arrays.passages.item(passage, HEADER_END):
                compared += 1
                lines, _, covered = matcher.match(self._index.bounds(passage))
                if lines and repeats.is_repeat(lines[0].text, self._documents.item(passage), covered):
                    put_back.append(passage)
                    continue
            yield passage
        yield from put_back

    def _page_of(self, passage: int) -> range:
        """The passages on the same page."""
        if self._index.is_plain or not self._page_starts or not self._index.pages(passage):
            return range(0)
        after = bisect_right(self._page_starts, passage)
        document_end = self._index.first_passages[self._documents[passage] + 1]
        return range(self._page_starts[after - 1], min([*self._page_starts[after : after + 1], document_end]))

    def _grouped(self, ranked: Iterator[int], news: list[Numbers], top: int) -> list[int]:
        """Takes the top hits, but keeps a hit's near-copies and the rest of its page ten places behind it.

        A near-copy with a new row for a period in the query is not held back, as it may be a revision.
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
                    if free_from.get(passage, 0) > place:
                        period = next(
                            (at for at, holders in enumerate(news) if _is_among(holders, passage)), None
                        )
                        if period is None or let_through[period, place // DEFAULT_HITS] >= _MOST_NEWS:
                            waiting.append(passage)
                            continue
                        let_through[period, place // DEFAULT_HITS] += 1
                    found = passage
                    break
            if found is not None:
                chosen.append(found)
                alike = [*self._index.reprints(found), *self._page_of(found)]
                free_from |= dict.fromkeys(alike, place + DEFAULT_HITS)
            elif not waiting:
                break
        return chosen


def _fused(scores: Numbers, similarities: Numbers, weight: float, allowed: Numbers | None) -> Numbers:
    """Models spread their similarities differently, so those of the nearest tenth are scaled from 0 to 1."""
    own = slice(None) if allowed is None else allowed
    if not len(considered := similarities[own]):
        return scores
    place = len(considered) - 1 - min(max(len(considered) // 10, DEFAULT_HITS), len(considered) - 1)
    floor = np.partition(considered, place)[place]
    gains = (similarities - floor).clip(0) / (considered.max() - floor or 1)
    fused: Numbers = scores + gains * np.float32(weight * (scores[own].max() or 1))
    return fused


def _is_among(passages: Numbers, passage: int) -> bool:
    place = bisect_right(passages.data, passage)
    return place > 0 and bool(passages.item(place - 1) == passage)


def _table_factors(arrays: Arrays) -> Numbers | None:
    """A question about a date mostly wants a figure, and tables have too few words to compete with prose.

    The more of a corpus is prose, the more its tables are lifted. Where they are half of it, none is.
    """
    sizes = arrays.passages[:, 1] - arrays.passages[:, 0]
    lift = _MOST_TABLE_LIFT * (1 - 2 * sizes[arrays.row_counts > 0].sum() / sizes.sum())
    fullness = np.minimum(arrays.row_counts / _FULL_TABLE_ROWS, 1)
    return (1 + lift * fullness).astype(np.float32) if lift > 0 and fullness.any() else None


def _in_order(passages: Numbers, scores: Numbers) -> list[int]:
    """Sorts passages by score. Of two with the same score, the earlier comes first."""
    ranked: list[int] = passages[np.argsort(-scores[passages], kind="stable")].tolist()
    return ranked


def _contenders(scores: Numbers, count: int) -> Numbers:
    """The best `count` passages and a few more, in no order of score.

    The best scores of many small groups give a floor in one pass, with no sort.
    """
    groups = 8 * count
    if len(scores) > 2 * groups:
        maxima = scores[: len(scores) // groups * groups].reshape(-1, groups).max(axis=0)
        if floor := np.partition(maxima, -count)[-count]:
            return np.flatnonzero(scores >= floor)
    return np.flatnonzero(scores > 0)
