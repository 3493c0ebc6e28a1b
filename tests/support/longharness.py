"""Plays a scripted LongHarness episode over a few small reports."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from evaluators.store import FORMAT_FILE, Store
from harness_core.corpus.corpus import Corpus
from harness_core.corpus.retrievers.bm25.retriever import BM25
from harness_core.corpus.source import CorpusSource
from harness_core.harnesses.harness import Harness
from harness_core.outcomes import Ended, Outcome
from harness_core.task import Answer
from harness_core.trace.events import FORMAT_VERSION, Kind
from harness_core.trace.schemas import EVENTS
from harness_core.trace.summary import event_rows
from tests.support.endpoint import Endpoint, call, tool_results
from tests.support.episodes import backbone_at, journal_events, open_episode
from tests.support.machine import ROOT

_STATE = "Your current state"
_NOTICE = f"\n\n({_STATE}|This is your last turn)"
REPORTS = {
    "march.txt": "Outlays, in millions\n| Month | Defense | Health |\n"
    "| January | 4,100 | 310 |\n| February | 3,900 | 325 |\n",
    "april.txt": "Outlays, in millions, revised\n| Month | Defense | Health |\n| January | 4,400 | 310 |\n",
}
READ_MARCH = call("read", document="march.txt")
READ_APRIL = call("read", document="april.txt")
GIVE_UP = call("submit", answer="unknown")
REVISED_FIGURE = [
    READ_MARCH,
    call("add_evidence", source="S1", fact="January defense was 4,100"),
    call("update_conclusions", judgments=[{"claim": "It is 4,100", "evidence": ["E1"]}]),
    READ_APRIL,
    call("revise_evidence", evidence="E1", source="S2", fact="January defense was 4,400"),
    call("submit", answer="4400", evidence=["E2"]),
]


def shipped(option):
    def fields(name):
        given = yaml.safe_load((ROOT / "conf" / "harness" / f"{name}.yaml").read_text())
        return (fields(given.pop("defaults")[0]) if "defaults" in given else {}) | given

    return Harness.model_validate(fields(option) | {"name": option})


def corpus_of(folder, documents=REPORTS):
    (folder / "documents").mkdir(exist_ok=True)
    for name, text in documents.items():
        (folder / "documents" / name).write_text(text, encoding="utf-8")
    return Corpus.open(BM25(name="bm25").build(CorpusSource.of_folder(folder / "documents")))


@dataclass
class Played:
    folder: Path
    requests: list
    answer: Answer | None
    outcome: Outcome

    @property
    def results(self):
        """Of the tool calls in the last request, without the notices that ride in them."""
        return [re.split(_NOTICE, result)[0] for result in tool_results(self.requests[-1])]

    @property
    def state(self):
        """The last display, or else the last message."""
        texts = [message["content"] or "" for message in self.requests[-1]["messages"]]
        return next((text[text.index(_STATE) :] for text in reversed(texts) if _STATE in text), texts[-1])

    @property
    def everything_sent(self):
        return json.dumps(self.requests)

    def notes(self, name):
        events = journal_events(self.folder)
        return [event.data for event in events if event.kind == Kind.NOTE and event.name == name]


async def play(harness, folder, script, *, corpus=None, backbone_settings=None, **options):
    with Endpoint(script) as endpoint:
        backbone = backbone_at(endpoint, **backbone_settings or {})
        with open_episode(folder, backbone, corpus=corpus or corpus_of(folder), **options) as episode:
            try:
                return Played(folder, endpoint.requests, await harness.run(episode), Outcome.ANSWERED)
            except Ended as ending:
                return Played(folder, endpoint.requests, None, ending.outcome)


def store_of(folder, *episode_ids):
    """A store in which each of these episodes has the events of the folder's journal."""
    (folder / "events").mkdir()
    (folder / FORMAT_FILE).write_text(str(FORMAT_VERSION))
    rows = [row for episode_id in episode_ids for row in event_rows(episode_id, journal_events(folder))]
    pq.write_table(pa.Table.from_pylist(rows, EVENTS), folder / "events" / "all.parquet")
    return Store(folder)
