"""Every table tells how episodes ended without an answer, and names answers that no model call backs."""

import pytest

from tests.support.stores import StoreBuilder


@pytest.fixture
def store(tmp_path):
    builder = StoreBuilder(tmp_path / "store").benchmark("quiz", 4)
    builder.cell("react", [1, 0, "context_overflow", "no_answer"])
    builder.cell("outside", [1, 1, 1, 1], episode={"turns": 0})
    builder.cell("oracle", [1, 1, 1, 1], backbone="none", episode={"turns": 0})
    return builder.write().folder


@pytest.mark.parametrize("form", ["table", "md", "latex", "html"])
def test_a_leaderboard_says_both(command, store, form):
    text = " ".join(command("leaderboard", store, "--format", form).replace("\\_", "_").split())
    assert "2 of 4 episodes with no answer (1 context_overflow, 1 no_answer)" in text
    assert text.count("4 answers with no recorded model call") == 1


def test_records_say_both(command, store):
    records = {row["harness"]: row for row in command.records("leaderboard", store)}
    assert records["react"]["endings"] == {"answered": 2, "context_overflow": 1, "no_answer": 1}
    assert {name: row["answers_without_a_call"] for name, row in records.items()} == {
        "react": 0,
        "outside": 4,
        "oracle": 0,
    }
    assert "context_overflow" in command("leaderboard", store, "--format", "csv")
    assert "100.0‖" in command("leaderboard", store).replace(" [51.0, 100.0]", "")


@pytest.mark.parametrize(("form", "mark"), [("table", "◊"), ("md", "◊"), ("latex", "diamond"), ("html", "◊")])
def test_a_score_with_resampled_replies_is_marked(command, tmp_path, form, mark):
    builder = StoreBuilder(tmp_path).benchmark("quiz", 3)
    store = builder.cell("react", [1, 0, "interrupted"], episode={"cut_replies": 2}).write().folder
    text = " ".join(command("leaderboard", store, "--format", form).split())
    assert mark in text
    assert "2 episodes in which a long reply was cut off" in text


def test_a_comparison_says_both(command, store):
    text = " ".join(command("compare", store, "harness=react", "harness=outside").split())
    assert "A has 2 of 4 episodes with no answer" in text
    assert "B has 4 answers with no recorded model call" in text
