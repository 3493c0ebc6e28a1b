"""Looks up the passages that hold a term, with its BM25 score in each."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from harness_core.corpus.retrievers.bm25.index import Arrays, Numbers


class Postings:
    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays
        self._place = lru_cache(maxsize=1 << 14)(self._find)

    def holding(self, key: int) -> Numbers:
        """In ascending order."""
        return self._arrays.posting_passages[self._place(key)]

    def holding_within(self, key: int, first: int, end: int) -> Numbers:
        holders = self.holding(key)
        # With bounds of another type, NumPy would first convert the whole list.
        low, high = holders.searchsorted(np.array([first, end], holders.dtype)).tolist()
        return holders[low:high]

    def holding_any(self, keys: Iterable[int]) -> Numbers:
        """The passages that hold each key, one list after another."""
        return np.concatenate([self._arrays.posting_passages[:0], *map(self.holding, keys)], dtype=np.intp)

    def add_scores(self, scores: Numbers, key: int, weight: float) -> None:
        place = self._place(key)
        own = self._arrays.posting_scores[place]
        np.add.at(scores, self._arrays.posting_passages[place], own if weight == 1 else own * weight)

    def _find(self, key: int) -> slice:
        keys, starts = self._arrays.keys, self._arrays.posting_starts
        column = int(keys.searchsorted(key))
        if column == len(keys) or keys.item(column) != key:
            return slice(0)
        return slice(starts.item(column), starts.item(column + 1))
