import dataclasses
import json

import pytest
from pydantic import ValidationError

from evaluators.benchmarks.custom.benchmark import Custom
from evaluators.scoring.grader import Key, encode_key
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
        return Custom(name="custom", questions=questions, corpus=tmp_path, **settings).checked_dataset()

    return load


def test_the_questions_file_is_no_document(load):
    assert load({"answer": "1"}).items[0].corpus.names == ("2020/a.md", "b.txt")


@pytest.mark.parametrize("column", ["documents", "context"])
def test_a_question_loses_its_documents_only_on_purpose(tmp_path, column):
    (questions := tmp_path / "q.csv").write_text(f"question,answer,{column}\nA?,1,\nB?,2,b.txt\n")
    with pytest.raises(BadInput, match=f"row 3: .* without its '{column}'"):
        Custom(name="custom", questions=questions).load()
    assert Custom(name="custom", questions=questions, closed_book=True).load().items[1].corpus is None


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
    assert [dataclasses.replace(item.key, columns={}) for item in items] == [
        Key("7", "6", ("2020/a.md", "b.txt"), (("2020/a.md", "| 7 |"),)),
        Key("7", None, ("2020/a.md",), (("2020/a.md", "| 7 |"),)),
        Key("7", None, ("2020/a.md",)),
    ]


def test_without_ids_neither_a_new_question_nor_a_new_key_changes_an_id(load):
    def ids(*records):
        return [item.task.id for item in load(*records).items]

    first, second = {"question": "One?", "answer": 1}, {"question": "Two?", "answer": 2}
    before = ids(first, second, second)
    assert len(set(before)) == 3
    assert ids({"question": "New?", "answer": 0}, first | {"answer": 9}, second, second)[1:] == before
    assert ids(first | {"documents": "b.txt"}, first)[1] == before[0]


@pytest.mark.parametrize(
    ("documents", "names"),
    [
        *((given, ("b.txt",)) for given in ("b.txt", "b", "./b.txt", ["b.txt", "b"], "*.txt")),
        *((given, ("2020/a.md",)) for given in ("a.md", "2020", "2020/", "2020\\a.md", "2020/a")),
        *((given, ("b.txt", "2020/a.md")) for given in ("b.txt; a.md", "b.txt, a.md", "['b.txt', 'a.md']")),
        *((given, ("2020/a.md", "b.txt")) for given in (None, "", [], "NaN")),
    ],
)
def test_a_question_gets_its_own_documents(load, documents, names):
    assert load({"answer": 1, "documents": documents}).items[0].corpus.names == names


@pytest.mark.parametrize(
    "cells",
    [
        *({"answers": given} for given in (["NYC", "New York"], '["NYC", "New York"]', "['NYC' 'New York']")),
        *({"answers": given} for given in ("NYC; New York", "NYC|New York", "NYC\r\nNew York\n")),
        {"answers": "[\u201cNYC\u201d, \u201cNew York\u201d]"},
        {"answer": "NYC", "answers": ["New York", "NYC"]},
    ],
)
def test_several_answers(load, cells):
    assert load(cells).items[0].key.accepted == ("NYC", "New York")


def test_a_rubric_needs_the_judge_and_can_stand_without_an_answer(load):
    key = load({"rubric": ["Names Oslo", "Gives a year"]}, grader="judge").items[0].key
    assert (key.answer, key.rubric) == ("", "- Names Oslo\n- Gives a year")
    assert "'rubric' is not used" in load({"answer": 1, "rubric": "Be fair"}).notes[0]


def test_only_a_column_that_the_judge_reads_is_part_of_a_keys_id(load):
    def key_id(**cells):
        prompts = {"user": "{Grading notes} {candidate_answer}"}
        return encode_key(load({"answer": 1, **cells}, grader="judge", judge_prompts=prompts).items[0].key)[1]

    assert key_id(grading_notes="a") == key_id(grading_notes="a", level=2) != key_id(grading_notes="b")
    with pytest.raises(BadInput, match=r"\{grading_notes\}.*Did you mean 'grading_note'"):
        key_id(grading_note="a")


