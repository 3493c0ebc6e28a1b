import json
import re
import shutil

import pytest

from evaluators.reports.summary import summary_text
from tests.support.machine import ROOT, require_program
from tests.support.stores import UNGRADED, StoreBuilder

SIX_RIGHT = [1] * 6 + [0] * 4
TWO_FAILED = [1] * 6 + [0, 0, "provider_error", "provider_error"]


def test_failed_episodes_never_shrink_the_denominator_silently(quiz, command):
    (row,) = command.records("leaderboard", quiz.cell("react", TWO_FAILED).write().folder)
    assert (row["planned"], row["scored"], row["failed"], row["complete"]) == (10, 8, 2, False)
    assert (row["exact_match"], row["exact_match_worst"], row["exact_match_best"]) == (0.75, 0.6, 0.8)
    assert row["accuracy"] is None


@pytest.mark.parametrize("table", ["cells", "paper", "terms", "failures"])
@pytest.mark.parametrize("form", ["table", "md", "latex", "html", "csv", "json"])
def test_every_table_in_every_format_marks_an_incomplete_unofficial_subset(quiz, command, table, form):
    store = quiz.cell("react", TWO_FAILED[1:], unofficial=["more turns"]).write().folder
    text = command("leaderboard", store, "--table", table, "--format", form).lower()
    assert all(said in text for said in ("incomplete", "subset", "unofficial", "failed"))
    if table in ("cells", "paper") and form not in ("csv", "json"):
        assert "55.6 to 77.8" in text
        assert "9 planned, 7 scored and 2 failed" in text


def test_an_outage_is_no_score_and_a_models_own_failure_is_wrong(quiz, command):
    quiz.cell("react", ["provider_error"] * 10, backbone="down")
    quiz.cell("react", [1] * 6 + ["no_answer", "budget_exhausted", "context_overflow", "timeout"])
    down, up = command.records("leaderboard", quiz.write().folder)
    assert (down["exact_match"], down["scored"], down["failed"]) == (None, 0, 10)
    assert (up["exact_match"], up["scored"], up["complete"]) == (0.6, 10, True)


def test_each_reason_for_a_missing_episode_is_told(quiz, command):
    quiz.cell("react", [1, 1, UNGRADED, "crashed", None]).rows["grades"].pop(0)
    (row,) = command.records("leaderboard", quiz.write().folder)
    assert row["missing"] == {"crashed": 1, "grading failed": 1, "not graded": 1, "not started": 1}
    assert (row["scored"], row["failed"]) == (1, 2)


def test_repeats_give_the_mean_and_sd_of_the_runs(tmp_path, command):
    runs = [[1] * right + [0] * (90 - right) for right in (55, 53, 53)]
    store = StoreBuilder(tmp_path).benchmark("quiz", 90).cell("longharness", *runs).write()
    (row,) = command.records("leaderboard", store.folder)
    assert (row["exact_match"], row["exact_match_sd"]) == pytest.approx((0.5963, 0.0128), abs=5e-5)
    assert row["exact_match_high"] - row["exact_match_low"] > 0.19


def test_a_pilots_extra_repeats_do_not_outweigh_other_tasks(quiz, command):
    quiz.cell("react", SIX_RIGHT, [0, 0], [1, 1]).cell("direct", SIX_RIGHT, [1] * 8 + [0, 0], [0, 0])
    store = quiz.write().folder
    once, twice = command.records("leaderboard", store)
    assert (once["exact_match"], once["exact_match_sd"]) == (pytest.approx((4 + 4 / 3) / 10), None)
    assert (twice["exact_match_sd"], twice["repeats"]) == (pytest.approx(0.02**0.5), 2)
    assert "For react: Tasks have 1 to 3 repeats" in command("leaderboard", store)


def test_tasks_on_one_set_of_documents_widen_the_interval(tmp_path, command):
    builder = StoreBuilder(tmp_path).benchmark("apart", 40)
    builder.benchmark("sets", 40, task=lambda number: {"cluster": f"set {number // 4}"})
    for name in ("apart", "sets"):
        builder.cell("direct", [1] * 20 + [0] * 20, benchmark=name)
    apart, sets = command.records("leaderboard", builder.write().folder)
    assert sets["exact_match_low"] < apart["exact_match_low"] - 0.1


def test_the_superseded_rate_is_over_the_tasks_that_have_such_an_answer(quiz, command):
    stale = [{"exact_match": 0, "superseded": 1}, *[{"exact_match": 1, "superseded": 0}] * 3]
    store = quiz.cell("react", stale + [1] * 6).write().folder
    assert command.records("leaderboard", store)[0]["superseded"] == 0.25
    assert re.search(r"superseded.*\n.*\n.* 25\.0 ", command("leaderboard", store))


def test_an_unknown_cost_is_never_zero(quiz, command):
    down = quiz.cell("react", ["provider_error"] * 10, backbone="down", episode={"cost_usd": 0.0})
    assert "$" not in command("leaderboard", down.write().folder)
    quiz.cell("react", SIX_RIGHT, backbone="unpriced", episode={"cost_usd": None})
    store = quiz.cell("react", SIX_RIGHT, backbone="free", episode={"cost_usd": 0.0}).write().folder
    assert [row["cost_usd"] for row in command.records("leaderboard", store)[1:]] == [None, 0]
    assert re.search(r"unpriced .* unknown\nfree .* \$0\.00\n", command("leaderboard", store))


