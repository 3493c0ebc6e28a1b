"""Builds an index folder from a corpus's files."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import orjson

from harness_core.corpus.documents.conversion import read_documents
from harness_core.corpus.retrievers.bm25 import layout
from harness_core.corpus.retrievers.bm25.counting import Rows, count
from harness_core.corpus.retrievers.bm25.index import FACTS_FILE, TEXT_FILE, save_arrays
from harness_core.corpus.retrievers.bm25.outline import Outline
from harness_core.corpus.retrievers.bm25.periods import date_of_name
from harness_core.corpus.retrievers.bm25.reprints import find_reprints
from harness_core.corpus.retrievers.bm25.scores import ScoreWriter, write_stock_scores
from harness_core.corpus.retrievers.bm25.threads import in_threads
from harness_core.corpus.source import CorpusSource


def build_index(source: CorpusSource, folder: Path, *, plain: bool) -> None:
    dates = {name: date_of_name(name) for name in source.names}
    files = sorted(source.files, key=lambda file: dates[file[0]])
    texts = read_documents(source, [name for name, _ in files])
    with (folder / TEXT_FILE).open("wb") as file:
        outline = Outline(file, layout.plain_passages if plain else layout.passages)
        (_score_as_stock if plain else _score)(outline, texts, folder)

    line_starts, spans = np.concatenate([*outline.line_starts, [outline.size]]), np.concatenate(outline.spans)
    lines = np.searchsorted(line_starts, spans[:, :2] - [0, 1], "right") - 1
    save_arrays(
        folder,
        document_dates=np.array([dates[name] for name, _ in files]),
        document_line_starts=np.searchsorted(line_starts, outline.document_starts),
        document_passage_starts=np.searchsorted(spans[:, 0], outline.document_starts),
        line_starts=line_starts,
        pages=np.array(outline.pages, np.int64).reshape(-1, 2),
        passages=np.column_stack([spans, outline.passage_documents(), lines]),
    )
    facts = {"is_plain": plain, "given_names": source.names, "names": [name for name, _ in files]}
    (folder / FACTS_FILE).write_bytes(orjson.dumps(facts))


def _score_as_stock(outline: Outline, texts: Iterator[bytes], folder: Path) -> None:
    batches = outline.batches(texts)
    write_stock_scores(
        [each.text[a:b].decode() for each in batches for a, b in each.spans[:, :2].tolist()], folder
    )
    save_arrays(
        folder,
        line_periods=np.zeros(outline.lines, np.uint16),
        row_counts=np.zeros(outline.passages, np.uint16),
        heads=np.zeros(outline.passages, np.int32),
        reprint_starts=np.zeros(outline.passages + 1, np.int32),
        reprints=np.zeros(0, np.int32),
    )


def _score(outline: Outline, texts: Iterator[bytes], folder: Path) -> None:
    writer, found, contents = ScoreWriter(folder), [], []
    for batch, (all_counts, rows, own_contents) in in_threads(count, outline.batches(texts)):
        contents += [batch.first_passage + passage for passage in own_contents]
        for counts in all_counts:
            writer.add(counts, batch.first_passage)
        found.append(
            rows._replace(lines=rows.lines + batch.first_line, passages=rows.passages + batch.first_passage)
        )
    rows = Rows(*map(np.concatenate, zip(*found, strict=True)))
    found.clear()

    line_periods = np.zeros(outline.lines, np.uint16)
    line_periods[rows.lines] = rows.periods
    heads = np.zeros(outline.passages, np.int32)
    heads[rows.passages] = rows.heads
    row_counts = np.bincount(rows.passages, minlength=outline.passages).astype(np.uint16)
    save_arrays(folder, heads=heads, row_counts=row_counts)
    reprints, dated = find_reprints(rows, outline.passage_documents(), heads)
    save_arrays(folder, line_periods=line_periods, reprint_starts=reprints.indptr, reprints=reprints.indices)
    for counts in dated:
        writer.add(counts, 0)
    writer.finish(outline.passages, contents)
