"""A store of each released format must open whole in every later release.

`format-1` was written by 0.1.0 against the scripted model of `tests.support.sweeps`: `direct`, `react` and
`longharness` on four questions. One `react` episode met a provider error on its third turn.

`format-1-judge-and-terminal` was written by 0.1.0 too: `direct` and `react` on four questions that a judge
graded, and `react` and `oracle` on two terminal tasks.

`format-2` was written by 0.2.0 against the same scripted model, and has every kind of data in that format:
- `raced`: `direct` on eight questions, beside a user's harness that sends a picture and loses the race.
- `harbor:example`: `react` on one terminal task. It was run into two stores, which were then merged.
- `judged`: `react` on four questions, with a judge and paid embeddings. One episode met a provider error, a
  script withdrew another with `drop`, and it gave a third a grade with `grade`.
- `reading`: a user's harness that reads a file as it runs, in an experiment with a made-up published figure.
"""

import json
import re
import shutil
from pathlib import Path

import pytest

import harnessgrid
from harness_core.trace.events import FORMAT_VERSION
from runner.storage.writer import writing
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


def test_migrated_artifacts_get_names_that_no_other_run_has(tmp_path):
    released = FIXTURES / "format-1-judge-and-terminal"
    store = shutil.copytree(released, tmp_path / "store")
    with writing(store) as writer:
        episodes = writer.store.table("episodes").to_pylist()
        folders = {row["episode_id"]: writer.store.artifacts(row) for row in episodes}
    for old in (released / "artifacts").iterdir():
        assert not (store / "artifacts" / old.name).exists()
        reward = "verifier/reward.txt"
        assert (folders[old.name] / reward).read_text() == (old / reward).read_text()


def test_two_migrated_stores_merge_without_losing_an_unfinished_episodes_spend(store, tmp_path):
    def spend(folder):
        with writing(folder) as writer:
            return writer.total_spend()

    other = shutil.copytree(store, tmp_path / "other")
    (journal,) = other.glob("journals/episodes/*")
    events = [json.loads(line) for line in journal.read_text().splitlines()]
    journal.write_text("".join(json.dumps(each | {"time": each["time"] + 60}) + "\n" for each in events))
    (unfinished,) = (row for row in rows(store) if row["episode_id"] == journal.stem)
    alone = spend(store)
    assert spend(other) == alone > unfinished["charged_usd"] > 0
    shutil.copytree(other, store, dirs_exist_ok=True)
    assert spend(store) == pytest.approx(alone + unfinished["charged_usd"])


@pytest.fixture
def format_2(tmp_path):
    return shutil.copytree(FIXTURES / "format-2", tmp_path / "store")


def format_2_table(store):
    names = ("benchmark", "harness", "status", "planned", "scored", "withdrawn", "graded_by_person")
    metrics = ("exact_match", "success", "accuracy")
    return [
        (*(row[name] for name in names), [row[name] for name in metrics], round(row["cost_usd"], 6))
        for row in harnessgrid.load(store).leaderboard().to_pylist()
    ]


FORMAT_2_TABLE = [
    ("raced", "direct", "complete", 8, 8, 0, 0, [0.75, None, None], 0.001544),
    ("raced", "painter", "eliminated", 8, 4, 0, 0, [0, None, None], 0.000476),
    ("harbor:example", "react", "complete", 1, 1, 0, 0, [None, 1, None], 0.001101),
    ("judged", "react", "incomplete", 4, 2, 1, 1, [None, None, 0.5], 0.009799),
    ("reading", "reader", "complete", 2, 2, 0, 0, [0.5, None, None], 0.00011),
]


def test_the_current_format_has_a_fixture():
    assert (FIXTURES / f"format-{FORMAT_VERSION}" / "format").read_text() == f"{FORMAT_VERSION}\n"


def test_format_2_gives_the_same_table_and_every_trace(cli, format_2, tmp_path):
    assert format_2_table(format_2) == FORMAT_2_TABLE
    results = harnessgrid.load(format_2)
    episodes = {row["episode_id"] for row in rows(format_2)}
    assert len(episodes) == 19
    assert set(results.events()["episode_id"].to_pylist()) == episodes
    assert "Figure 1 is 101" in cli("show", format_2, "q1", "benchmark=judged").out

    cli("report", format_2, "--output", tmp_path / "report.html")
    assert "The question is ambiguous" in (tmp_path / "report.html").read_text()
    cli("export", format_2, "--output", tmp_path / "atif")
    assert len(list((tmp_path / "atif").rglob("*.json"))) >= 15
    results.bundle(tmp_path / "bundle", "benchmark=raced")
    assert "class Painter" in (tmp_path / "bundle" / "painter.py").read_text()
    reading = ("--where", "benchmark=reading")
    assert "not bundled: terse.txt" in cli("bundle", format_2, tmp_path / "reading", *reading).out
    assert "61.1" in cli("leaderboard", format_2, *reading).out


def test_writing_to_format_2_keeps_its_table_its_files_and_all_its_spend(format_2):
    def kept_files():
        folders = ("artifacts", "files_read", "images", "journals", "published", "sources")
        return {path: path.read_bytes() for name in folders for path in files_in(format_2 / name)}

    before = kept_files()
    with writing(format_2) as writer:
        # The table's costs, the displaced episode, the judge, and the embedding of the corpus.
        spend = sum(row[-1] for row in FORMAT_2_TABLE) + 0.001101 + 0.001262 + 0.00005
        assert writer.total_spend() == pytest.approx(spend)
    assert format_2_table(format_2) == FORMAT_2_TABLE
    assert kept_files() == before


def files_in(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert files, folder
    return files
