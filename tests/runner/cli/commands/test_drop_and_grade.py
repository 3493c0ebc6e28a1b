import asyncio
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import harnessgrid
from evaluators.analysis.cells import read_cells
from evaluators.analysis.corrections import read_withdrawals
from evaluators.analysis.results import read_results
from runner.cli.main import main
from runner.storage.decisions import record_decision
from runner.storage.files import new_part, write_rows
from tests.support.cli import leaderboard
from tests.support.endpoint import call, tool_names
from tests.support.stores import UNGRADED, StoreBuilder
from tests.support.sweeps import rows, solver

PRICE = ("backbone.price.input=1", "backbone.price.output=1")


def test_a_dropped_episode_is_done_again_in_the_open_and_can_be_restored(sweep, store, cli, endpoint):
    sweep(*PRICE)
    (before,) = leaderboard(store)
    cli("drop", store, "q0", "--reason", "the server was down")
    (dropped,) = leaderboard(store)
    assert (dropped["scored"], dropped["failed"], dropped["complete"]) == (3, 0, False)
    assert (dropped["missing"], dropped["cost_usd"]) == ({"withdrawn": 1}, before["cost_usd"])

    endpoint.script, calls = lambda body: call("submit", answer="100"), len(endpoint.requests)
    printed = " ".join(sweep(*PRICE).out.split())
    assert '1 episode withdrawn, and 1 planned again: "the server was down"' in printed
    assert (len(endpoint.requests) - calls, len(rows(store))) == (1, 5)
    (redone,) = leaderboard(store)
    assert (redone["exact_match"], redone["planned"], redone["withdrawn"]) == (1, 4, 1)
    assert redone["cost_usd"] == pytest.approx(sum(row["cost_usd"] for row in rows(store)))
    assert "Answer      100" in cli("show", store, "q0").out

    cli("drop", store, "q0", "--undo")
    (restored,) = leaderboard(store)
    assert (restored["exact_match"], restored["cost_usd"]) == (0.75, pytest.approx(redone["cost_usd"]))
    assert "1 episode left out" in sweep(*PRICE).out
    episodes = harnessgrid.load(store).episodes().to_pandas()
    assert (len(episodes), episodes["scored"].sum(), episodes["exact_match"].mean()) == (5, 4, 0.75)
    assert list(episodes["missing"].dropna()) == ["set aside"]
    assert len(endpoint.requests) - calls == 1


def test_dropping_a_cell_during_a_run_stops_it_and_the_rest_goes_on(sweep, store, endpoint):
    dropped = []

    async def script(body):
        if tool_names(body):
            return solver(body)
        if not dropped:
            dropped.append(main(["drop", str(store), "--where", "harness!=react", "--reason", "it hangs"]))
        return await asyncio.Future()

    endpoint.script = script
    assert '"it hangs"' in sweep("harness=react,direct", status=1).out
    react, direct = leaderboard(store)
    assert (dropped, react["scored"], direct["missing"]) == ([0], 4, {"withdrawn": 4})
    endpoint.script = solver
    sweep("harness=react,direct")


@pytest.fixture
def quiz(tmp_path):
    builder = StoreBuilder(tmp_path / "store").benchmark("quiz", 4, metrics=("exact_match", "within_5pct"))
    return builder.cell("react", [1, 0, UNGRADED, None]).cell("direct", [0, 0, 0, 1]).write().folder


def test_every_table_gives_the_count_and_the_reason(quiz, cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "1000")
    cli("drop", quiz, "t000", "harness=direct", "--reason", "leaked")
    cli("grade", quiz, "t001", "harness=direct", "--score", "1", "--reason", "synonym")
    tables = ("cells", "paper", "terms", "failures", "curves")
    commands = [("leaderboard", quiz, "--table", name) for name in tables]
    for command in [*commands, ("compare", quiz, "harness=react", "harness=direct")]:
        for form in ("table", "md", "latex", "html", "csv", "json"):
            text = cli(*command, "--format", form).out
            assert "leaked" in text and "synonym" in text, (command, form)
            assert "leaked" in cli("leaderboard", quiz, "--table", "agreement", "--format", form).out
    record = json.loads(cli("leaderboard", quiz, "--format", "json").out)[1]
    assert (record["withdrawn"], record["graded_by_person"]) == (1, 1)