@pytest.fixture
def swept(quiz):
    config = {"backbone": {"temperature": None, "top_p": 1.0}}
    quiz.cell("direct", [0] * 10, config=config, settings={"backbone.context_window": 8000})
    quiz.cell("react", SIX_RIGHT, config=config, settings={"budget.turns": 25})
    quiz.cell("react", [1] * 10, config=config, settings={"budget.turns": 50, "backbone.temperature": 0.0})
    return quiz.write().folder


def test_a_setting_that_differs_becomes_a_column(swept, command):
    rows = command.records("leaderboard", swept)
    assert [(row["budget.turns"], row["backbone.temperature"]) for row in rows] == [
        (None, None),
        (25, None),
        (50, 0),
    ]
    assert "backbone.context_window" not in rows[0]
    assert "budget.turns" in command("leaderboard", swept, "--table", "paper")


@pytest.mark.parametrize(
    ("where", "scores"),
    [
        ("harness=react", [0.6, 1]),
        ("harness=direct,react,budget.turns=25", [0.6]),
        ("harness=d*", [0]),
        ("backbone.temperature=0", [1]),
        ("backbone.temperature=null", [0, 0.6]),
        ("backbone.top_p=1 budget.turns=50", [1]),
    ],
)
def test_selectors_match_labels_settings_and_defaults(swept, command, where, scores):
    assert [row["exact_match"] for row in command.records("leaderboard", swept, "--where", where)] == scores


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--where", "harness=raect"], "Did you mean 'react'?"),
        (["--where", "harness=direct,raect"], "Did you mean 'react'?"),
        (["--where", "harness=direct", "--where", "harness=raect"], "Did you mean 'react'?"),
        (["--where", "budget.turn=25"], "Did you mean 'budget.turns'?"),
        (["--where", "top_p=1"], "Did you mean 'backbone.top_p'?"),
        (["--where", "xyz=1"], "budget.turns, cell, harness, version."),
        (["--where", "react"], "KEY=VALUE"),
        (["--where", "harness=direct", "--where", "budget.turns=25"], "No one cell has"),
        (["--where", "harness=direct", "--where", "harness=react", "--by", "dificulty"], "'difficulty'"),
        (["--metric", "exact"], "exact_match"),
        (["--grader", "judge"], "'numeric'"),
    ],
)
def test_a_mistake_is_named(swept, command, arguments, said):
    assert said in command.refusal("leaderboard", swept, *arguments)


def test_scores_by_category(quiz, command):
    quiz.benchmark("plain", 2).cell("react", [1, 1], benchmark="plain")
    rows = command.records("leaderboard", quiz.cell("react", SIX_RIGHT).write().folder, "--by", "difficulty")
    found = [(row["category_value"], row["scored"], row["exact_match"], row["subset"]) for row in rows]
    assert found == [("easy", 4, 1, False), ("hard", 6, pytest.approx(1 / 3), False)]


def test_the_last_grader_and_the_current_key_count(quiz, command):
    quiz.cell("react", SIX_RIGHT).grader("quiz", "lenient")
    lenient = {"grader_id": "lenient", "metrics": {"exact_match": 1.0}}
    quiz.rows["grades"] += [grade | lenient for grade in quiz.rows["grades"]]
    quiz.rows["tasks"][0]["key_id"] = "corrected"
    store = quiz.write().folder
    (last,), (named,) = (
        command.records("leaderboard", store, *more) for more in ([], ["--grader", "numeric"])
    )
    assert (last["grader"], last["exact_match"], last["missing"]) == ("lenient", 1, {"not graded": 1})
    assert "Not graded: the episode has ended" in command("leaderboard", store)
    assert (named["grader"], named["exact_match"]) == ("numeric", pytest.approx(5 / 9))


def test_several_stores_are_one_and_an_episode_in_both_counts_once(quiz, tmp_path, command):
    first = quiz.cell("react", TWO_FAILED).write().folder
    other = StoreBuilder(tmp_path / "other").benchmark("quiz", 10).cell("direct", [0] * 10)
    second = other.cell("react", [0] * 8 + [1, 1], unofficial=["no GPU"]).write().folder
    rows = command.records("leaderboard", first, second)
    assert [(row["harness"], row["scored"], row["exact_match"]) for row in rows] == [
        ("react", 10, 0.8),
        ("direct", 10, 0),
    ]
    assert rows[0]["unofficial"] == ["no GPU"]
    assert "Left out: 8 episodes" in command("leaderboard", first, second)
    (once,) = command.records("leaderboard", first)
    assert command.records("leaderboard", first, first) == [once | {"scored_in_two_stores": 8}]


