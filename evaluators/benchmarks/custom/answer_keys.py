"""Reads a question's answers and options, and refuses a key that its grader would misread."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal

from evaluators.benchmarks.custom.cells import QuestionRow, as_text
from evaluators.benchmarks.custom.question_rows import entries, json_list, optional
from evaluators.scoring.choice import LETTERS, letter_alone
from evaluators.scoring.officeqa_rules import LONGEST_ANSWER, has_number, score_answer
from evaluators.scoring.rules.dates import DAY_OR_MONTH_FIRST

_OPTION_COLUMNS = [
    [f"{prefix}{letter.lower()}" for letter in LETTERS] for prefix in ("choice_", "option_", "")
]
_MISSING_VALUE = re.compile(r"#(N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!|#{2,})|NaN|nan|NULL")
_EITHER_MARK = re.compile(r"\D*[1-9]\d{0,2}[.,]\d{3}\D*")
_DECIMAL_COMMA = re.compile(r"\W*(?:[\d.]*\d,(?:\d{1,2}|\d{4,})|0,\d+)\W*")
_DECIMAL_POINT = re.compile(r"\D*(?:[\d,]*\d\.(?:\d{1,2}|\d{4,})|0\.\d+|\d+(?:,\d{3}){2,})\D*")
# Spreadsheets store a date as the days since 1900, and show that number if the cell loses its format.
_DAY_COUNT = re.compile(r"[3-5]\d{4}")
_ASKS_FOR_A_DATE = re.compile(r"^when\b[^,]*$|\b(?:what|which) date\b", re.IGNORECASE)
_WITH_EXPONENT = re.compile(r"-?\d+(\.\d+)?[eE][+-]?\d{1,2}")
_AMBIGUOUS = {
    "has an exponent, as a spreadsheet writes when it drops digits": re.compile(r"\d\.\d{3,}E\+\d"),
    "is a list whose commas may also group digits": re.compile(r"^\[(?=\S*\d,\d{3}(?!\d))\S*\]$"),
}
# For each grader, the spellings of a key that it would read as another value.
_MISREAD_NUMBERS = {
    "numeric": {
        **_AMBIGUOUS,
        "may have its day or its month first": DAY_OR_MONTH_FIRST,
    },
    "officeqa": {
        **_AMBIGUOUS,
        "has a decimal comma or unusual digit groups": re.compile(
            r"^[^\d\[]*(?:[\d.]*\d,(?:\d{1,2}|\d{4,})|0,\d+|\d{4,},\d+|\d+\.\d{3},\d+|\d+(?:,\d\d)+,\d{3}[\d.]*)\D*$"
        ),
        "groups its digits without commas": re.compile(
            r"^[^\d\[]*\d{1,3}(?:(?:[\s'\u2019_]\d{3})+(?:[.,]\d+)?|(?:\.\d{3}){2,}(?:,\d+)?)\D*$"
        ),
        "has an exponent": re.compile(r"\d[eE][+-]\d|^-?[\d.]+[eE]\d+$"),
        "has no zero before its point": re.compile(r"(?<![\w.])\.\d"),
        "has a minus that is a dash or stands apart": re.compile(
            r"^\W*[\u2010-\u2015]\W*\d|^- +\d|^[\d,.]+-$"
        ),
    },
}


def accepted_answers(row: QuestionRow) -> list[str]:
    """Returns every right answer, from the columns `answer` and `answers`."""
    single = [answer_text(row, "answer")] if row.text("answer") else []
    return list(dict.fromkeys([*single, *entries(row, "answers")]))


def checked_answer(row: QuestionRow, answer: str, grader: str, first_option: int | None) -> str:
    if _MISSING_VALUE.fullmatch(answer):
        raise row.error(f"the answer is {answer}, which marks a missing value. Fill in the cell.")
    if grader == "choice":
        return _letter(row, answer, first_option)
    if grader in ("numeric", "officeqa"):
        # A model that is shown options replies with a letter, which no number or text would match.
        if options_of(row):
            raise row.error("the question has options. Set benchmark.grader=choice.")
        # Write 1.5e-3 out in full, but not 1.23E+11, whose last digits a spreadsheet may have dropped.
        if _WITH_EXPONENT.fullmatch(answer) and int(Decimal(answer).as_tuple().exponent) <= 0:
            answer = as_text(Decimal(answer))
        _check_numeric(row, answer, grader)
    return answer


def key_notes(rows: Sequence[QuestionRow], grader: str) -> Iterator[str]:
    if grader not in ("judge", "own") and any(optional(row, "rubric") for row in rows):
        yield "The column 'rubric' is not used. Only benchmark.grader=judge reads it."
    answers = [answer for row in rows for answer in accepted_answers(row)] if grader == "officeqa" else []
    if in_words := sum(not has_number(answer) for answer in answers):
        yield (
            f"{in_words} of {len(answers)} answers hold no number. OfficeQA's rules compare those with their "
            "punctuation, so 'Yes.' fails for 'Yes'; benchmark.grader=numeric allows it."
        )


def check_decimal_marks(rows: Sequence[QuestionRow], grader: str) -> None:
    """Refuses an answer such as 1,200 or 1.200 in a file that may use the comma as its decimal mark.

    Spreadsheets separate cells with semicolons in the countries that write decimal commas.
    """
    if grader not in ("numeric", "officeqa"):
        return
    answers = [(row, answer) for row in rows for answer in accepted_answers(row)]
    if not (doubtful := [(row, answer) for row, answer in answers if _EITHER_MARK.fullmatch(answer)]):
        return
    row, answer = doubtful[0]
    if commas := [(other, each) for other, each in answers if _DECIMAL_COMMA.fullmatch(each)]:
        cause = f"{commas[0][0].place} has {commas[0][1]!r} with a decimal comma"
    elif row.separator == ";" and not any(_DECIMAL_POINT.fullmatch(each) for _, each in answers):
        cause = "files with semicolons between their cells often use a decimal comma"
    else:
        return
    raise row.error(
        f"the answer {answer!r} can be read in two ways, since {cause}. Write answers with a decimal point "
        "and no thousands separator, and add a zero after three decimals: 1200 or 1.2340."
    )


def answer_text(row: QuestionRow, column: str) -> str:
    """Reads one answer. A list of texts is refused, since it may mean alternatives or parts of one answer."""
    value = row.cells[column]
    if isinstance(value, list) and len(value) == 1 and not isinstance(value[0], list | dict):
        return QuestionRow(row.path, row.place, {column: value[0]}).required(column)
    if isinstance(value, dict) or (
        isinstance(value, list) and not any(isinstance(part, int | float | Decimal) for part in value)
    ):
        raise row.error(
            f"'{column}' must be one answer, not a list or an object. Write it as one text, "
            "or put several that are each right in the column 'answers'."
        )
    return row.required(column)


def _check_numeric(row: QuestionRow, answer: str, grader: str) -> None:
    if len(answer) > LONGEST_ANSWER or (
        grader == "officeqa" and not score_answer(answer, " ".join(answer.split()))
    ):
        raise row.error(
            f"no reply can match the answer {answer[:60]!r} under benchmark.grader={grader}, which is for "
            "short answers. Shorten it, or set benchmark.grader to text or judge."
        )
    if _DAY_COUNT.fullmatch(answer) and _ASKS_FOR_A_DATE.search(row.text("question")):
        raise row.error(
            f"the answer {answer} looks like a spreadsheet's number for a date. Write a date as 2023-05-01, "
            f"or this number as {int(answer):,}."
        )
    for problem, pattern in _MISREAD_NUMBERS[grader].items():
        if pattern.search(answer):
            raise row.error(
                f"the answer {answer!r} {problem}, which benchmark.grader={grader} would misread. Write "
                "numbers as -1234.5 or -1,234.5, lists as [1, 2] and dates as 2023-05-01, or set "
                "benchmark.grader=text."
            )


def _letter(row: QuestionRow, answer: str, first_option: int | None) -> str:
    """Returns the right option's letter. A key may give its letter, its text or its number."""
    options = dict(zip(LETTERS, options_of(row), strict=False))
    if first_option is not None:
        by_number = {str(number): letter for number, letter in enumerate(options or LETTERS, first_option)}
        if answer not in by_number:
            raise row.error(f"the answer {answer[:60]!r} must be one of {', '.join(by_number)}.")
        return by_number[answer]
    letter = letter_alone(answer)
    matching = [letter for letter, option in options.items() if option.casefold() == answer.casefold()]
    if letter and (letter in options or not options):
        if matching and letter not in matching:
            raise row.error(
                f"the answer {answer!r} is both a letter and the text of option {matching[0]}. "
                f"Write 'Option {letter}' or 'Option {matching[0]}'."
            )
        return letter
    if len(matching) != 1:
        advice = " If answers number the options, set benchmark.first_option to 0 or 1." * answer.isdigit()
        valid = f"one of {', '.join(options or LETTERS)}"
        raise row.error(
            f"the answer {answer[:60]!r} must be {valid}, or the text of exactly one option.{advice}"
        )
    return matching[0]


def option_columns(row: QuestionRow) -> list[str]:
    return next((names for names in _OPTION_COLUMNS if names[0] in row.cells and names[1] in row.cells), [])


def options_of(row: QuestionRow) -> list[str]:
    if column := next((name for name in ("choices", "options") if optional(row, name)), None):
        listed = json_list(row, column)
        if listed is None or any(isinstance(option, list | dict) for option in listed):
            raise row.error(
                f'\'{column}\' must be a JSON list such as ["first", "second"]. '
                "For a field within it, set benchmark.columns.choices=COLUMN.FIELD"
            )
        options = [as_text(option) for option in listed]
    else:
        options = [row.text(name) for name in option_columns(row)]
    while options and not options[-1]:
        options.pop()
    if "" in options or len(options) > len(LETTERS):
        raise row.error(f"a question can have at most {len(LETTERS)} options, and none may be empty.")
    return options
