"""Each file in `examples/` runs as a user would run it."""

import ast
import importlib
import sys

import pytest

import harnessgrid
from harnessgrid import Budget, Ended, Outcome
from harnessgrid.testing import call, play
from tests.support import endpoint as scripted
from tests.support import manual
from tests.support.endpoint import Endpoint, Error, say, tool_results
from tests.support.machine import ROOT
from tests.support.sweeps import solver, write_benchmark

EXAMPLES = ROOT / "examples"
SOURCES = {path.name: path.read_text() for path in sorted(EXAMPLES.glob("*.py"))} | {
    name: text
    for page in manual.PAGES
    for name, text in manual.example_files(page).items()
    if name.endswith(".py")
}


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module


@pytest.fixture
def sweep(tmp_path, endpoint):
    endpoint.script = solver
    common = [*endpoint.overrides, *write_benchmark(tmp_path, 4), "executor=local"]
    return lambda *more, **values: harnessgrid.run(
        *common, *more, config_dir=EXAMPLES, output_dir=tmp_path / "store", **values
    )


@pytest.mark.parametrize("name", SOURCES)
def test_an_example_is_short_and_imports_only_harnessgrid(name):
    nodes = list(ast.walk(ast.parse(SOURCES[name])))
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    assert not {module.partition(".")[0] for module in modules} & {"evaluators", "harness_core", "runner"}
    assert len(SOURCES[name].splitlines()) <= 40


def test_a_vote_takes_the_majority(example):
    played = play(example("vote").Vote(k=3), [call("submit", answer=answer) for answer in "877"])
    assert played.answer == "7"
    assert played.notes == [("votes", {"votes": {"8": 1, "7": 2}})]


def test_a_voter_out_of_turns_abstains_but_an_outage_is_not_swallowed(example):
    vote = example("vote").Vote(k=2)
    replies = [call("search", query="x"), call("submit", answer="7")]
    assert play(vote, replies, budget=Budget(turns=1)).answer == "7"
    outage = Ended(Outcome.PROVIDER_ERROR, "down")
    assert play(vote, [outage, call("submit", answer="7")]).outcome == "provider_error"


def test_a_resumed_vote_pays_for_no_reply_twice(sweep, endpoint):
    failures = iter([True])

    def fails_once(body):
        is_due = len(tool_results(body)) == 2 and next(failures, False)
        return Error(400, "not now") if is_due else solver(body)

    endpoint.script = fails_once
    assert not sweep("harness=vote.Vote", "harness.k=3", limit=1).complete
    results = sweep("harness=vote.Vote", "harness.k=3", limit=1)
    assert endpoint.replies == 3 * 4
    assert results.episodes().select(["harness", "turns", "attempts", "harness.k"]).to_pylist() == [
        {"harness": "vote", "turns": 12, "attempts": 1, "harness.k": 3}
    ]


def test_plan_gives_no_bound_that_sub_agents_would_pass(cli, tmp_path, endpoint):
    prices = ["backbone.price.input=1", "backbone.price.output=1", f"output_dir={tmp_path}"]
    plan = ["plan", "--config-dir", EXAMPLES, *endpoint.overrides, *prices]
    assert "at most" in cli(*plan, "harness=with_dates.WithDates").out
    assert "at most" not in cli(*plan, "harness=vote.Vote", "budget.total_tokens=1000").out


def test_a_planner_runs_on_a_second_backbone_at_its_own_price(sweep, endpoint):
    with Endpoint(lambda body: say("Search, then read.")) as second:
        results = sweep(
            "harness=planner.Planner",
            "backbone@harness.planner=openai_compatible",
            {"harness.planner.model": "big", "harness.planner.base_url": second.url},
            {"harness.planner.price.input": 1000, "harness.planner.price.output": 0},
            {"backbone.price.input": 0, "backbone.price.output": 0},
        )
    [row] = results.leaderboard().to_pylist()
    assert (row["exact_match"], second.replies) == (0.75, 4)
    assert row["cost_usd"] == pytest.approx(second.input_tokens / 1000)
    assert "Search, then read." in str(endpoint.requests[0])


def test_longharness_takes_another_prompt_and_tool(example):
    replies = [call("days_between", start="2020-02-01", end="2020-03-01"), "29", "29"]
    first, second, *_ = play(example("with_dates").WithDates(), replies).requests
    assert "Call days_between" in first.text
    assert {"days_between", "add_evidence"} <= set(first.tools)
    assert [each.text[:2] for each in second.messages if each.speaker == "tool"] == ["29"]


def test_a_benchmark_and_a_grader(cli, tmp_path, endpoint, example):
    count = example("stock").Stock(items=1).load().items[0].key.answer
    endpoint.script = lambda body: scripted.call("submit", answer=f"x{count}y or 12345")
    stock = ["benchmark=stock.Stock", "benchmark.items=1", "harness=react", f"output_dir={tmp_path}"]
    results = harnessgrid.run("--config-dir", str(EXAMPLES), *endpoint.overrides, *stock)
    assert results.episodes()["exact_match"].to_pylist() == [0]
    cli("score", tmp_path, "--config-dir", EXAMPLES, "benchmark.grader=contains.Contains")
    assert results.episodes().select(["accuracy", "grader"]).to_pylist() == [
        {"accuracy": 1, "grader": "contains"}
    ]
    assert endpoint.replies == 1


def test_every_export_is_there_and_has_a_docstring():
    assert "run" in dir(sys.modules["harnessgrid"])
    for module in (harnessgrid, harnessgrid.testing):
        for name in module.__all__:
            # A dataclass with no docstring is given its signature as one.
            text = getattr(module, name).__doc__
            assert text and not text.startswith(f"{name}("), name


def test_a_retriever_is_swept_and_is_the_one_that_searches(sweep, endpoint):
    sweep("harness=react", "retriever=overlap.Overlap", "retriever.least=1,9", "limit=1")
    searches = {tool_results(body)[0][:11] for body in endpoint.requests if tool_results(body)}
    assert searches == {"figures.txt", "Nothing was"}
