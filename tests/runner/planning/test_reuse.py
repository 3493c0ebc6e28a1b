"""What makes an episode new, and what does not."""

import json
import shutil

import duckdb
import pandas
import polars
import pytest

from tests.support.endpoint import Endpoint, Error
from tests.support.sweeps import question_number, rows, solver, write_benchmark


def board(cli, store):
    return json.loads(cli("leaderboard", store, "--format", "json").out)


def test_a_grid_runs_to_a_table_and_a_store_that_any_library_reads(cli, sweep, store, endpoint):
    printed = sweep(
        "harness=direct,react,longharness", "backbone.price.input=1", "backbone.price.output=2"
    ).out
    assert printed.count(" 75.0 [") == 6
    assert [(row["harness"], row["exact_match"], row["scored"]) for row in board(cli, store)] == [
        (harness, 0.75, 4) for harness in ("direct", "react", "longharness")
    ]
    episodes = pandas.read_parquet(store / "episodes")
    assert episodes.episode_id.is_unique
    assert episodes.input_tokens.sum() == endpoint.input_tokens
    assert episodes.cost_usd.sum() == pytest.approx(
        (endpoint.input_tokens + 2 * endpoint.output_tokens) / 1e6
    )
    for name in ("episodes", "events", "tasks", "grades"):
        [(count,)] = duckdb.sql(f"select count(*) from '{store}/{name}/*.parquet'").fetchall()
        assert count == len(polars.read_parquet(store / name)) == len(pandas.read_parquet(store / name)) > 0
    messages = [(row["episode_id"], row["key"]) for row in rows(store, "events") if row["kind"] == "message"]
    assert len(messages) == len(set(messages))
    assert not list(store.glob("journals/*/*"))


def test_what_cannot_change_a_result_costs_no_call(sweep, tmp_path, endpoint, monkeypatch):
    sweep()
    monkeypatch.setenv("OTHER_API_KEY", "another-key-0123456789")
    shutil.copytree(tmp_path / "corpus", tmp_path / "moved")
    changes = ["concurrency=2", "backbone.api_key_env=OTHER_API_KEY", "backbone.price.input=3", "limit=3"]
    changes += [
        "backbone.name=relabelled",
        f"benchmark.corpus={tmp_path / 'moved'}",
        "backbone.context_window=9000",
    ]
    assert "relabelled" in sweep(*changes).out
    assert len(endpoint.requests) == 16


def test_a_server_that_moves_is_the_same_if_the_user_says_so(sweep):
    sweep("backbone.served_as=lab")
    with Endpoint(solver) as moved:
        sweep("backbone.served_as=lab", f"backbone.base_url={moved.url}")
        assert not moved.requests
        sweep(f"backbone.base_url={moved.url}")
        assert len(moved.requests) == 16


@pytest.mark.parametrize("change", ["backbone.temperature=0.5", "budget.turns=9", "retriever=bm25_plain"])
def test_a_changed_setting_makes_a_new_cell_and_says_so(cli, sweep, store, endpoint, change):
    sweep()
    key = change.partition("=")[0]
    assert f"new because of {key}" in sweep(change, command="plan").out
    assert len(endpoint.requests) == 16
    sweep(change)
    assert len(endpoint.requests) == 32
    assert [row["scored"] for row in board(cli, store)] == [4, 4]


def test_a_changed_document_is_new_work_and_a_changed_key_is_only_graded_again(
    cli, sweep, store, tmp_path, endpoint
):
    sweep()
    questions = tmp_path / "questions.csv"
    questions.write_text(questions.read_text().replace(",100\n", ",7\n"))
    sweep("limit=1")
    assert len(endpoint.requests) == 16
    assert [row["exact_match"] for row in board(cli, store)] == [1]
    (tmp_path / "corpus" / "errata.txt").write_text("Figure 2 is 5.")
    sweep()
    assert len(endpoint.requests) == 32
    assert len(board(cli, store)) == 2


def test_a_pilot_is_extended_and_repeats_are_independent(sweep, store, endpoint):
    sweep("limit=2")
    forecast = sweep("repeats=3", command="plan").out
    assert "2 episodes reused, 10 new" in forecast
    assert "Tokens: about" in forecast
    sweep("repeats=3")
    assert len(endpoint.requests) == 12 * 4
    assert len({(row["task_id"], row["repeat"]) for row in rows(store)}) == 12


def test_an_axis_that_a_harness_ignores_does_not_multiply_it(sweep, endpoint):
    assert "3 cells" in sweep("harness=direct,react", "budget.turns=8,9").err
    assert len(endpoint.requests) == 4 + 2 * 16


def test_failures_are_missing_data_and_continue_where_they_stopped(cli, sweep, store, endpoint):
    endpoint.script = lambda body: (
        Error(400) if question_number(body) == 1 and len(body["messages"]) > 4 else solver(body)
    )
    assert "provider_error" in sweep(status=1).err
    [row] = board(cli, store)
    assert (row["planned"], row["scored"], row["failed"]) == (4, 3, 1)
    endpoint.script = solver
    sweep()
    assert endpoint.replies == 16
    assert [(row["outcome"], row["turns"], row["attempts"]) for row in rows(store)] == [
        ("answered", 4, 1)
    ] * 4


def test_work_goes_task_by_task_across_cells(sweep, tmp_path, endpoint):
    sweep(*write_benchmark(tmp_path, 3), "harness=direct", "backbone.temperature=0,1", "concurrency=1")
    numbers = [question_number(body) for body in endpoint.requests]
    assert numbers[::2] == numbers[1::2]


def test_a_harness_of_the_users_own_is_two_files_and_its_source_counts(sweep, tmp_path, endpoint):
    (tmp_path / "mine" / "harness").mkdir(parents=True)
    (tmp_path / "mine" / "harness" / "guess.yaml").write_text("_target_: guessing.Guess\n")
    source = tmp_path / "mine" / "guessing.py"
    source.write_text(
        "from harness_core.harnesses.harness import Harness\n"
        "from harness_core.messages import Message\n"
        "from harness_core.task import Answer\n"
        "class Guess(Harness):\n"
        "    divisor: int = 1\n"
        "    async def run(self, episode):\n"
        "        reply = await episode.ask_model([Message('user', episode.task.question)])\n"
        "        return Answer(int(reply.message.text) // self.divisor)\n"
    )
    mine = ["--config-dir", tmp_path / "mine", "harness=guess"]
    assert "75.0" in sweep(*mine).out
    assert "crashed: ZeroDivisionError" in sweep(*mine, "harness.divisor=0", status=1).err
    source.write_text(source.read_text().replace("//", "*"))
    assert "new because of harness.behaviour" in sweep(*mine, command="plan").out
