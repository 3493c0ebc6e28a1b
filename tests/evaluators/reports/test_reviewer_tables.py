"""Each estimator is checked against one that is worked out another way."""

import csv
import io
from itertools import combinations, product
from statistics import fmean

import numpy as np
import pytest
from statsmodels.stats.inter_rater import cohens_kappa
from statsmodels.stats.proportion import proportion_confint

import harnessgrid
from evaluators.analysis.statistics import kappa
from tests.support.stores import StoreBuilder

FORMATS = ["table", "md", "csv", "json", "latex", "html"]


@pytest.mark.parametrize(("k", "levels"), list(product([1, 2, 5], [(0, 1), (0, 0.25, 0.5, 1)])))
def test_pass_at_k_is_the_mean_over_every_choice_of_k_repeats(command, quiz, k, levels):
    scores = np.random.default_rng(k).choice(levels, (5, 10)).tolist()
    scores[4][0] = "provider_error"
    (row,) = command.records("leaderboard", quiz.cell("react", *scores).write().folder, "--pass-k", k)
    by_task = [[score for score in task if score != "provider_error"] for task in zip(*scores, strict=True)]
    by_task = [task for task in by_task if len(task) >= k]
    for name, choose in (("exact_match_pass_at_k", max), ("exact_match_pass_all_k", min)):
        assert row[name] == pytest.approx(fmean(fmean(map(choose, combinations(t, k))) for t in by_task))
        assert row[f"{name}_low"] <= row[name] <= row[f"{name}_high"]
    assert (row["pass_k"], row["exact_match_pass_k_tasks"]) == (k, len(by_task))


def test_pass_at_k_needs_k_repeats(command, quiz):
    store = quiz.cell("react", [1] * 10, [0] * 10).cell("direct", [1] * 10).write().folder
    assert [row["exact_match_pass_at_k"] for row in command.records("leaderboard", store, "--pass-k", 2)] == [
        1,
        None,
    ]
    assert "Only 0 of 10 tasks" in command("leaderboard", store, "--pass-k", 2)
    for k in (0, 3):
        assert "which is 2 here" in command.refusal("leaderboard", store, "--pass-k", k)


@pytest.fixture
def spenders(quiz):
    """On task N, `slow` takes N + 1 turns and as many cents. `quick` always takes one turn and two cents."""
    quiz.cell("slow", [1, 0, 1, 1, 1, 0, 1, 1, 1, 1])
    for number, episode in enumerate(quiz.rows["episodes"]):
        episode |= {"turns": number + 1, "cost_usd": (number + 1) / 100}
    return quiz.cell("quick", [1, 1, 1] + [0] * 7, episode={"turns": 1, "cost_usd": 0.02})


def test_a_curve_counts_an_episode_that_spent_more_as_wrong(command, spenders):
    store = spenders.write().folder
    records = command.records("leaderboard", store, "--within", "turns=3,7", "--within", "usd=0.03")
    assert [(each["harness"], each["within"], each["limit"], each["exact_match"]) for each in records] == [
        *[("slow", "turns", 3, 0.2), ("slow", "turns", 7, 0.5), ("slow", "usd", 0.03, 0.2)],
        *[("quick", "turns", 3, 0.3), ("quick", "turns", 7, 0.3), ("quick", "usd", 0.03, 0.3)],
    ]
    interval = records[1]["exact_match_low"], records[1]["exact_match_high"]
    assert interval == pytest.approx(proportion_confint(5, 10, method="wilson"))
    whole = {
        each["within"]: each["exact_match"]
        for each in command.records("leaderboard", store, "--table", "curves", "--where", "harness=slow")
    }
    assert whole == {"turns": 0.8, "tokens": 0.8, "usd": 0.8}
    assert "not a run under that budget" in " ".join(
        command("leaderboard", store, "--table", "curves").split()
    )


def test_an_unknown_price_is_not_taken_for_nothing(command, spenders):
    store = spenders.cell("unpriced", [1] * 10, episode={"cost_usd": None}).write().folder
    assert command.records("leaderboard", store, "--within", "usd=1")[-1]["exact_match"] is None
    (record,) = command.records("compare", store, "harness=slow", "harness=unpriced", "--equal-cost")
    assert record["equal_cost_measure"] == "tokens"


