"""Looks up the passages that hold a term, with its BM25 score in each."""

from bisect import bisect_left
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

# This private function adds into an existing array in half the time of `np.add.at`, and releases the GIL.
from scipy.sparse._sparsetools import csc_matvec

from harness_core.corpus.retrievers.bm25.index import Arrays, Numbers


class Postings:
    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays
        # For a few look-ups, a memoryview is several times quicker than NumPy.
        self._holders = arrays.posting_passages.data
        self._place = lru_cache(maxsize=1 << 14)(self._find)

    def holding(self, key: int) -> Numbers:
        """The passages that hold the term, in ascending order."""
        return self._arrays.posting_passages[self._place(key)]

    def holding_within(self, key: int, first: int, end: int) -> list[int]:
        place, holders = self._place(key), self._holders
        low = bisect_left(holders, first, place.start, place.stop)
        return holders[low : bisect_left(holders, end, low, place.stop)].tolist()

    def holding_any(self, keys: Iterable[int]) -> Numbers:
        """The passages that hold each key, one list after another."""
        return np.concatenate([self._arrays.posting_passages[:0], *map(self.holding, keys)], dtype=np.intp)

    def add_scores(self, scores: Numbers, key: int, weight: float) -> None:
        place = self._place(key)
        holders, own = self._arrays.posting_passages[place], self._arrays.posting_scores[place]
        column = np.array([0, len(holders)], holders.dtype)
        csc_matvec(len(scores), 1, column, holders, own, np.array([weight], own.dtype), scores)

    def _find(self, key: int) -> slice:
        keys, starts = self._arrays.keys, self._arrays.posting_starts
        column = int(keys.searchsorted(key))
        if column == len(keys) or keys.item(column) != key:
            return slice(0, 0)
        return slice(starts.item(column), starts.item(column + 1))
