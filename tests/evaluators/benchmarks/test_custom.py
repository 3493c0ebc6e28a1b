import json

import pytest
from pydantic import ValidationError

from evaluators.benchmarks.custom.benchmark import Custom
from evaluators.scoring.grader import Key
from harness_core.errors import BadInput
from tests.support.machine import shared_data


@pytest.fixture
def load(tmp_path):
    """The questions file lies among the documents."""
    (tmp_path / "2020").mkdir()
    (tmp_path / "2020" / "a.md").write_text("A")
    (tmp_path / "b.txt").write_text("B")

    def load(*records, **settings):
        questions = tmp_path / "questions.json"
        questions.write_text(json.dumps([{"question": "How much?", **record} for record in records]))
        return Custom(name="custom", questions=questions, corpus=tmp_path, **settings).load()

    return load


def test_the_questions_file_is_no_document(load):
    assert load({"answer": "1"}).items[0].corpus.names == ("2020/a.md", "b.txt")


def test_a_key_names_documents_as_the_corpus_does(load):
    evidence = [{"file": "a.txt", "quote": "| 7 |"}]
    items = load(
        {
            "answer": 7,
            "superseded_answer": 6,
            "source_files": "a.md; b\r\n",
            "evidence": json.dumps(evidence),
        },
        {"answer": 7, "superseded_answer": "NaN", "evidence": evidence},
        {"answer": 7, "source_files": ["2020\\a.md"], "evidence": "see page 3"},
    ).items
    assert [item.key for item in items] == [
        Key("7", "6", ("2020/a.md", "b.txt"), (("2020/a.md", "| 7 |"),)),
        Key("7", None, ("2020/a.md",), (("2020/a.md", "| 7 |"),)),
        Key("7", None, ("2020/a.md",)),
    ]
    assert [item.task.id for item in items] == ["1", "2", "3"]


def test_short_further_columns_are_categories(load):
    items = load(
        {"answer": 1, "Level": "Easy", "cluster": "x", "notes": "long " * 20}, {"answer": 2, "level": "easy."}
    ).items
    assert [(item.categories, item.cluster) for item in items] == [
        ({"level": "Easy"}, "x"),
        ({"level": "Easy"}, None),
    ]


def test_real_questions(tmp_path):
    (tmp_path / "a.txt").write_text("A")
    items = Custom(name="c", questions=shared_data("officeqa/questions.csv"), corpus=tmp_path).load().items
    assert (len(items), sum(bool(item.key.superseded_answer) for item in items)) == (24, 10)
    assert (items[0].task.id, items[0].key.answer) == ("TB001", "40,119,510")
    assert all(item.key.evidence and item.key.sources for item in items)
    assert {tuple(item.categories) for item in items} == {("difficulty",)}


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([{"id": 1, "answer": 1}, {"id": "1", "answer": 2}], "entry 2: duplicate id '1', which entry 1"),
        ([{"id": 1, "answer": 1}, {"answer": 2}], "entry 2: 'id' is empty"),
        ([{"answer": None}], "'answer' is empty"),
        ([{"answer": "#REF!"}], "value is missing"),
        ([{"answer": ["Paris", "paris"]}], "must be one answer"),
        ([{"answer": "word " * 60}], "no reply can match"),
        ([{"answer": 1, "evidence": "[{'file': 'a'}]"}], "not valid JSON"),
    ],
)
def test_bad_rows_are_named(load, records, message):
    with pytest.raises(BadInput, match=f"questions.json.*{message}"):
        load(*records)


@pytest.mark.parametrize(
    "answer",
    [
        *("12,5", "12,5 %", "0,125", "1234,125", "1.234,56", "1.234,567", "12,34,567", "1.234.567"),
        *("1 200", "1\u202f200", "1'200", "1.23457E+11", ".5", "$.50", "\u20135", "5-", "[100,200]"),
    ],
)
def test_a_number_that_the_rules_would_misread_is_refused(load, answer):
    with pytest.raises(BadInput, match="would misread"):
        load({"answer": answer})
    assert load({"answer": answer}, grader="text").items[0].key.answer == answer