@pytest.mark.parametrize("term", ["seconds", "turns=many", "usd=-1", "usd=nan"])
def test_a_mistaken_curve_is_refused(command, spenders, term):
    assert term in command.refusal("leaderboard", spenders.write().folder, "--within", term)


def test_at_equal_cost_both_sides_spend_the_same(command, spenders):
    for episode in spenders.rows["episodes"][5:10]:
        episode["cost_usd"] *= 10
    store = spenders.cell("steady", [1] * 7 + [0] * 3, episode={"cost_usd": 0.05}).write().folder
    (record,) = command.records("compare", store, "harness=slow", "harness=steady", "--equal-cost")
    costs = [episode["cost_usd"] for episode in spenders.rows["episodes"][:10]]
    assert fmean(min(cost, record["equal_cost_limit"]) for cost in costs) == pytest.approx(0.05)
    assert (record["a_score"], record["b_score"], record["equal_cost_attempts"]) == (0.4, 0.7, 8)
    (mirrored,) = command.records("compare", store, "harness=steady", "harness=slow", "--equal-cost")
    assert mirrored["difference"] == pytest.approx(0.3) == -record["difference"]


def test_scores_do_not_choose_how_a_cell_is_held_to_the_equal_cost(command, quiz):
    quiz.cell("early", [1] * 5 + [0] * 5).cell("late", [0] * 5 + [1] * 5)
    for number, episode in enumerate(quiz.rows["episodes"]):
        episode["cost_usd"] = 0.01 if number % 10 < 5 else 1.0
    store = quiz.cell("steady", [1] * 10, episode={"cost_usd": 0.05}).write().folder
    for name, score in (("early", 0.5), ("late", 0)):
        (record,) = command.records("compare", store, f"harness={name}", "harness=steady", "--equal-cost")
        assert (record["equal_cost_limit"], record["a_score"]) == pytest.approx((0.09, score))


def test_a_cell_that_is_always_a_little_dearer_loses_only_a_little(command, spenders):
    store = spenders.cell("dearer", [1] * 10, episode={"cost_usd": 0.025}).write().folder
    (record,) = command.records("compare", store, "harness=dearer", "harness=quick", "--equal-cost")
    assert record["a_score"] == record["equal_cost_share"] == pytest.approx(0.8)
    assert record["b_better"] == [] != record["a_better"]
    assert "80.0% of the tasks" in " ".join(
        command("compare", store, "harness=dearer", "harness=quick", "--equal-cost").split()
    )


def test_a_swept_budget_gives_a_column_for_each_value(command, quiz):
    for turns, right in ((100, 9), (5, 2), (25, 6)):
        quiz.cell("react", [1] * right + [0] * (10 - right), settings={"budget.turns": turns})
    store = quiz.cell("direct", [0] * 10).write().folder
    _, headings, _, _, react, *_ = command("leaderboard", store, "--table", "budget").splitlines()
    assert [word[13:] for word in headings.split() if "=" in word] == ["5", "25", "100", "n/a"]
    assert [word for word in react.split() if word.endswith(".0")] == ["20.0", "60.0", "90.0"]
    records = command.records("leaderboard", store, "--table", "budget")
    assert [(each["against_value"], each["exact_match"]) for each in records][:2] == [(100, 0.9), (5, 0.2)]
    assert "one budget" in command.refusal("leaderboard", store, "--table=budget", "--where=harness=direct")


@pytest.mark.parametrize("levels", [2, 5])
def test_kappa_agrees_with_statsmodels(levels):
    random = np.random.default_rng(levels)
    first = random.integers(0, levels, 400)
    second = np.where(random.random(400) < 0.7, first, random.integers(0, levels, 400))
    table = np.histogram2d(first, second, levels)[0]
    expected = cohens_kappa(table, wt="quadratic" if levels > 2 else None)
    found = kappa(first / (levels - 1), second / (levels - 1), np.arange(400))
    assert found.value == pytest.approx(expected.kappa)
    assert (found.low, found.high) == pytest.approx((expected.kappa_low, expected.kappa_upp), abs=0.005)


def test_kappa_is_not_given_where_chance_explains_everything():
    assert kappa(np.ones(5), np.ones(5), np.arange(5)).value is None
    assert kappa(np.ones(1), np.zeros(1), np.arange(1)).low is None


