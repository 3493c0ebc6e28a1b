import asyncio
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness_core.corpus.corpus import Corpus
from harness_core.corpus.retrievers.bm25.retriever import BM25
from harness_core.corpus.source import CorpusSource
from harness_core.harnesses.react import React
from harness_core.task import Answer, Task
from harness_core.trace.events import Event, Kind
from harness_core.trace.journal import Journal, parse_journal
from harness_core.trace.replay import Diverged
from tests.support.episodes import backbone_at, journal_events, open_episode
from tests.support.sweeps import solver, write_benchmark

TASK = Task("q1", "What is figure 1?")


@settings(max_examples=60)
@given(st.lists(st.text(), max_size=5), st.floats(0, 1))
def test_a_torn_write_loses_its_own_line_alone(texts, share):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "journal")
        with Journal(path) as journal:
            for text in texts:
                journal.append(Event(Kind.NOTE, text=text))
        kept = path.read_bytes()[: int(path.stat().st_size * share)]
        path.write_bytes(kept)
        with Journal(path) as journal:
            journal.append(Event(Kind.NOTE, text="after"))
        events, _ = parse_journal(path.read_bytes())
    assert [event.text for event in events] == [*texts[: kept.count(b"\n")], "after"]


@pytest.fixture
async def corpus(tmp_path):
    write_benchmark(tmp_path, 4)
    source = CorpusSource.of_folder(tmp_path / "corpus")
    return Corpus.open(await asyncio.to_thread(BM25(name="bm25").build, source))


async def react(folder, endpoint, corpus, task=TASK):
    with open_episode(folder, backbone_at(endpoint), task=task, corpus=corpus, resume=True) as episode:
        return await React(name="react").run(episode)


async def test_from_any_line_only_unrecorded_calls_are_made_again(tmp_path, endpoint, corpus):
    def steps():
        return [(event.kind, event.key) for event in journal_events(tmp_path) if event.kind != Kind.REQUEST]

    endpoint.script = solver
    await react(tmp_path, endpoint, corpus)
    path = tmp_path / "journal.jsonl"
    lines, whole = path.read_bytes().splitlines(keepends=True), steps()
    for kept in range(len(lines) + 1):
        path.write_bytes(b"".join(lines[:kept]))
        recorded = sum(kind == Kind.REPLY for kind, _ in steps())
        endpoint.requests.clear()
        assert await react(tmp_path, endpoint, corpus) == Answer("101")
        assert len(endpoint.requests) == 4 - recorded
        assert steps() == whole


async def test_a_request_that_differs_is_not_answered_from_the_record(tmp_path, endpoint, corpus):
    endpoint.script = solver
    await react(tmp_path, endpoint, corpus)
    with pytest.raises(Diverged):
        await react(tmp_path, endpoint, corpus, Task("q1", "What is figure 2?"))
