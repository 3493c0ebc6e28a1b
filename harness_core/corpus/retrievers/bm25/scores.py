"""Writes the BM25 score of every term in every passage."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import bm25s
import numpy as np

from harness_core.corpus.retrievers.bm25.counting import Counts, distinct
from harness_core.corpus.retrievers.bm25.index import Numbers, array_file, save_arrays
from harness_core.corpus.retrievers.bm25.terms import word_key
from harness_core.corpus.retrievers.bm25.threads import in_threads

# K1 is low, so that holding more of a query's words beats repeating one.
K1 = 1.0
B = 0.7
# Beyond this, further uses of a term add under half a percent to its score.
_MOST_COUNTED = 255
# A table of contents names every subject and has the figures of none.
_CONTENTS_DAMPING = 8
_POSTING = np.dtype([("passage", np.int32), ("count", np.uint8)])
_POSTINGS_AT_ONCE = 1_500_000


def write_stock_scores(passages: list[str], folder: Path) -> None:
    """Writes the scores that bm25s gives with its own tokeniser and settings."""
    tokens = bm25s.tokenize(passages, stopwords="en", show_progress=False)
    keys = np.array([word_key(word) for word in sorted(tokens.vocab, key=tokens.vocab.get)], np.int64)
    order = np.argsort(keys)
    columns = np.argsort(order).tolist()
    for ids in tokens.ids:
        ids[:] = map(columns.__getitem__, ids)
    with np.errstate(invalid="ignore"):  # A corpus with no word of two letters has a mean length of 0.
        matrix = bm25s.BM25().build_index_from_ids(columns, tokens.ids, show_progress=False)
    save_arrays(
        folder,
        keys=keys[order],
        posting_starts=matrix["indptr"],
        posting_passages=matrix["indices"],
        posting_scores=matrix["data"],
    )


@dataclass
class _Part:
    """Counts that wait on disk. `starts` gives each key's place among them."""

    keys: Numbers
    starts: Numbers
    offset: int


class ScoreWriter:
    """Gives the matrix that bm25s's "lucene" method would, from counts and with no loop over passages.

    Neither the counts nor the matrix is ever in memory as a whole.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._waiting = folder / "counts.tmp"
        self._parts: list[_Part] = []
        self._lengths: list[tuple[int, Numbers]] = []

    def add(self, counts: Counts, first_passage: int) -> None:
        matrix = counts.matrix
        postings = np.empty(matrix.nnz, _POSTING)
        postings["passage"] = matrix.indices + first_passage
        postings["count"] = np.minimum(matrix.data, _MOST_COUNTED)
        with self._waiting.open("ab") as file:
            self._parts.append(_Part(counts.keys, matrix.indptr, file.tell()))
            file.write(postings.data)
        self._lengths.append((first_passage, matrix @ np.ones(matrix.shape[1], np.float32)))

    def finish(self, passage_count: int, contents: list[int]) -> None:
        lengths = np.zeros(passage_count, np.float32)
        for first, own in self._lengths:
            lengths[first : first + len(own)] += own
        damping = K1 * (1 - B + B * lengths / (lengths.mean() or 1))
        damping[contents] *= _CONTENTS_DAMPING

        keys = distinct(np.concatenate([part.keys for part in self._parts]))
        frequencies = np.zeros(len(keys), np.int64)
        for part in self._parts:
            frequencies[keys.searchsorted(part.keys)] += np.diff(part.starts)
        rarity = np.log(1 + (passage_count - frequencies + 0.5) / (frequencies + 0.5)).astype(np.float32)
        starts = np.append(0, frequencies.cumsum())
        save_arrays(self._folder, keys=keys, posting_starts=starts)

        def scored(columns: tuple[int, int]) -> tuple[Numbers, Numbers]:
            low, high = columns
            passages, counts = self._gathered(keys[low:high], starts[low : high + 1] - starts[low])
            scores = damping.take(passages)
            scores += counts
            np.divide(counts, scores, out=scores)
            scores *= rarity[low:high].repeat(frequencies[low:high])
            return passages, scores

        total = int(starts[-1])
        bounds = distinct(np.append(starts.searchsorted(range(0, total, _POSTINGS_AT_ONCE)), len(keys)))
        with (
            array_file(self._folder, "posting_passages", np.int32, total) as passages_file,
            array_file(self._folder, "posting_scores", np.float32, total) as scores_file,
        ):
            for _, (passages, scores) in in_threads(scored, pairwise(bounds)):
                passages_file.write(passages.data)
                scores_file.write(scores.data)
        self._waiting.unlink()

    def _gathered(self, keys: Numbers, starts: Numbers) -> tuple[Numbers, Numbers]:
        """The passages and the counts of a range of keys, from all parts."""
        passages, counts = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.uint8)
        filled = starts[:-1].copy()
        with self._waiting.open("rb") as file:
            for part in self._parts:
                low, high = part.keys.searchsorted([keys[0], keys[-1] + 1])
                own_starts = part.starts[low : high + 1]
                first, size = int(own_starts[0]), int(own_starts[-1] - own_starts[0])
                file.seek(part.offset + first * _POSTING.itemsize)
                postings = np.frombuffer(file.read(size * _POSTING.itemsize), _POSTING)
                columns, sizes = keys.searchsorted(part.keys[low:high]), np.diff(own_starts)
                places = np.arange(first, first + size) + (filled[columns] - own_starts[:-1]).repeat(sizes)
                passages[places], counts[places] = postings["passage"], postings["count"]
                filled[columns] += sizes
        return passages, counts
