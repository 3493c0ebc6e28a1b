"""Turns the episodes that a store lacks into jobs, converting and indexing their documents first."""

from collections.abc import Sequence
from functools import partial

from harness_core.corpus.documents.conversion import convert_together, reading_report
from harness_core.corpus.retrievers.bm25.retriever import BM25
from harness_core.corpus.retrievers.retriever import IndexedCorpus, Retriever
from harness_core.corpus.source import CorpusSource
from runner.console import say
from runner.execution.pool.jobs import EpisodeJob
from runner.planning.forecast import Outlook
from runner.planning.plan import gather
from runner.storage.indexing_costs import IndexingMeter


def make_jobs(ahead: Sequence[Outlook], meter: IndexingMeter | None) -> list[EpisodeJob]:
    """Jobs go task by task across the cells, so a sweep that stops early still gives a paired table.

    Without a `meter` nothing is paid for: BM25 stands in for a retriever that costs money.
    """
    pairs = [
        (outlook.planned.cell.retriever, corpus)
        for outlook in ahead
        for episode in outlook.new
        if (corpus := episode.item.corpus)
    ]
    corpora = [corpus for _, corpus in pairs]
    convert_together(corpora)
    builds = {(id(by), corpus.digest): partial(_build, by, corpus, meter) for by, corpus in pairs}
    indexes = dict(zip(builds, gather(builds.values()), strict=True))
    for line in reading_report(corpora):
        say(line)
    placed = {}
    for outlook in ahead:
        cell = outlook.planned.cell
        positions = {item.task.id: position for position, item in enumerate(outlook.planned.data.selected)}
        for episode in outlook.new:
            item = episode.item
            index = indexes[id(cell.retriever), item.corpus.digest] if item.corpus else None
            # Episodes that failed before go last, since failures at the start would look like an outage.
            place = episode.id in outlook.failed, episode.repeat, positions[item.task.id] / len(positions)
            placed[episode.id] = place, EpisodeJob.for_task(episode.id, episode.repeat, cell, item, index)
    return [job for _, job in sorted(placed.values(), key=lambda pair: pair[0])]


def _build(retriever: Retriever, corpus: CorpusSource, meter: IndexingMeter | None) -> IndexedCorpus:
    return (BM25(name="bm25") if retriever.is_paid and not meter else retriever).build(corpus, meter)
