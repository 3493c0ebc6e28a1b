import os
import uuid

import pytest
from aiohttp import web

from harness_core.corpus.corpus import Corpus
from harness_core.corpus.retrievers.hybrid.retriever import Hybrid
from harness_core.corpus.retrievers.hybrid.vectors import words_of
from harness_core.corpus.retrievers.meter import Meter
from harness_core.corpus.source import CorpusSource
from harness_core.errors import BadInput
from harness_core.messages import Message
from harness_core.outcomes import Ended, Outcome
from runner.storage.indexing_costs import indexing_spend
from tests.support.cli import harnessgrid, run
from tests.support.corpora import write_files
from tests.support.endpoint import Endpoint, Error, call, say, tool_names, tool_results
from tests.support.episodes import OpenGate, backbone_at, open_episode
from tests.support.sweeps import rows

FILES = {
    "cars.txt": "The automobile would not start, so we called a mechanic.\n",
    "food.txt": "Bake the bread for an hour.\n",
    "sky.txt": "Heavy rain is expected on Tuesday.\n",
}
MEANINGS = [("automobile", "car"), ("bread", "loaf"), ("rain", "weather")]
TOKENS_A_TEXT = 1000


def embeddings(body):
    """OpenAI's rules: at most 2,048 texts, none of them empty. Each row carries its index."""
    texts = body["input"]
    if not (body["model"] and 0 < len(texts) <= 2048 and all(texts)):
        return Error(400, "'$.input' is invalid")
    data = [
        {
            "index": index,
            "embedding": [0.1, *(float(any(word in text for word in each)) for each in MEANINGS)],
        }
        for index, text in enumerate(texts)
    ]
    return web.json_response({"data": data[::-1], "usage": {"prompt_tokens": TOKENS_A_TEXT * len(texts)}})


@pytest.fixture
def server():
    with Endpoint(embeddings) as server:
        # A name of its own keeps other tests' vectors out.
        server.settings = {"base_url": server.url, "model": uuid.uuid4().hex}
        yield server


def opened(folder, files=FILES, meter=None, **settings):
    return Corpus.open(
        Hybrid(name="hybrid", **settings).build(CorpusSource.of_files(write_files(folder, files)), meter)
    )


def test_the_local_model_finds_other_words_and_reports_to_no_one(tmp_path):
    corpus = opened(tmp_path)
    assert corpus.search("my car broke down")[0].document == "cars.txt"
    assert corpus.search("weather forecast")[0].document == "sky.txt"
    assert [hit.document for hit in corpus.search('car "the bread"')] in ([], ["food.txt"])
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_no_text_is_paid_for_twice(tmp_path, server):
    built, searched = Meter(), Meter()
    corpus = opened(tmp_path, meter=built, price=2, **server.settings)
    assert (built.tokens, built.usd) == (3000, pytest.approx(0.006))
    for _ in range(2):
        assert corpus.search("loaf", meter=searched)[0].document == "food.txt"
    assert searched.tokens == 1000
    assert [hit.document for hit in corpus.search("loaf", "sky*")] in ([], ["sky.txt"])
    assert corpus.search("  ") == []
    server.requests.clear()
    opened(tmp_path, FILES | {"new.txt": "| 1 |\n"}, weight=2, **server.settings)
    assert [body["input"] for body in server.requests] == [["-"]]


def test_a_busy_endpoint_is_asked_again_and_a_broken_one_is_missing_data(tmp_path, server, monkeypatch):
    monkeypatch.setenv("EMBEDDING_KEY", key := "sk-embedding-0123456789")
    errors = [Error(429, headers={"Retry-After": "0"})]
    server.script = lambda body: errors.pop() if errors else embeddings(body)
    corpus = opened(tmp_path, api_key_env="EMBEDDING_KEY", **server.settings)
    assert server.headers[-1]["Authorization"] == f"Bearer {key}"
    for reply in (Error(401, f"bad key {key}"), web.json_response({"data": []}), web.Response(text="<html>")):
        errors.append(reply)
        with pytest.raises(Ended) as ended:
            corpus.search("car")
        assert ended.value.outcome == Outcome.PROVIDER_ERROR and key not in ended.value.reason
    errors.append(Error(400, "input is too large"))
    with pytest.raises(BadInput, match=r"(?s)too large.*most_characters"):
        opened(tmp_path, {"other.txt": "other"}, **server.settings)


def test_a_run_counts_embeddings_in_its_costs_and_its_cap(tmp_path, server, endpoint):
    def model(body):
        if not tool_names(body):
            return say("1")
        return call("submit", answer="1") if tool_results(body) else call("search", query="loaf")

    endpoint.script = model
    write_files(tmp_path / "corpus", FILES | {"long.txt": "word " * 1000})
    write_files(tmp_path, {"questions.csv": "question,answer\nWhich car?,1\n"})
    hybrid = ["retriever=hybrid", *(f"retriever.{name}='{value}'" for name, value in server.settings.items())]
    hybrid += [
        "benchmark=custom",
        f"benchmark.questions={tmp_path}/questions.csv",
        f"benchmark.corpus={tmp_path}/corpus",
    ]
    free = [
        "backbone.price.input=0",
        "backbone.price.output=0",
        "harness=direct,react",
        "harness.most_tokens=400",
    ]
    store = tmp_path / "store"

    def refusal(*overrides):
        return run(store, endpoint, *hybrid, *free, *overrides, status=2, here=True).stderr

    assert "Set retriever.price" in refusal("max_cost_usd=1")
    assert "Raise max_cost_usd" in refusal("max_cost_usd=0.001", "retriever.price=10")
    assert not server.requests
    assert "for about $" in run(store, endpoint, *hybrid, *free, "retriever.price=10", here=True).stderr
    assert indexing_spend(store) == pytest.approx(5 * 0.01)
    assert [row["cost_usd"] for row in rows(store)] == [pytest.approx(0.01)] * 2
    assert harnessgrid("search", "weather", *hybrid, here=True).stdout.startswith("sky.txt")
    harnessgrid("show", store, rows(store)[0]["episode_id"], here=True)


def test_a_model_and_an_address_go_together():
    with pytest.raises(ValueError, match="needs both"):
        Hybrid(name="hybrid", model="text-embedding-3-small")
    with pytest.raises(ValueError, match="must look like"):
        Hybrid(name="hybrid", model="small", base_url="localhost")


def test_a_table_is_embedded_as_its_words():
    table = "--- PAGE 3 ---\nIncome\n| Item | 2020 |\n| --- | --- |\n| Net sales | $(1,204.5) | nan | up |\n"
    assert words_of(table) == "Income\nItem\nNet sales | up"


async def test_the_cap_hears_of_a_search_with_the_next_model_call(tmp_path, endpoint, monkeypatch):
    reports = []
    monkeypatch.setattr(OpenGate, "report", lambda _, report: reports.append(report.cost_usd))
    endpoint.script = lambda _: say("1")
    with open_episode(tmp_path, backbone_at(endpoint)) as episode:
        episode.charge("retriever", 10, 0.25)
        for _ in range(2):
            await episode.ask_model([Message("user", "?")])
    assert reports == [0.25, 0]
