from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaluators.scoring.choice import CHOICE_FORMAT, ChoiceGrader
from evaluators.scoring.grader import Key, Submission, Ungraded
from evaluators.scoring.judge import JudgeGrader
from evaluators.scoring.numeric import NumericGrader, OfficeQAGrader
from evaluators.scoring.text import TextGrader
from harness_core.outcomes import FINAL_OUTCOMES, Outcome


def grade(grader, key, answer, outcome=Outcome.ANSWERED):
    return grader.grade(Submission("e", "How much?", key, outcome, answer, {}, Path())).metrics


def test_the_stale_answer_passes_at_5_percent_and_is_counted():
    key = Key("4962.46", "4958.09")
    assert grade(NumericGrader(), key, "4,958.09") == {"exact_match": 0, "within_5pct": 1, "superseded": 1}
    assert grade(NumericGrader(), key, "4962.46") == {"exact_match": 1, "within_5pct": 1, "superseded": 0}
    assert grade(NumericGrader(), key, "4960") == {"exact_match": 0, "within_5pct": 1, "superseded": 0}
    assert grade(NumericGrader(), Key("5", "5.0"), "5")["superseded"] == 0
    assert grade(NumericGrader(), key, None, Outcome.NO_ANSWER)["superseded"] == 0


def test_a_tolerance_adds_a_metric_and_makes_another_grader():
    grader = NumericGrader(tolerance=0.001)
    assert grade(grader, Key("1000"), "1002") == {"exact_match": 0, "within_5pct": 1, "within_0.1pct": 0}
    assert grader.identity() != NumericGrader().identity()
    assert NumericGrader(tolerance=0.05).metrics == NumericGrader().metrics


@pytest.mark.parametrize(
    "grader", [NumericGrader(), OfficeQAGrader(), TextGrader(), ChoiceGrader(), JudgeGrader()]
)
def test_an_episode_that_did_not_answer_is_wrong(grader):
    for outcome in set(FINAL_OUTCOMES) - {Outcome.ANSWERED}:
        assert grade(grader, Key("A"), "A", outcome) == dict.fromkeys(grader.metrics, 0)


@pytest.mark.parametrize(
    ("truth", "answer", "right"),
    [
        ("Yes", "yes.", 1),
        ("Yes", "I checked.\n<FINAL_ANSWER>**Yes**</FINAL_ANSWER>", 1),
        ("The U.S. Mint", "US mint", 1),
        ("O'Neill, Inc.", "O\u2019Neill Inc", 1),
        ("long-term", "long term", 1),
        ("Café", "cafe\u0301", 1),
        ("北京", "北京。", 1),
        ("1,200", "1200", 1),
        ("[1,2]", "1, 2", 1),
        ("A rise", "**The rise**", 1),
        ("A, B", "B", 0),
        ("A B", "B", 0),
        ("A-1", "1", 0),
        ("Yes", "Yes and no", 0),
        ("Virginia", "West Virginia", 0),
        ("007", "7", 0),
        ("-5", "5", 0),
        ("3.5", "35", 0),
        ("C++", "C", 0),
        ("A-", "A", 0),
        ("A", "The", 0),
        ("?", "!", 0),
        ("São Paulo", "Sao Paulo", 1),
        ("Ørsted", "The answer is **Orsted**.", 1),
        ("Paris", "The capital of France is Paris.", 1),
        ("Paris", "Paris is the capital.", 1),
        ("Paris", "Paris is not the capital.", 0),
        ("Paris", "It is either Lyon or it is Paris.", 0),
        ("Paris", "Lyon\nParis", 0),
        ("Paris", "The capital is Lyon, and the largest city is Paris.", 0),
        ("Virginia", "The state is West Virginia.", 0),
        ("No", "No idea.", 0),
        ("Yes", "Yes, no", 0),
        ("true", "Yes, it is.", 1),
        ("мой", "мои", 0),
        ("はは", "ばば", 0),
        ("__init__", "__init__", 1),
        ("The answer is 42", "the answer is 42", 1),
    ],
)
def test_text(truth, answer, right):
    assert grade(TextGrader(), Key(truth), answer) == {"accuracy": right}


