"""Embeds a corpus and its queries, and keeps every vector that was paid for."""

import os
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np
from tqdm import tqdm

from harness_core.cache import cache_folder, cached
from harness_core.corpus.documents.pages import PAGE_MARK
from harness_core.corpus.retrievers.bm25.index import Index, Numbers
from harness_core.corpus.retrievers.bm25.layout import without_filler
from harness_core.digests import digest

Embed = Callable[[Sequence[str]], Numbers]

# The most that Hugging Face's embedding server takes in one request, unless it is told otherwise.
_BATCH = 32
_FIGURE_CELL = re.compile(r"\|(?:[^\w|\n]|[0-9])*+(?=\|)")
_FILE = "vectors.npy"
_THREADS = min(os.cpu_count() or 1, 8)


class VectorCache:
    """Holds batches by their text, so a changed corpus or an interrupted run pays only for what is new."""

    def __init__(self, model: str, embed: Embed) -> None:
        """`model` stands for all that can change a text's vector."""
        self._model = model
        self._embed = embed

    def holds(self, texts: Sequence[str]) -> bool:
        return (cache_folder() / self._name(texts)).exists()

    def vectors(self, texts: Sequence[str]) -> Numbers:
        def fill(folder: Path) -> None:
            np.save(folder / _FILE, unit_length(self._embed(texts)).astype(np.float16))

        vectors: Numbers = np.load(cached(self._name(texts), fill) / _FILE).astype(np.float32)
        return vectors

    def _name(self, texts: Sequence[str]) -> str:
        return f"embeddings/{self._model}/{digest(list(texts))}"


def unit_length(vectors: Numbers) -> Numbers:
    scaled: Numbers = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
    return scaled


def words_of(passage: str) -> str:
    """A model reads only the start of a text, so figures in cells, rules and page marks are left out."""
    text = _FIGURE_CELL.sub("", without_filler(passage).replace("| nan ", ""))
    lines = (
        " ".join(line.strip("| ").split()) for line in text.splitlines() if not line.startswith(PAGE_MARK)
    )
    return "\n".join(filter(None, lines))


def batches(index: Index) -> list[range]:
    """Groups passages within each document, so that a document's batches are the same in any corpus."""
    return [
        range(start, min(start + _BATCH, end))
        for first, end in pairwise(index.first_passages)
        for start in range(first, end, _BATCH)
    ]


def write_matrix(folder: Path, parts: list[range], vectors_of: Callable[[range], Numbers]) -> None:
    """Saves the vectors as one matrix, with a row for each passage."""
    # The first batch goes alone, so that a wrong key or model fails after one request.
    shape = parts[-1].stop, vectors_of(parts[0]).shape[1]
    matrix = np.lib.format.open_memmap(folder / _FILE, "w+", np.float32, shape)
    pool = ThreadPoolExecutor(_THREADS)
    try:
        done = tqdm(
            pool.map(vectors_of, parts), "Embedding", len(parts), leave=False, disable=None, delay=1.5
        )
        for part, vectors in zip(parts, done, strict=True):
            matrix[part.start : part.stop] = vectors
    finally:
        pool.shutdown(cancel_futures=True)
    matrix.flush()


@lru_cache(maxsize=16)
def read_matrix(folder: Path) -> Numbers:
    return np.asarray(np.load(folder / _FILE, mmap_mode="r"))
