"""No way of choosing among results, be it a race or the order of stores, may improve a figure unseen."""

import json
from datetime import UTC, datetime

import pytest

from runner.storage.decisions import record_decision
from tests.support.cli import leaderboard
from tests.support.stores import StoreBuilder


def quiz(folder, tasks=20):
    return StoreBuilder(folder).benchmark("quiz", tasks)


def test_stopping_losers_gives_no_star_that_the_full_sweep_would_not(tmp_path, cli):
    def store(name, is_raced):
        builder = quiz(tmp_path / name).cell("base", [0] * 6 + [1] * 14).cell("lucky", [1] * 20)
        for harness in ("poor", "worse"):
            builder.cell(harness, [0] * 6 + [None if is_raced else 1] * 14)
            why = {"round": 1, "tasks": 6, "tasks_in_race": 20, "metric": "exact_match", "score": 0}
            why |= {"leader": "lucky", "leader_score": 1, "error_rate": 0.2, "decided_at": datetime.now(UTC)}
            builder.rows["eliminations"] += [
                why | {"cell_id": builder.rows["cells"][-1]["cell_id"]}
            ] * is_raced
        return builder.write().folder

    stores = store("full", False), store("raced", True)
    full, raced = (leaderboard(each, "--baseline", "harness=base") for each in stores)
    assert raced[1]["exact_match_p_value"] < 0.05 < raced[1]["exact_match_p_holm"]
    assert raced[1]["exact_match_p_holm"] == full[1]["exact_match_p_holm"] == pytest.approx(3 / 32)
    assert raced[2]["eliminated"] and raced[2]["exact_match_p_holm"] is None
    assert "for 3 comparisons" in cli("compare", stores[1], "harness!=base", "harness=base").out
    cli("drop", stores[0], "--where", "harness=poor,worse", "--reason", "they lose")
    assert leaderboard(stores[0], "--baseline", "harness=base")[1]["exact_match_p_holm"] == pytest.approx(
        3 / 32
    )
    for store, why in zip(stores, ("withdrawn", "eliminated"), strict=True):
        assert why in cli("show", store, "t019", "harness=poor", "--follow").out
    assert "eliminated before it started" in cli("show", stores[1], "t019", "harness=poor", status=2).err


@pytest.fixture
def two_runs(tmp_path):
    """The same cells, run into two stores."""
    return [
        quiz(tmp_path / name, 2).cell("react", scores).cell("direct", [0, 0]).write().folder
        for name, scores in (("lucky", [1, 1]), ("unlucky", [0, 0]))
    ]


def test_every_table_tells_that_another_store_has_other_results(two_runs, cli):
    commands = [("leaderboard", *two_runs, "--table", name) for name in ("cells", "terms", "failures")]
    for command in [*commands, ("compare", *two_runs, "harness=react", "harness=direct")]:
        assert cli(*command).out.count("Left out: 4 episodes that an earlier store has scored") == 1
        assert 'scored_in_two_stores": 2' in cli(*command, "--format", "json").out


def test_a_persons_grade_holds_for_the_result_that_they_saw(tmp_path, cli):
    builder = quiz(tmp_path, 2).cell("react", [0, 0], episode={"result_id": "here"})
    for grade in builder.rows["grades"]:
        grade["result_id"] = "here"
    store, (first, second) = builder.write(), (row["episode_id"] for row in builder.rows["planned"])
    for episode, result in ((first, "here"), (first, "elsewhere"), (second, "elsewhere")):
        record_decision(store, "person_grades", [episode], "why", undone=False, score=1, result_id=result)
    assert leaderboard(store.folder)[0]["exact_match"] == 0.5
    (agreement,) = json.loads(
        cli("leaderboard", store.folder, "--table", "agreement", "--format", "json").out
    )
    assert agreement["episodes"] == 1


def test_a_small_spend_is_not_shown_as_none(tmp_path, cli):
    store = quiz(tmp_path, 2).cell("react", [1, 0], episode={"cost_usd": 0.0031, "seconds": 0.02}).write()
    text = cli("leaderboard", store.folder, "--table", "terms").out
    assert "$0.0031 / $0.0031" in text and "<0.1 / <0.1" in text
