"""Finds the tables that print the same rows as another."""

import numpy as np
from scipy import sparse

from harness_core.corpus.retrievers.bm25.counting import Counts, Rows
from harness_core.corpus.retrievers.bm25.index import Numbers
from harness_core.corpus.retrievers.bm25.periods import LAST_YEAR, PER_YEAR
from harness_core.corpus.retrievers.bm25.terms import Dated
from harness_core.corpus.retrievers.bm25.threads import in_threads

# A row's prints are compared in runs of this many, which keeps the work linear however often it recurs.
_RUN = 48
_TABLES_AT_ONCE = 8192


def find_reprints(rows: Rows, documents: Numbers, heads: Numbers) -> tuple[sparse.csr_array, list[Counts]]:
    """Returns each passage's near-copies, and the counts of terms for the periods of its rows.

    Near-copies are in different documents, and share a third of the shorter one's rows.
    One row may be shared by chance, so it counts only under the same title and header.
    `documents` and `heads` have an entry for each passage. Passages are in order of date.
    """
    count = len(documents)
    order = np.argsort(rows.fingerprints, kind="stable")
    passages = rows.passages[order]
    places = np.arange(len(order), dtype=np.int32)
    is_first = np.diff(rows.fingerprints[order], prepend=-1) != 0
    first_places = np.maximum.accumulate(places * is_first)
    runs = np.flatnonzero((places - first_places) % _RUN == 0).astype(np.int32)
    by_row = sparse.csr_array(
        (np.ones(len(order), np.int32), passages.copy(), np.append(runs, np.int32(len(order)))),
        (len(runs), count),
    )
    by_row.sum_duplicates()
    by_row.data[:] = 1
    by_passage = by_row.T.tocsr()
    needed = (np.diff(by_passage.indptr) + 2) // 3

    def near_copies(start: int) -> sparse.csr_array:
        shared = by_passage[start : start + _TABLES_AT_ONCE] @ by_row
        own = start + np.arange(shared.shape[0]).repeat(np.diff(shared.indptr))
        is_enough = shared.data >= np.minimum(needed[own], needed[shared.indices])
        is_enough &= (shared.data > 1) | (heads[own] == heads[shared.indices])
        shared.data = is_enough & (documents[shared.indices] != documents[own])
        shared.eliminate_zeros()
        return shared.sorted_indices()

    blocks = [block for _, block in in_threads(near_copies, range(0, count, _TABLES_AT_ONCE))]
    periods = rows.periods[order]
    is_news = (documents[passages] == documents[passages[first_places]]) & (periods > 0)
    dated = [
        _dated(Dated.ROW, passages[periods > 0], periods[periods > 0], count),
        _dated(Dated.NEWS, passages[is_news], periods[is_news], count),
    ]
    return sparse.vstack(blocks, format="csr"), dated


def _dated(kind: Dated, passages: Numbers, periods: Numbers, passage_count: int) -> Counts:
    shape = passage_count, (LAST_YEAR + 1) * PER_YEAR
    matrix = sparse.csc_array((np.ones(len(periods), np.float32), (passages, periods)), shape)
    used = np.flatnonzero(np.diff(matrix.indptr))
    return Counts(used + kind.value, matrix[:, used])
