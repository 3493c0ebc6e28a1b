import pytest
from pydantic import ValidationError

import harnessgrid
from evaluators.benchmarks.errata.benchmark import Errata
from tests.evaluators.benchmarks.errata_solver import Reader
from tests.support.endpoint import call

SMALL = {"documents": 96, "ports": 5, "goods": 3, "questions": 18, "misdated": 0.6}
EXTREMES = [
    {"window": (2, 2), "missing_issues": 0.3, "table_moves": 1, "by_table_number": 1, "renamed": 1},
    {"corrections": 0.5, "withdrawn": 1, "longest_delay": 3, "stale_reprints": 1, "as_of": 0},
    {"forms": ("unit", "swap"), "depth": (0, 1, 2, 7), "as_of": 0, "window": (12, 24)},
    {
        "misdated": 1,
        "withdrawn": 0,
        "by_table_number": 0,
        "late_finds": 1,
        "depth": (1, 2, 5),
        "inputs": (3, 24),
    },
    {"documents": 24, "inputs": (3, 12), "longest_delay": 4, "as_of": 0},
]


@pytest.mark.parametrize("settings", [*({"seed": seed} for seed in range(12)), *EXTREMES], ids=str)
def test_the_documents_alone_decide_each_answer_and_no_shortcut_does(settings):
    items = Errata(**SMALL | settings).load().items
    reader = Reader(items[0].corpus.files)

    def share_right(way):
        return sum(reader.answer(item.task.question, way) == item.key.answer for item in items) / len(items)

    assert share_right(reader.careful) == 1
    assert max(map(share_right, (reader.first_print, reader.last_print, reader.settled))) < 0.2
    assert all(reader.answers_following_leads(item.task.question)[-1] == item.key.answer for item in items)


@pytest.fixture(scope="module")
def default():
    items = Errata().load().items
    return items, Reader(items[0].corpus.files)


def test_the_default_is_solvable_and_its_evidence_is_in_the_documents(default):
    items, reader = default
    assert all(reader.answer(item.task.question, reader.careful) == item.key.answer for item in items)
    assert len({(item.categories["inputs"], item.categories["depth"]) for item in items[:18]}) == 18
    texts = {name: path.read_text() for name, path in items[0].corpus.files}
    assert all(quote in texts[name] for item in items for name, quote in item.key.evidence)


def test_every_category_splits_the_questions():
    items = Errata(depth=(0, 6), questions=36).load().items
    assert all(len({item.categories[name] for item in items}) > 1 for name in items[0].categories)


def test_the_window_category_stays_within_the_setting():
    items = Errata(**SMALL, window=(24, 24), late_finds=0).load().items
    assert {item.categories["window"] for item in items} == {"24"}


def test_most_default_questions_lead_to_a_correction_only_after_its_figure_was_used(default):
    items, reader = default
    late = [item for item in items if item.categories["late_finds"] != "0"]
    assert len(late) > 0.6 * len(items)
    for item in late:
        first, *_, last = reader.answers_following_leads(item.task.question)
        assert first != last == item.key.answer


def test_the_superseded_answer_is_what_first_prints_give():
    items = Errata(**SMALL).load().items
    reader = Reader(items[0].corpus.files)
    assert [reader.answer(item.task.question, reader.first_print) for item in items] == [
        item.key.superseded_answer for item in items
    ]


def test_with_no_corrections_the_tables_are_enough():
    items = Errata(**SMALL, corrections=0).load().items
    reader = Reader(items[0].corpus.files)
    assert all(reader.answer(item.task.question, reader.settled) == item.key.answer for item in items)


def test_more_questions_keep_the_earlier_ones():
    few, many = (Errata(**SMALL | {"questions": count}).load().items for count in (5, 9))
    assert few == many[:5]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"documents": 60}, "80 inputs need at least 96 documents"),
        ({"documents": 1800, "ports": 150}, "the limit is 1,000,000"),
        ({"window": (8, 4)}, "the fewest months first"),
    ],
)
def test_impossible_settings_are_refused(settings, message):
    with pytest.raises(ValidationError, match=message):
        Errata(**settings)


def test_accuracy_is_broken_down_by_the_number_of_inputs(tmp_path, endpoint):
    benchmark = Errata(**SMALL | {"questions": 6})
    right = {item.task.question: item.key.answer for item in benchmark.load().items[:2]}

    def model(body):
        asked = body["messages"][1]["content"]
        return call("submit", answer=next((right[each] for each in right if each in asked), "1"))

    endpoint.script = model
    results = harnessgrid.run(*endpoint.overrides, benchmark, harness="react", output_dir=tmp_path)
    rows = results.leaderboard(by="inputs").select(["category_value", "exact_match"]).to_pydict()
    assert rows == {"category_value": ["3", "6", "12", "24", "48", "80"], "exact_match": [1, 1, 0, 0, 0, 0]}
