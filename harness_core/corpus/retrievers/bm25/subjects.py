"""Which documents a query is about, as when it names a company and a year.

A balance sheet does not repeat its company's name, so no score of a passage can find it. A word names a
document if it is in the document's name or opening, and the corpus uses it mostly in such documents.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from harness_core.corpus.retrievers.bm25.index import Index, Numbers
from harness_core.corpus.retrievers.bm25.periods import PER_YEAR, words_of_name
from harness_core.corpus.retrievers.bm25.postings import Postings
from harness_core.corpus.retrievers.bm25.query import ParsedQuery
from harness_core.corpus.retrievers.bm25.terms import MONTH_NUMBERS, terms_of

_OPENING_BYTES = 3000
# Sureness runs from 0 to 1. A word below the first value names no document. From the second value on,
# the documents that it names get the whole factor.
_LEAST_SURE, _FULLY_SURE = 0.25, 0.5
_SUBJECT_FACTOR = 3.0
# The subject's documents from the year that the query asks about get this further factor.
_YEAR_FACTOR = 2.0
# A word of the opening must recur in this share of the document's passages.
_LEAST_RECURRENCE = 0.03
# This many uses in other documents are assumed, so that a word with few uses proves little.
_DOUBT_USES = 5
# "Best Buy" is also looked for in names as "bestbuy".
_MOST_JOINED_WORDS = 3
# In 3m_2023q2_10q these are 3m, q2 and 10q.
_NAME_PART = re.compile(r"[^\W\d_]{2,}|[a-z][0-9]{1,2}(?![0-9])|(?<![0-9])[0-9]{1,2}[a-z]+")
_FULL_DATE = re.compile(
    rf"\b(?:{'|'.join(MONTH_NUMBERS)})\.?\s+(?:[0-9]{{1,2}}\s*,\s*)?((?:19|20)[0-9]{{2}})\b", re.I
)


class Focus(NamedTuple):
    # For each document, a factor on the scores of its passages.
    factors: Numbers
    # The terms that named documents, which say little about the place within them.
    keys: frozenset[int]


class _Naming(NamedTuple):
    documents: Numbers
    sureness: float


class Subjects:
    def __init__(self, index: Index, postings: Postings) -> None:
        self._index = index
        self._postings = postings
        arrays = index.arrays
        self._starts = arrays.document_passage_starts.astype(arrays.posting_passages.dtype)
        opening_ends = arrays.line_starts[arrays.document_line_starts[:-1]] + _OPENING_BYTES
        ends = np.minimum(arrays.passages[:, 0].searchsorted(opening_ends), self._starts[1:])
        self._opening_ends = ends.astype(self._starts.dtype)
        # The issues of one periodical differ in their dates, and their openings are tables of contents.
        is_periodical = arrays.document_dates.all() and len(set(map(words_of_name, index.names))) == 1
        self._is_one_subject = index.is_plain or is_periodical or len(index.names) == 1
        self._sizes = np.diff(self._starts)
        self._naming = lru_cache(maxsize=4096)(self._find_naming)
        self._year = cache(self._find_year)

    def focus(self, query: ParsedQuery) -> Focus | None:
        if self._is_one_subject:
            return None
        words = [word.rstrip(".,") for word in query.words]
        runs = {
            joined: tuple(words[start:end])
            for start in range(len(words))
            for end in range(start + 1, start + _MOST_JOINED_WORDS + 1)
            if (joined := "".join(words[start:end]).casefold()) in self._by_name_part or end == start + 1
        }
        namings = {run: naming for run in runs.values() if (naming := self._naming(run))}
        if not namings:
            return None
        sums = np.zeros(len(self._index.names), np.float32)
        for naming in namings.values():
            sums[naming.documents] += naming.sureness
        best = sums.argmax()
        shares = sums / sums[best] * min(sums[best] / _FULLY_SURE, 1)
        factors = 1 + (_SUBJECT_FACTOR - 1) * shares
        factors[self._of_the_year(np.flatnonzero(shares > 0.5).tolist(), query.periods)] *= _YEAR_FACTOR
        naming_words = [word for run, naming in namings.items() if best in naming.documents for word in run]
        return Focus(factors, frozenset(key for word in naming_words for key in terms_of(word)))

    def _of_the_year(self, documents: list[int], periods: Sequence[int]) -> list[int]:
        """Keeps the documents of the latest year asked about, since a report also covers earlier years.

        If there are none, it keeps those of the next later year, or else the newest.
        """
        asked, years = {period // PER_YEAR for period in periods}, set(map(self._year, documents)) - {0}
        later = [year for year in years if asked and year > max(asked)]
        wanted = max(asked & years, default=min(later, default=max(years, default=None)))
        return [document for document in documents if self._year(document) == wanted]

    def _find_naming(self, words: tuple[str, ...]) -> _Naming | None:
        """The documents whose names hold the words, or those whose openings do, whichever is surer."""
        joined, keys = "".join(words).casefold(), terms_of(words[0])
        if not keys or joined.isdigit():
            return None
        holders = self._postings.holding(keys[-1])
        before = holders.searchsorted(self._starts)
        uses = np.diff(before)
        parts = [joined]
        if len(joined) > 2 and words[0].isupper():  # An abbreviation, as JPM is of JPMorgan.
            parts = self._name_parts[
                bisect_left(self._name_parts, joined) : bisect_left(self._name_parts, f"{joined}~")
            ]
        by_name = np.unique(
            [document for part in parts for document in self._by_name_part.get(part, ())]
        ).astype(int)
        in_opening = holders.searchsorted(self._opening_ends) > before[:-1]
        by_opening = np.flatnonzero(in_opening & (uses > _LEAST_RECURRENCE * self._sizes))

        def naming(documents: Numbers, share_of_uses: float) -> _Naming:
            beyond_chance = share_of_uses - self._sizes[documents].sum() / self._starts[-1]
            return _Naming(
                documents,
                beyond_chance * (1 - len(documents) / len(self._sizes)) ** 4 if len(documents) else 0,
            )

        if len(words) > 1:
            found = naming(by_name, 1)
        else:
            # A file's name was chosen to tell it apart, so it needs less support from the text.
            named = naming(by_name, ((uses[by_name].sum() + 1) / (len(holders) + 1)) ** 0.5)
            opened = naming(by_opening, uses[by_opening].sum() / (len(holders) + _DOUBT_USES))
            found = max(named, opened, key=lambda each: each.sureness)
        return found if found.sureness >= _LEAST_SURE else None

    @cached_property
    def _by_name_part(self) -> dict[str, list[int]]:
        documents = defaultdict(list)
        for number, name in enumerate(self._index.names):
            for part in set(_NAME_PART.findall(name.casefold().rpartition(".")[0] or name.casefold())):
                documents[part].append(number)
        return dict(documents)

    @cached_property
    def _name_parts(self) -> list[str]:
        return sorted(self._by_name_part)

    def _find_year(self, document: int) -> int:
        """A document's year, from its name or else from the first date in its opening, or 0."""
        if date := self._index.arrays.document_dates.item(document):
            return int(date // PER_YEAR)
        start, end = self._index.document_bytes(document)
        found = _FULL_DATE.search(self._index.decoded(start, min(end, start + _OPENING_BYTES)))
        return int(found[1]) if found else 0
