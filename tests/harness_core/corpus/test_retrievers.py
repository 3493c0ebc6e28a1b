import json
import sys
from dataclasses import replace

import pytest

from harness_core.corpus.corpus import Corpus
from harness_core.corpus.retrievers.bm25.retriever import BM25
from harness_core.corpus.retrievers.retriever import Retriever
from harness_core.corpus.source import CorpusSource
from harness_core.errors import BadInput
from harness_core.harnesses.direct import Direct
from tests.support.cli import harnessgrid, run
from tests.support.corpora import corpus_of, write_files
from tests.support.endpoint import call, say, tool_names, tool_results
from tests.support.episodes import backbone_at, journal_events, open_episode

FILES = {"a.txt": "gold and silver\n", "b.txt": "gold bars\n", "c.txt": "only lead\n"}
BACKWARDS = """
from harness_core.corpus.retrievers.retriever import Retriever

class Backwards(Retriever):
    skipped: list[str] = []

    def search(self, query, passages):
        return (passage for passage in reversed(passages) if passage.document not in self.skipped)
"""


class Everything(Retriever):
    def search(self, query, passages):
        return [*passages, *passages]


def opened(retriever, folder):
    return Corpus.open(retriever.build(CorpusSource.of_files(write_files(folder, FILES))))


def found(corpus, *arguments):
    return [hit.document for hit in corpus.search(*arguments)]


def test_the_glob_quotes_and_the_number_of_hits_hold_for_any_retriever(tmp_path):
    corpus = opened(Everything(name="all"), tmp_path)
    assert found(corpus, "x") == list(FILES)
    assert found(corpus, "x", None, 2) == ["a.txt", "b.txt"]
    assert found(corpus, "x", "c*") == ["c.txt"]
    assert found(corpus, '"gold bars"') == ["b.txt"]
    assert not corpus.is_quick("x", None)


def test_what_is_prepared_is_made_once_and_may_hold_passages(tmp_path):
    runs = []

    class ByWord(Retriever):
        salt: str

        def prepare(self, passages):
            runs.append(1)
            return {word: passage for passage in passages for word in passage.text.split()}

        def search(self, query, passages):
            return [passages.prepared[query.text]]

    for _ in range(2):
        assert found(opened(ByWord(name="words", salt=str(tmp_path)), tmp_path), "lead") == ["c.txt"]
    assert len(runs) == 1


def test_a_subclass_of_bm25_can_rerank(tmp_path):
    class Longest(BM25):
        def search(self, query, passages):
            return sorted(super().search(replace(query, top=50), passages), key=lambda each: -len(each.text))

    assert found(opened(BM25(name="bm25"), tmp_path), "gold", None, 1) == ["b.txt"]
    assert found(opened(Longest(name="longest"), tmp_path), "gold", None, 1) == ["a.txt"]


def test_mistakes_in_a_retriever_are_named(tmp_path):
    class Texts(Retriever):
        def search(self, query, passages):
            return [passage.text for passage in passages]

    class Connected(Everything):
        def prepare(self, passages):
            return (passage for passage in passages)

    with pytest.raises(TypeError, match="must return passages, not str"):
        opened(Texts(name="texts"), tmp_path).search("gold")
    with pytest.raises(BadInput, match="cannot be cached"):
        opened(Connected(name="connected"), tmp_path)


def test_a_line_leads_to_its_passage(tmp_path):
    class ByLine(Retriever):
        def search(self, query, passages):
            return [passages.at("b.md", int(query.text))]

    files = {"a.md": "first\n", "b.md": "Words.\n" * 9 + "Table 1\n| a |\n| --- |\n| 1 |\n\n\n"}
    corpus = Corpus.open(ByLine(name="line").build(CorpusSource.of_files(write_files(tmp_path, files))))
    assert [corpus.search(line)[0].start_line for line in ("1", "9", "10", "15")] == [1, 1, 10, 10]
    with pytest.raises(IndexError, match="no passage at line 16"):
        corpus.search("16")


def test_a_hit_knows_its_pages(tmp_path):
    pages = "".join(f"--- PAGE {n} ---\n\n{f'word{n} and more words. ' * 200}\n\n" for n in (1, 2, 3))
    corpus = corpus_of(tmp_path, {"paged.txt": pages, "plain.txt": "unpaged"})
    assert all(2 in hit.pages for hit in corpus.search('"word2"'))
    assert {page for hit in corpus.search("words") for page in hit.pages} == {1, 2, 3}
    assert corpus.search("unpaged")[0].pages == []


def test_a_users_retriever_searches_in_the_command_in_episodes_and_in_direct(tmp_path, endpoint, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    own = {
        "backwards.py": BACKWARDS,
        "retriever/backwards.yaml": "_target_: backwards.Backwards\nskipped: [z]",
    }
    write_files(tmp_path / "mine", own)
    write_files(tmp_path / "corpus", FILES | {"0.txt": "gold " * 20_000})
    write_files(tmp_path, {"questions.csv": "question,answer\nWhere is the gold?,1\n"})
    choice = ["--config-dir", tmp_path / "mine", "retriever=backwards", "benchmark=custom"]
    choice += [f"benchmark.questions={tmp_path}/questions.csv", f"benchmark.corpus={tmp_path}/corpus"]
    rows = json.loads(harnessgrid("search", "gold", *choice, "--format=json", here=True).stdout)
    assert rows[0]["document"] == "c.txt"

    def model(body):
        if not tool_names(body):
            return say("1")
        return call("submit", answer="1") if tool_results(body) else call("search", query="gold")

    endpoint.script = model
    run(tmp_path / "store", endpoint, "harness=direct,react", "harness.most_tokens=500", *choice, here=True)
    [direct] = [body for body in endpoint.requests if not tool_names(body)]
    assert "only lead" in direct["messages"][0]["content"]
    [[result]] = filter(None, map(tool_results, endpoint.requests))
    assert result.startswith("c.txt")


async def test_a_resumed_direct_episode_does_not_pay_for_its_search_again(tmp_path, endpoint):
    searches = []

    class Paid(Retriever):
        def search(self, query, passages):
            searches.append(query.text)
            query.meter.charge(10, 0.25)
            return [passages.at("c.txt" if len(searches) == 1 else "a.txt", 1)]

    files = write_files(tmp_path / "corpus", FILES | {"0.txt": "gold " * 20_000})
    corpus = Corpus.open(Paid(name="paid").build(CorpusSource.of_files(files)))
    backbone = backbone_at(endpoint, context_window=8000)
    endpoint.script = lambda _: say("1")
    for resume in (False, True):
        with open_episode(tmp_path, backbone, corpus=corpus, resume=resume) as episode:
            assert (await Direct(name="direct").run(episode)).text == "1"
    assert len(searches) == len(endpoint.requests) == 1
    assert "only lead" in endpoint.requests[0]["messages"][0]["content"]
    assert sum(event.cost_usd or 0 for event in journal_events(tmp_path) if event.role == "retriever") == 0.25