def test_the_order_in_which_episodes_ended_changes_no_byte(quiz, command):
    quiz.cell("react", [0.1, 0.7, 0.3] * 3, [0.9, 0.2, 0.6] * 3).cell("direct", SIX_RIGHT)
    before = command("leaderboard", quiz.write().folder, "--format", "json", "--baseline", "harness=direct")
    for name in ("episodes", "grades", "planned", "tasks"):
        quiz.rows[name].reverse()
    assert (
        command("leaderboard", quiz.write().folder, "--format", "json", "--baseline", "harness=direct")
        == before
    )


def test_the_papers_shape_has_benchmarks_side_by_side(quiz, command):
    quiz.benchmark("exam", 4, metrics=("accuracy",)).cell("direct", [1, 0, 0, 0], benchmark="exam")
    quiz.cell("react", [0] * 10, backbone="other").cell("react", SIX_RIGHT).cell("direct", [1] * 10)
    lines = command("leaderboard", quiz.write().folder, "--table", "paper", "--format", "md").splitlines()
    header, _, *rows = ([text.strip() for text in line.split("|")[1:-1]] for line in lines if line[:1] == "|")
    columns = [0, 1, header.index("exam accuracy"), header.index("quiz exact_match")]
    assert [[row[column].partition(" ")[0] for column in columns] for row in rows] == [
        ["model", "direct", "25.0", "100.0"],
        ["", "react", "", "60.0"],
        ["other", "react", "", "0.0"],
    ]


def test_a_brief_table_still_marks_what_is_missing(quiz, command):
    text = command(
        "leaderboard", quiz.cell("react", TWO_FAILED).write().folder, "--table", "paper", "--brief"
    )
    assert "cost" not in text
    assert all(said in text for said in ("75.0†", "60.0 to 80.0", "10 planned, 8 scored and 2 failed"))


def test_published_figures_stand_apart_and_the_rest_are_blank(quiz, command):
    store = quiz.cell("react", SIX_RIGHT).cell("direct", [0] * 10).write().folder
    figure = {"benchmark": "quiz", "backbone": "model", "harness": "react", "metric": "exact_match"}
    (store / "published").mkdir()
    (store / "published/main.json").write_text(json.dumps([figure | {"value": 59.63, "sd": 1.28}]))
    text = command("leaderboard", store, "--format", "md")
    assert "| exact_match | published |" in text
    assert "| 59.63 ± 1.28 | 10/10 |" in text
    assert "[0.0, 27.8] |  | 10/10 |" in text
    turns = figure | {"metric": "median_turns", "value": 30, "source": 2026}
    (store / "published/main.json").write_text(json.dumps([turns]))
    assert re.search(r"turns published(.*\n){2}.* 4 +30\.0 ", command("leaderboard", store))
    (store / "published/main.json").write_text(json.dumps([figure]))
    assert "needs benchmark, backbone, harness, metric and value" in command.refusal("leaderboard", store)


def test_a_later_run_of_other_tasks_leaves_a_cell_unofficial(tmp_path, cli, command):
    require_program("bwrap")
    for name in ("plain", "gpu"):
        shutil.copytree(
            ROOT / "evaluators/benchmarks/harbor/terminal-mini/restore-backup", tmp_path / "tasks" / name
        )
    task = tmp_path / "tasks/gpu/task.toml"
    task.write_text(task.read_text().replace("[environment]", "[environment]\ngpus = 1"))
    overrides = "benchmark=terminal_mini", f"benchmark.data_dir={tmp_path}/tasks", "sandbox=bubblewrap"
    for name in ("gpu", "plain"):
        cli(
            "run",
            f"output_dir={tmp_path}/store",
            "executor=local",
            "harness=oracle",
            *overrides,
            f"tasks=[{name}]",
        )
    (row,) = command.records("leaderboard", tmp_path / "store")
    assert (row["scored"], row["unofficial"]) == (2, ["sandbox bubblewrap does not give the task a GPU"])


def test_a_run_sees_only_its_own_plan(quiz):
    store = quiz.cell("react", TWO_FAILED, notes=["It ranks nothing."]).cell("direct", [None] * 10).write()
    own = quiz.rows["planned"][:8]
    text, is_complete = summary_text(
        store, [], episodes={own[0]["cell_id"]: [row["episode_id"] for row in own]}
    )
    assert is_complete
    assert "direct" not in text
    assert all(
        said in text for said in ("8/8", "Subset: 8 of 10 tasks", "It ranks nothing.", "Grader: numeric")
    )
    assert not summary_text(store, [])[1]


@pytest.mark.parametrize("table", ["cells", "paper", "terms", "failures"])
def test_a_store_with_no_cells_or_no_grader_yet(tmp_path, quiz, command, table):
    assert command.records("leaderboard", StoreBuilder(tmp_path).write().folder, "--table", table) == []
    quiz.cell("react", [None] * 10).rows["graders"].clear()
    assert "0/10" in command("leaderboard", quiz.write().folder, "--table", table)


def test_a_selector_prefers_the_exact_label_to_an_equal_number(command, quiz):
    store = quiz.cell("react", [1], backbone="3.1").cell("react", [0], backbone="3.10").write().folder
    [record] = command.records("leaderboard", store, "--where", "backbone=3.10")
    assert record["backbone"] == "3.10"