def with_second_judge(store, verdicts):
    store.grader("quiz", "lenient")
    for grade, verdict in zip(list(store.rows["grades"]), verdicts, strict=False):
        ids = {"grader_id": "lenient", "grade_id": f"{grade['grade_id']}2"}
        store.rows["grades"].append(
            grade | ids | {"metrics": {"exact_match": verdict}, "reason": "It is 100"}
        )
    return store.write().folder


def test_agreement_between_graders_and_with_people(command, quiz):
    quiz.cell("react", [1, 1, 1, 1, 0, 0, 0, 0, 0, "no_answer"])
    store = with_second_judge(quiz, [1, 1, 1, 1, 1, 1, 0, 0, 0, 0])
    for task, score in (("t000", 1), ("t004", 1), ("t008", 0)):
        command("grade", store, task, "--score", score, "--reason", "checked")
    judges, *with_people = command.records("leaderboard", store, "--table", "agreement")
    assert (judges["a"], judges["b"], judges["episodes"]) == ("lenient", "numeric", 9)
    assert judges["kappa"] == pytest.approx(cohens_kappa(np.array([[4, 2], [0, 3]])).kappa)
    assert [(each["task_id"], each["a_reason"]) for each in judges["differing"]] == [
        ("t004", "It is 100"),
        ("t005", "It is 100"),
    ]
    assert [(each["a"], each["b"], each["episodes"], len(each["differing"])) for each in with_people] == [
        ("lenient", "people", 3, 0),
        ("numeric", "people", 3, 1),
    ]


def test_a_gated_benchmarks_reasons_stay_out_of_the_agreement(command, quiz):
    store = with_second_judge(quiz.cell("react", [0] * 10, gated=True), [1] * 10)
    assert "It is 100" not in command("leaderboard", store, "--table", "agreement", "--format", "json")


@pytest.mark.parametrize("form", FORMATS)
def test_every_table_comes_in_every_format(command, quiz, form):
    for turns in (5, 25):
        quiz.cell("react", [1, 0] * 5, [1] * 10, settings={"budget.turns": turns})
    store = with_second_judge(quiz, [1] * 40)
    for arguments, word in {
        ("leaderboard", store, "--pass-k", 2): "pass",
        ("leaderboard", store, "--table", "curves"): "from one run",
        ("leaderboard", store, "--table", "budget"): "cost",
        ("leaderboard", store, "--table", "agreement"): "kappa",
        ("compare", store, "budget.turns=5", "budget.turns=25", "--equal-cost"): "equal",
    }.items():
        text = command(*arguments, "--format", form)
        assert word in text
        assert form != "csv" or len(set(map(len, csv.reader(io.StringIO(text))))) == 1


def test_the_paper_table_names_only_what_differs(command, tmp_path):
    store = StoreBuilder(tmp_path).benchmark("quiz", 4).cell("react", [1] * 4)
    store.cell("direct", [1] * 4, settings={"backbone.context_window": 32768})
    store.cell("longhorizon", [1] * 4, settings={"backbone.context_window": [32768, 32768]})
    title, _, header, *_ = command("leaderboard", store.write().folder, "--table", "paper").splitlines()
    assert title == "Leaderboard: model" and header.split()[:2] == ["harness", "exact_match"]
    store.cell("direct", [0] * 4, settings={"backbone.context_window": 8192})
    assert "context_window" in command("leaderboard", store.write().folder, "--table", "paper")


def test_python_gives_what_the_command_line_does(command, quiz):
    for turns in (5, 25):
        quiz.cell("react", [1, 0] * 5, [1] * 10, settings={"budget.turns": turns})
    store = with_second_judge(quiz, [1, 1, 0] * 13)
    results, sides = harnessgrid.load(store), ("budget.turns=5", "budget.turns=25")
    for table, column, arguments in [
        (results.leaderboard(pass_k=2), "exact_match_pass_all_k", ["leaderboard", store, "--pass-k=2"]),
        (results.curves("turns=3,4"), "exact_match", ["leaderboard", store, "--within=turns=3,4"]),
        (results.budgets(), "against_value", ["leaderboard", store, "--table=budget"]),
        (results.agreement(), "differing", ["leaderboard", store, "--table=agreement"]),
        (
            results.compare(*sides, equal_cost=True),
            "equal_cost_a_mean",
            ["compare", store, *sides, "--equal-cost"],
        ),
    ]:
        assert table[column].to_pylist() == [record[column] for record in command.records(*arguments)] != []