@pytest.mark.parametrize(
    "answer",
    [
        "007",
        "1,200",
        "$1,234,567.50",
        "(12.5)",
        "[1,2]",
        "3, 5",
        "June 30, 1985",
        "1950\u20131955",
        "No.5",
        "1.2.3",
    ],
)
def test_other_answers_stay_as_written(load, answer):
    assert load({"answer": answer}).items[0].key.answer == answer


@pytest.mark.parametrize(
    ("answer", "key"), [("1e-05", "0.00001"), (["42"], "42"), (["Ohio", 7], "[Ohio, 7]")]
)
def test_answers_that_programs_write(load, answer, key):
    assert load({"answer": answer}).items[0].key.answer == key


@pytest.mark.parametrize(
    "record",
    [
        {"choices": ["red", "blue"], "answer": "b"},
        {"options": '["red", "blue"]', "answer": "Blue"},
        {"choice_A": "red", "choice_B": "blue", "choice_C": "", "answer": "(B)"},
        {"A": "red", "B": "blue", "answer": "B"},
    ],
)
def test_options_join_the_question(load, record):
    (item,) = load(record, grader="choice").items
    assert (item.task.question, item.key.answer, item.categories) == (
        "How much?\n\n(A) red\n(B) blue",
        "B",
        {},
    )


@pytest.mark.parametrize("answer", [1, "C"])
def test_a_choice_key_must_name_an_option(load, answer):
    with pytest.raises(BadInput, match="must be one of A, B"):
        load({"choices": ["red", "blue"], "answer": answer}, grader="choice")


def test_a_key_that_is_a_letter_and_another_options_text_is_refused(load):
    with pytest.raises(BadInput, match="Write 'Option A' or 'Option B'"):
        load({"choices": ["O", "A"], "answer": "A"}, grader="choice")
    assert load({"choices": ["O", "A"], "answer": "Option B"}, grader="choice").items[0].key.answer == "B"


def test_letters_are_not_graded_as_numbers(load):
    with pytest.raises(BadInput, match=r"Set benchmark\.grader=choice"):
        load({"choices": ["red", "blue"], "answer": "B"})


def test_changing_the_grader_keeps_the_tasks(load):
    numeric, text, judge = (load({"answer": "Yes"}, grader=name) for name in ("numeric", "text", "judge"))
    assert numeric.items == text.items == judge.items
    assert "benchmark.grader=text" in numeric.notes[0]
    assert not text.notes


def test_other_cells_of_a_file_with_semicolons_tell_its_decimal_mark(tmp_path):
    def load(other_row):
        (tmp_path / "q.csv").write_text(f"question;answer;weight\n{other_row}\nHow many?;1,200;1\n")
        dataset = Custom(name="custom", questions=tmp_path / "q.csv", corpus=tmp_path).load()
        assert dataset.items[1].key.answer == "1,200"
        return dataset.notes

    (tmp_path / "a.txt").write_text("A")
    assert not load("How few?;0.125;1")
    assert "as in row 3, a comma is still read as a thousands mark" in load("How few?;7;1")[0]
    with pytest.raises(BadInput, match="row 3: the answer '1,200' can be read in two ways, since row 2"):
        load("How few?;7;0,5")


def test_missing_settings_are_named(tmp_path):
    with pytest.raises(BadInput, match=r"benchmark\.questions=FILE"):
        Custom(name="custom").load()
    with pytest.raises(BadInput, match="No such file"):
        Custom(name="custom", questions=tmp_path / "absent.csv", corpus=tmp_path).load()
    with pytest.raises(ValidationError, match="tolerance is for"):
        Custom(name="custom", grader="text", tolerance=0.01)