def test_a_persons_grade_overrules_the_grader_and_is_shown_beside_it(quiz, cli):
    def scores():
        return [leaderboard(quiz)[0][name] for name in ("exact_match", "within_5pct", "scored")]

    episode = ("grade", quiz, "t001", "harness=react")
    cli(*episode, "--score", "1", "--metric", "within_5pct", "--reason", "close")
    assert scores() == [0.5, 1, 2]
    cli(*episode, "--score", "1", "--reason", "same figure")
    assert scores() == [1, 1, 2]
    shown = " ".join(cli("show", *episode[1:]).out.split())
    assert (
        "within_5pct 1, by a person Person says same figure Grader exact_match 0, within_5pct 0, by numeric"
        in shown
    )
    cli(*episode, "--undo")
    cli("grade", quiz, "t002", "harness=react", "--score", "0", "--reason", "the judge gave no verdict")
    assert scores() == [pytest.approx(1 / 3), pytest.approx(1 / 3), 3]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("drop --reason x", "Name an episode"),
        ("drop --where= --reason x", "does not select cells"),
        ("drop t000 --reason x", "has 2 episodes"),
        ("drop harness=react --reason x", "write --where harness=react"),
        ("drop --where harness=react", "--reason"),
        ("drop --where harness=react --undo", "are not withdrawn"),
        ("grade t000 harness=react --score 1", "--reason"),
        ("grade t000 harness=react --score nan --reason x", "from 0"),
        ("grade t000 harness=react --score 80 --reason x", "from 0"),
        ("grade t003 harness=react --score 1 --reason x", "not started"),
        ("grade t000 harness=react --score 1 --metric exact --reason x", "exact_match"),
        ("grade t000 harness=react --undo", "No person"),
    ],
)
def test_bad_input_changes_nothing(quiz, cli, arguments, message):
    before, (command, *rest) = leaderboard(quiz), arguments.split()
    assert message in cli(command, quiz, *rest, status=2).err
    assert leaderboard(quiz) == before


@settings(max_examples=15)
@given(st.lists(st.tuples(st.sampled_from(["drop", "undo", "plan"]), st.integers(0, 3)), max_size=8))
def test_a_task_counts_once_whatever_is_dropped_restored_and_planned(tmp_path_factory, steps):
    builder = StoreBuilder(tmp_path_factory.mktemp("store")).benchmark("quiz", 1).cell("react", [1])
    store, (planned,) = builder.write(), builder.rows["planned"]
    tries, withdrawn = [planned["episode_id"]], set()
    for action, number in [("undo", 0), *steps]:
        if action != "plan":
            chosen = tries[number % len(tries)]
            record_decision(store, "withdrawals", [chosen], "why", undone=action == "undo")
            withdrawn = withdrawn - {chosen} if action == "undo" else withdrawn | {chosen}
        elif (again := read_withdrawals([store]).to_run(tries[0])) not in tries:
            tries.append(again)
            write_rows(store.folder, "planned", new_part(), [planned | {"episode_id": again}])
    (results,) = read_results([store], read_cells(store))
    standing = [each for each in tries if each not in withdrawn] or tries[-1:]
    assert list(results.column("episode_id")) == standing[:1]
    assert len(results.all_rows["withdrawal"].drop_null()) == len(withdrawn)


def test_selectors_leave_cells_out_and_keep_the_latest_version(tmp_path):
    builder = StoreBuilder(tmp_path).benchmark("quiz", 1)
    for harness, version, score in (("mine", "b", 0), ("mine", "a", 1), ("react", "c", 0.5)):
        builder.cell(harness, [score], settings={"harness.behaviour": version})
    store = builder.write().folder
    for selector, scores in (
        ("version=latest", [1, 0.5]),
        ("version!=latest", [0]),
        ("harness!=react", [0, 1]),
        ("harness=*,harness!=re*,version=latest", [1]),
    ):
        assert [row["exact_match"] for row in leaderboard(store, "--where", selector)] == scores


def test_editing_an_outside_agents_file_makes_a_new_version(tmp_path):
    builder = StoreBuilder(tmp_path).benchmark("quiz", 1)
    for file, checksum, score in (("asker.py", "b", 0), ("asker.py", "a", 1), ("other.py", "c", 0.5)):
        builder.cell("asker", [score], settings={f"harness.files.{file}": checksum})
    store = builder.cell("react", [0.25]).write().folder
    for selector, scores in (("version=latest", [1, 0.5, 0.25]), ("version=older", [0])):
        assert [row["exact_match"] for row in leaderboard(store, "--where", selector)] == scores
    compared = leaderboard(store, "--where", "harness=asker", "--baseline", "version=older")
    assert compared[1]["exact_match_difference"] == 1