def test_columns_maps_other_names_and_fields_within_them(load):
    record = {
        "Problem": "Which?",
        "answer": "Working",
        "gold": {"text": ["B"]},
        "opts": [{"t": "x"}, {"t": "y"}],
    }
    columns = {"question": "problem", "rubric": "answer", "answers": "gold.text", "choices": "opts.t"}
    (item,) = load(record, columns=columns, grader="choice").items
    assert (item.task.question, item.key.accepted, item.key.rubric, item.categories) == (
        *("Which?\n\n(A) x\n(B) y", ("B",), "Working", {}),
    )
    with pytest.raises(BadInput, match=r"no column 'topic', which benchmark\.columns\.cluster names"):
        load({"answer": 1}, columns={"cluster": "topic"})


@pytest.mark.parametrize(("first_option", "letter"), [(0, "B"), (1, "A")])
def test_answers_may_number_the_options(load, first_option, letter):
    record = {"choices": ["7", "1"], "answer": 1}
    assert load(record, grader="choice", first_option=first_option).items[0].key.answer == letter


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
        ([{"answer": "#REF!"}], "a missing value"),
        ([{"answer": ["Paris", "paris"]}], "must be one answer"),
        ([{"answers": "[NYC, New York]"}], "not a valid list"),
        ([{"answers": {"text": ["NYC"]}}], "has the fields text"),
        ([{"rubric": "Be fair"}], "needs benchmark.grader=judge"),
        ([{"answer": 1, "documents": "c.txt"}], "'c.txt', which is not in benchmark.corpus"),
        ([{"answer": 1, "documents": "2021/a.md"}], "not in benchmark.corpus"),
        ([{"choices": ["red", "blue"], "answer": 1}], "Set benchmark.grader=choice"),
        ([{"answer": "01/02/2024"}], "its day or its month first"),
        ([{"question": "When was it?", "answer": 45047}], "number for a date"),
        ([{"answer": "1.23457E+11"}], "drops digits"),
        ([{"answer": "[100,200]"}], "may also group digits"),
        ([{"answer": "1,200"}, {"answer": "4,5"}], "can be read in two ways"),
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
def test_a_number_that_officeqas_rules_would_misread_is_refused(load, answer):
    with pytest.raises(BadInput, match="would misread"):
        load({"answer": answer}, grader="officeqa")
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
    officeqa, *others = (
        load({"answer": "Yes"}, grader=name) for name in ("officeqa", "numeric", "text", "judge")
    )
    assert all(other.items == officeqa.items and not other.notes for other in others)
    assert "benchmark.grader=numeric" in officeqa.notes[0]


def test_a_file_with_semicolons_must_show_its_decimal_mark(tmp_path):
    def load(other_answer):
        (tmp_path / "q.csv").write_text(f"question;answer\nHow few?;{other_answer}\nHow many?;1,200\n")
        return Custom(name="custom", questions=tmp_path / "q.csv").load()

    assert load("1.2340").items[1].key.answer == "1,200"
    with pytest.raises(BadInput, match="row 3: the answer '1,200' can be read in two ways, since files"):
        load("7")
    with pytest.raises(BadInput, match="row 3: the answer '1,200' can be read in two ways, since row 2"):
        load("0,5")


def test_missing_settings_are_named(tmp_path):
    with pytest.raises(BadInput, match=r"benchmark\.questions=FILE"):
        Custom(name="custom").load()
    with pytest.raises(BadInput, match="there is no file"):
        Custom(name="custom", questions=tmp_path / "absent.csv", corpus=tmp_path).load()
    with pytest.raises(ValidationError, match="tolerance is for"):
        Custom(name="custom", grader="text", tolerance=0.01)


def test_a_missing_file_and_a_missing_folder_are_named_together(tmp_path):
    with pytest.raises(BadInput, match=r"no file .*nope.csv.\n.*no folder .*nowhere"):
        Custom(name="custom", questions=tmp_path / "nope.csv", corpus=tmp_path / "nowhere").load()