@pytest.mark.parametrize("first_statement_counts", [True, False])
@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        ("B", "B"),
        ("(b)", "B"),
        ("Option B.", "B"),
        ("(B) A larger share", "B"),
        ("B. A larger share", "B"),
        ("(A) is tempting, but **The correct answer is (B)**.", "B"),
        ("The correct answer is B because of page 2", "B"),
        ("the correct answer is: (b)", "B"),
        ("Answer: B", "B"),
        ("<FINAL_ANSWER>B</FINAL_ANSWER>", "B"),
        ("The answer is B and I am sure", "B"),
        ("The answer is (B), and (A) is wrong", "B"),
        ("The answer is A and B is wrong", "A"),
        ("The best option is B.", "B"),
        (r"So the answer is $\boxed{B}$.", "B"),
        (r"\[ \boxed{\text{(B)}} \]", "B"),
        ("The answer is (A), (B)", None),
        ("Answer: A/B", None),
        ("The answer is B, C or D", None),
        ("The answer is B and C.", None),
        ("The correct answer is Both", None),
        ("The answer is a mystery", None),
        ("Answer: A hard question", None),
        ("The correct answer is I think unknown", None),
        ("(A) or (B)", None),
        ("The answer is A or B", None),
        (CHOICE_FORMAT, None),
        ("Option B is correct.", "B"),
        ("ANSWER: $B$", "B"),
        ("answer: c", "C"),
        ("(A) and (C) are wrong. That leaves (B).", "B"),
        ("**Answer**\n\nC", "C"),
        ("Option A is incorrect. Option B is correct.", "B"),
        ("Option A is correct. Option B is correct.", None),
        ("Option A and option B are correct.", None),
        ("Option B is not correct.", None),
        ("It cannot be (B).", None),
        ("A. Paris\nB. Lyon", None),
        (r"\boxed{A} or \boxed{B}", None),
    ],
)
def test_choice(first_statement_counts, reply, letter):
    assert ChoiceGrader(first_statement_counts=first_statement_counts).chosen(reply) == letter


def test_an_options_text_names_it():
    question = "Which?\n\n(A) 12\n(B) 120\n(C) A"
    assert [ChoiceGrader().chosen(reply, question) for reply in ("120", "It is 12.", "A", "7")] == [
        *"BAA",
        None,
    ]


def test_any_accepted_answer_is_right():
    key = Key("100", "150", other_answers=("200",))
    assert grade(NumericGrader(), key, "201") == {"exact_match": 0, "within_5pct": 1, "superseded": 0}
    assert grade(TextGrader(), Key("NYC", other_answers=("New York",)), "new york") == {"accuracy": 1}


def test_officeqas_rules_keep_their_oddities():
    assert grade(OfficeQAGrader(), Key("5"), ".5")["exact_match"] == 1
    assert grade(OfficeQAGrader(), Key("543 million"), "543,000,000")["exact_match"] == 0


def test_a_key_that_is_no_letter_cannot_be_graded_as_a_choice():
    with pytest.raises(Ungraded, match="not the letter"):
        grade(ChoiceGrader(), Key("blue"), "B")


def test_only_longbench_ignores_a_correction():
    reply = "The correct answer is (A). No, wait. The correct answer is (C)."
    assert grade(ChoiceGrader(), Key("C"), reply) == {"accuracy": 1}
    assert grade(ChoiceGrader(first_statement_counts=True), Key("C"), reply) == {"accuracy": 0}


@given(st.text(st.sampled_from("aAthe.,-'1 é?"), min_size=1).filter(str.strip))
def test_a_text_matches_itself_in_any_case(text):
    assert grade(TextGrader(), Key(text), text.upper()) == {"accuracy": 1}
