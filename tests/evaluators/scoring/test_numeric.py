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


@pytest.mark.parametrize(
    ("question", "key", "right", "wrong"),
    [
        ("How many?", "5 apples", "5 red apples are left", "5 oranges"),
        ("How many?", "5 cats", "5 in all", "5 carrots"),
        ("How many?", "5", "There are 5.", "I can't determine this from the 5 documents."),
        ("How many?", "0", "None; all were sold.", "No idea"),
        ("How many?", "10", "10 ± 0.5", "10 or more"),
        ("How many?", "0.25", "1 in 4", "±0.25"),
        ("How many sites?", "12", "It had 240 patients at 12 sites.", "It had 12 patients at 240 sites."),
        ("How many?", "240 patients", "240 took part.", "240 doctors"),
        ("On which page?", "47", "It is on page 47.", "See table 47 on page 3."),
        ("How much?", "$500 monthly", "$500 a month", "$500 annually"),
        ("How much?", "5 mg twice daily", "5 mg twice a day", "5 mg once daily"),
        ("What was the margin?", "12%", "Despite a decline in sales the margin was 12%.", "It fell 12%."),
        ("How long?", "15 business days", "15 working days", "15 calendar days"),
        ("How long?", "90 minutes", "an hour and a half", "half an hour"),
        ("How many hours is it?", "5", "300 minutes", "5 minutes"),
        ("How much?", "$5 per hour", "$5/hr", "$5 per day"),
        ("How much?", "12 V", "12 volts", "12 A"),
        ("How much?", "300", "300 K", "300k"),
        ("How much?", "1200000", "1.2 M", "1.2 km"),
        ("How much?", "40%", "400‰", "40‰"),
        ("How much?", "10%-15%", "10 to 15%", "10%"),
        ("How did sales change?", "5% increase", "They rose 5%.", "a 5% decrease"),
        ("How did sales change?", "Decreased by 5%", "-5%", "up 5%"),
        ("How did sales change?", "5% decrease", "5% less", "+5%"),
        ("How did sales change?", "5% decrease", "They dipped 5%.", "They climbed 5%."),
        ("How did sales change?", "fell by 5%", "5% fewer", "positive 5%"),
        ("By how much did sales fall?", "5% decrease", "5%", "Increase: 5%"),
        ("How did sales change?", "5% decrease", "They fell by 5%.", "They did not fall by 5%."),
        ("What was net income?", "120", "Net income (loss): 120", "Net loss: 120"),
        ("What was net income?", "120", "120, a decrease of 5%", "120 (loss)"),
        ("What happened to sales?", "+5%", "5% more", "a 5% decrease"),
        ("How did sales change?", "-5%", "The decrease in sales was 5%.", "Up 5%, despite lower prices."),
        ("How did sales change?", "5%", "Growth fell to 5%.", "They fell 5%."),
        ("What was the decline in income?", "120", "It fell by 120.", "-120"),
        ("What was net income?", "120", "A profit of 120.", "A net loss of 120."),
        ("When?", "44 BC", "44 B.C.", "44 AD"),
        ("When?", "Q3 2021", "the third quarter of 2021", "2021 Q2"),
        ("When?", "2023", "In FY2023.", "FY2022"),
        ("Who?", "Jane Austen", "It was written by Jane Austen in 1815.", "It was not Jane Austen in 1815."),
        ("Which city?", "St. Louis", "Saint Louis, Missouri", "St. Louis, Boston, Chicago"),
    ],
)
def test_the_words_around_a_value_count(question, key, right, wrong):
    assert (verdict(key, right, question), verdict(key, wrong, question)) == ("right", "wrong")


@pytest.mark.parametrize(
    ("fall", "rise"),
    [
        ("-5%", "+5%"),
        ("minus 5%", "+ 5%"),
        ("↓5%", "↑5%"),
        ("5% ▼", "5% ▲"),
        ("5% (decrease)", "5% (an increase)"),
        ("5%, a decrease.", "5%, an increase."),
        ("Decrease: 5%", "Increase: 5%"),
        ("5% below last year's", "5% above last year's"),
        ("They contracted by 5%.", "They expanded by 5%."),
        ("A decrease in sales of 5%", "An increase in sales of 5%"),
        ("Profit fell from 2020 to 2021 by 5%.", "The loss grew from 2020 to 2021 by 5%."),
        ("Growth of -5%", "5%"),
    ],
)
def test_a_fall_and_a_rise_never_pass_for_each_other(fall, rise):
    def verdicts(*keys):
        return {tuple(verdict(key, each, "What was the change?") for each in (fall, rise)) for key in keys}

    assert verdicts("5% decrease", "down 5%", "-5%", "↓5%", "5% contraction") == {("right", "wrong")}
    assert verdicts("5% increase", "up 5%", "+5%", "↑5%", "5%") == {("wrong", "right")}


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
