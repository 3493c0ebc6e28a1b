"""A store of each released format must open whole in every later release.

`format-1` was written by 0.1.0 against the scripted model of `tests.support.sweeps`: `direct`, `react` and
`longharness` on four questions. One `react` episode met a provider error on its third turn.

`format-1-judge-and-terminal` was written by 0.1.0 too: `direct` and `react` on four questions that a judge
graded, and `react` and `oracle` on two terminal tasks.
"""

import json
import re
import shutil
from pathlib import Path

import pytest

from harness_core.trace.events import FORMAT_VERSION
from tests.support.endpoint import say
from tests.support.sweeps import rows, solver, write_benchmark

FIXTURES = Path(__file__).with_name("fixtures")


@pytest.fixture
def store(tmp_path):
    return shutil.copytree(FIXTURES / "format-1", tmp_path / "store")


def scores(cli, store):
    board = json.loads(cli("leaderboard", store, "--format", "json").out)
    return {row["harness"]: (row["planned"], row["scored"], row["exact_match"]) for row in board}


def test_every_command_that_reads_a_store_opens_it(cli, store, tmp_path):
    before = scores(cli, store)
    assert before == {
        "direct": (4, 4, 0.75),
        "react": (4, 3, pytest.approx(2 / 3)),
        "longharness": (4, 4, 0.75),
    }
    assert "E1" in cli("show", store, "q2", "harness=longharness").out
    comparison = json.loads(
        cli("compare", store, "harness=direct", "harness=longharness", "--format", "json").out
    )
    assert comparison[0]["difference"] == 0
    cli("report", store, "--output", tmp_path / "report.html")
    assert "longharness" in (tmp_path / "report.html").read_text()
    cli("export", store, "--output", tmp_path / "atif")
    assert len(list((tmp_path / "atif").rglob("*.json"))) >= 11
    cli("score", store, "benchmark.tolerance=0.01", status=1)
    assert scores(cli, store) == before


def test_a_run_into_it_keeps_every_old_episode_and_its_spend(cli, store, tmp_path, endpoint):
    endpoint.script = solver
    before = {row["episode_id"]: (row["answer"], row["input_tokens"]) for row in rows(store)}
    overrides = [*endpoint.overrides, "backbone.served_as=lab", *write_benchmark(tmp_path, 4)]
    done = cli("run", f"output_dir={store}", "executor=local", *overrides)
    assert "new because of" in done.err
    after = {row["episode_id"]: (row["answer"], row["input_tokens"]) for row in rows(store)}
    assert before.items() <= after.items()
    assert len(after) == 24


def test_judged_and_terminal_episodes_give_the_same_table_and_are_scored_again(cli, tmp_path, endpoint):
    def table():
        board = json.loads(cli("leaderboard", store, "--format", "json").out)
        names = ("benchmark", "harness", "scored", "accuracy", "success", "cost_usd")
        return [tuple(row[name] for name in names) for row in board]

    store = shutil.copytree(FIXTURES / "format-1-judge-and-terminal", tmp_path / "store")
    as_released = [
        ("custom", "direct", 4, 0.5, None, pytest.approx(0.000616)),
        ("custom", "react", 4, 0.5, None, pytest.approx(0.009328)),
        ("terminal_mini", "react", 2, None, 0.5, pytest.approx(0.002043)),
        ("terminal_mini", "oracle", 2, None, 1.0, 0),
    ]
    assert table() == as_released

    endpoint.script = lambda body: say("CORRECT")
    cli("score", store, "executor=local", f"judge.base_url={endpoint.url}")
    assert (table(), endpoint.replies) == (as_released, 0)
    assert (store / "format").read_text() == f"{FORMAT_VERSION}\n"
    assert not re.search(r"evaluators\.|harness_core\.", str(rows(store, "cells") + rows(store, "graders")))

    cli("score", store, "executor=local", f"judge.base_url={endpoint.url}", "judge.model=another")
    assert [row[3:5] for row in table()] == [(1, None), (1, None), (None, 0.5), (None, 1)]
