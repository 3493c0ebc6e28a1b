import random
from itertools import combinations

import pytest
from matplotlib.text import Text

from evaluators.analysis.cells import read_cells
from evaluators.analysis.results import read_results
from evaluators.reports.board import make_board
from evaluators.reports.plots.charts import Charts
from evaluators.reports.plots.layout import colours_for


@pytest.mark.parametrize(("backbones", "harnesses"), [(1, 2), (4, 10)])
def test_no_text_overprints_another_or_leaves_the_figure(quiz, backbones, harnesses):
    chance = random.Random(0)
    for backbone in range(backbones):
        for harness in range(harnesses):
            name = f"provider/a-model-with-a-very-long-name-235b-thinking-{backbone}"
            cost = {"cost_usd": chance.choice([0.0001, 0.02, 0.021, 3])}
            quiz.cell(f"harness_number_{harness}", chance.choices([0, 1], k=10), backbone=name, episode=cost)
    store = quiz.write()
    rows = make_board(read_results([store], read_cells(store))).rows
    charts = Charts("quiz", rows, "exact_match")
    for name in ("scores", "score-against-cost", "solved-within"):
        with charts.drawn(name) as figure:
            drawn = []
            for text in figure.findobj(Text):
                text.draw = lambda renderer, text=text: drawn.append(text)  # noqa: B023
            figure.draw_without_rendering()
            boxes = {
                text: text.get_window_extent() for text in drawn if text.get_text() and text.get_visible()
            }
        title = figure.texts[0]  # The caption stands in its blank lines.
        assert len(boxes) > len(rows)
        assert all(
            figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max) for box in boxes.values()
        )
        pairs = combinations([text for text in boxes if text is not title], 2)
        assert [(one, other) for one, other in pairs if boxes[one].overlaps(boxes[other])] == []


def test_no_two_harnesses_share_a_colour():
    assert all(len(set(colours_for(map(str, range(count))).values())) == count for count in range(1, 60))


def test_plots_are_saved_and_the_same_store_gives_the_same_bytes(quiz, command, tmp_path):
    for turns in (5, 10):
        quiz.cell("mine", [1] * turns, settings={"budget.turns": turns})
    store = quiz.cell("react", [1, 0] * 4).cell("direct", [0] * 10, episode={"cost_usd": None}).write().folder
    written = []
    for folder in (tmp_path / "first", tmp_path / "second"):
        command("report", store, "-o", folder / "report.html", "--plots", folder, "--plot-format", "svg")
        written.append({path.name: path.read_bytes() for path in folder.iterdir()})
    assert written[0] == written[1]
    assert len(written[0]) == 8
    assert b"Score against tokens" in written[0]["quiz-score-against-cost.svg"]


def test_benchmarks_with_similar_names_get_separate_files(quiz, command, tmp_path, monkeypatch):
    monkeypatch.setattr("evaluators.reports.page.content.PLOTS", {})
    monkeypatch.setattr("evaluators.reports.page.file.PLOTS", ["scores"])
    quiz.cell("react", [1]).benchmark("Quiz", 1).cell("react", [0], benchmark="Quiz")
    command("report", quiz.write().folder, "--plots", tmp_path / "plots")
    assert {path.name for path in (tmp_path / "plots").iterdir()} == {"quiz-scores.pdf", "Quiz-2-scores.pdf"}
