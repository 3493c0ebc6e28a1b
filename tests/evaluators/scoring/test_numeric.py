import datetime
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaluators.scoring.choice import ChoiceGrader
from evaluators.scoring.numeric import NumericGrader
from evaluators.scoring.text import TextGrader


def verdict(key, answer, question="How much?"):
    scores = NumericGrader().score(key, answer, question)
    return "right" if scores["exact_match"] else "near" if scores["within_5pct"] else "wrong"


CASES = {
    "right": [
        ("15 days", "15"),
        ("15 employees", "15 people"),
        ("1200", r"\boxed{1{,}200}"),
        (".5", "0.50"),
        ("\u20135", "-5"),
        ("5-", "-5"),
        ("1 200", "1200"),
        ("12,5", "12.5"),
        ("(12.5)", "-12.5"),
        ("543 million", "543,000,000"),
        ("2 hours", "120 minutes"),
        ("1 hour 15 minutes", "1.25 hours"),
        ("2 km^2", "200 hectares"),
        ("0.2", "1 out of 5"),
        ("$0.50", "50 cents"),
        ("1.5 million", "one point five million"),
        ("1000000", "a million"),
        ("42", "42 [E1]"),
        ("42", "6 * 7 = **42**"),
        ("42", "It rose from 30 to 42."),
        ("42", "42 (up from 30)"),
        ("42", "42 people out of 60"),
        ("2000", "We sold 2000 units in 2019."),
        ("21", "The 21st"),
        ("3rd", "third"),
        ("1950\u20131955", "from 1950 to 1955"),
        ("[100, 200]", "[100,200]"),
        ("[1, 2]", r"$\boxed{1}$ and $\boxed{2}$"),
        ("[7]", "7"),
        ("[2023-05-01, 4]", "May 1, 2023; 4"),
        ("June 30, 1985", "1985-06-30"),
        ("2023-05-13", "13/05/2023"),
        ("2023-05-01 00:00:00", "1 May 2023"),
        ("1.2.3", "1.2.3."),
        ("3:2", "3:2"),
        ("more than 50", "More than 50."),
        ("20 °C", "20°C"),
        ("1234567890123456789012", "1,234,567,890,123,456,789,012"),
    ],
    "near": [("4962.46", "4962.4612"), ("100", "105"), ("[100, 200]", "101, 200"), ("1/3", "0.333")],
    "wrong": [
        ("3.5", "\u20133.5"),
        ("5", ".5"),
        ("3.5", "\u20143.5"),
        ("2023-05-01", "2023-01-05"),
        ("2023-05-01", "2023-05-01 to 2023-06-01"),
        ("2023-05-01", "Not before May 1, 2023"),
        ("March 1977", "March 1985"),
        ("5", "5 million"),
        ("543 million", "543 billion"),
        ("100", "105.01"),
        ("42", "41, 42, 43"),
        ("42", "41\n42\n43"),
        ("42", "42, or maybe 50"),
        ("42", "42 (or 50)"),
        ("42", r"\boxed{41} or \boxed{42}"),
        ("42", "It is not 42."),
        ("42", "at least 42"),
        ("42", "See page 42."),
        ("2", r"\sqrt{2}"),
        ("2", r"2\pi"),
        ("2", "2^10"),
        ("2", "2x + 1"),
        ("19", "COVID-19"),
        ("3", "Q3"),
        ("20 °C", "20 °F"),
        ("1.2.3", "1.2.4"),
        ("7 Samurai", "7 Dwarfs"),
        ("[1, 2]", "[2, 1]"),
        ("0", "1e-300"),
    ],
}


@pytest.mark.parametrize(
    ("key", "answer", "expected"), [(*case, expected) for expected, cases in CASES.items() for case in cases]
)
def test_verdicts(key, answer, expected):
    assert verdict(key, answer) == expected


def test_the_question_tells_the_scale_of_a_bare_key_and_that_a_year_has_no_tolerance():
    answers = "$1,577 million", "1.577 billion", "1,577 billion"
    assert [verdict("1577", each, "In USD millions?") for each in answers] == ["right", "right", "wrong"]
    assert verdict("1.5 billion", "1,500", "In millions?") == "right"
    assert [verdict("1987", "1988", question) for question in ("In what year?", "How many?")] == [
        "wrong",
        "near",
    ]


NUMBERS = st.decimals(-(10**12), 10**12, places=2)
FRAMES = ["{}", "**{}**", r"$\boxed{{{}}}$", "The answer is {}.", "It comes to {} in all.", "x = 7 + 1 = {}"]


@given(NUMBERS, st.sampled_from(["f", ",f", ".20e"]), st.sampled_from(FRAMES))
def test_a_number_matches_itself_and_not_its_neighbour(number, style, frame):
    answer = frame.format(format(number, style))
    assert verdict(f"{number:f}", answer) == "right"
    assert verdict(f"{number + Decimal('0.01'):f}", answer) != "right"


@given(
    st.dates(datetime.date(1900, 1, 1), datetime.date(2099, 1, 1)),
    st.sampled_from(["%B %d, %Y", "%d %b %Y", "%m/%d/%Y", "%d.%m.%Y", "It was on %A, %d %B %Y."]),
)
def test_a_date_matches_itself_and_not_the_next_day(day, style):
    assert verdict(str(day), day.strftime(style)) == "right"
    assert verdict(str(day + datetime.timedelta(1)), day.strftime(style)) == "wrong"


PARTS = [
    *"0159.,-/:()[]{}$%^*e \n",
    "May ",
    "or ",
    r"\boxed{",
    r"\frac",
    "answer is ",
    "million",
    "½",
    "٣",
    "B",
]
TEXTS = st.lists(st.sampled_from(PARTS), min_size=1, max_size=12).map("".join).filter(str.strip)


@given(TEXTS, TEXTS)
def test_no_text_crashes_a_grader_and_every_key_matches_itself(key, answer):
    for grader in (NumericGrader(), TextGrader()):
        assert set(grader.score(key, answer, answer).values()) <= {0, 1}
        assert all(grader.score(key, key, "").values())
    ChoiceGrader().chosen(answer, key)
