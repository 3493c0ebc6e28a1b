"""The user's own benchmark: a file of questions and a folder of documents."""

import re
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Literal, Self

from pydantic import model_validator

from evaluators.benchmarks.benchmark import Benchmark, Dataset, Item
from evaluators.benchmarks.custom.question_files import QuestionRow, as_text, read_rows
from evaluators.benchmarks.custom.question_rows import (
    KeyReader,
    further_categories,
    json_list,
    optional,
    with_ids,
)
from evaluators.scoring.choice import CHOICE_FORMAT, LETTERS, ChoiceGrader, letter_alone, with_options
from evaluators.scoring.final_answer import SHORT_ANSWER_FORMAT, TAGGED_REPLY
from evaluators.scoring.grader import Grader
from evaluators.scoring.judge import JudgeGrader, JudgePrompts
from evaluators.scoring.numeric import NumericGrader, Tolerance
from evaluators.scoring.officeqa_rules import has_number, score_answer
from evaluators.scoring.text import TextGrader
from harness_core.corpus.source import CorpusSource
from harness_core.digests import file_checksum
from harness_core.errors import BadInput
from harness_core.settings import UserPath
from harness_core.task import Task

_OPTION_COLUMNS = [
    [f"{prefix}{letter.lower()}" for letter in LETTERS] for prefix in ("choice_", "option_", "")
]
_MISSING_VALUE = re.compile(r"#(N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!|#{2,})|NaN|nan|NULL")
_EITHER_MARK = re.compile(r"\D*[1-9]\d{0,2}[.,]\d{3}\D*")
_DECIMAL_COMMA = re.compile(r"\W*(?:[\d.]*\d,(?:\d{1,2}|\d{4,})|0,\d+)\W*")
_DECIMAL_POINT = re.compile(r"\D*(?:[\d,]*\d\.(?:\d{1,2}|\d{4,})|0\.\d+|\d+(?:,\d{3}){2,})\D*")
_WITH_EXPONENT = re.compile(r"-?\d+(\.\d+)?[eE][+-]?\d{1,2}")
# Ways to write one number that OfficeQA's rules would read as another, or as two.
_MISREAD_NUMBERS = {
    "has a decimal comma or unusual digit groups": re.compile(
        r"^[^\d\[]*(?:[\d.]*\d,(?:\d{1,2}|\d{4,})|0,\d+|\d{4,},\d+|\d+\.\d{3},\d+|\d+(?:,\d\d)+,\d{3}[\d.]*)\D*$"
    ),
    "groups its digits without commas": re.compile(
        r"^[^\d\[]*\d{1,3}(?:(?:[\s'\u2019_]\d{3})+(?:[.,]\d+)?|(?:\.\d{3}){2,}(?:,\d+)?)\D*$"
    ),
    "has an exponent, as a spreadsheet writes when it drops digits": re.compile(
        r"\d[eE][+-]\d|^-?[\d.]+[eE]\d+$"
    ),
    "is a list whose commas may also group digits": re.compile(r"^\[(?=\S*\d,\d{3}(?!\d))\S*\]$"),
    "has no zero before its point": re.compile(r"(?<![\w.])\.\d"),
    "has a minus that is a dash or stands apart": re.compile(r"^\W*[\u2010-\u2015]\W*\d|^- +\d|^[\d,.]+-$"),
}


class Custom(Benchmark):
    incidental = Benchmark.incidental | {"questions", "corpus", "grader", "tolerance", "judge_prompts"}

    questions: UserPath | None = None
    corpus: UserPath | None = None
    grader: Literal["numeric", "text", "choice", "judge"] = "numeric"
    # Replaces the instruction on the answer's format that every harness gets.
    answer_format: str | None = None
    # What every harness is told about the documents, after their number, names and dates.
    corpus_note: str = ""
    tolerance: Tolerance = None
    judge_prompts: JudgePrompts = JudgePrompts()

    @model_validator(mode="after")
    def _check_grading(self) -> Self:
        if self.tolerance and self.grader != "numeric":
            raise ValueError(f"benchmark.tolerance is for benchmark.grader=numeric, not {self.grader}")
        return self

    @property
    def keys_file(self) -> Path | None:
        return self.questions

    def make_grader(self) -> Grader:
        if self.grader == "numeric":
            return NumericGrader(tolerance=self.tolerance)
        if self.grader == "judge":
            return JudgeGrader(prompts=self.judge_prompts)
        return TextGrader() if self.grader == "text" else ChoiceGrader()

    def load(self) -> Dataset:
        if not (self.questions and self.corpus):
            raise BadInput("benchmark=custom needs benchmark.questions=FILE and benchmark.corpus=FOLDER.")
        rows = read_rows(self.questions)
        if not self.corpus.is_dir():
            raise BadInput(f"benchmark.corpus: there is no folder {self.corpus}.")
        corpus = CorpusSource.of_folder(self.corpus, exclude=[self.questions])
        keys = KeyReader(corpus.names)
        labels = further_categories(rows, {"choices", "options", *_option_columns(rows[0])})
        # The other three graders share a format, so changing between them runs nothing again.
        usual_format = CHOICE_FORMAT if self.grader == "choice" else SHORT_ANSWER_FORMAT
        answer_format = usual_format if self.answer_format is None else self.answer_format
        reply_format = TAGGED_REPLY if answer_format == SHORT_ANSWER_FORMAT else ""
        items = []
        for (task_id, row), categories in zip(with_ids(rows), labels, strict=True):
            task = Task(
                task_id,
                with_options(row.required("question"), _options(row)),
                answer_format,
                corpus_note=self.corpus_note,
                reply_format=reply_format,
            )
            superseded = optional(row, "superseded_answer") and self._answer(row, "superseded_answer")
            key = keys.read(row, self._answer(row, "answer"), superseded)
            cluster = optional(row, "cluster") or None
            items.append(Item(task, key, corpus, categories=categories, cluster=cluster))
        notes = tuple(_numeric_notes(rows)) if self.grader == "numeric" else ()
        return Dataset(items, {self.questions.name: file_checksum(self.questions)}, notes)

    def _answer(self, row: QuestionRow, column: str) -> str:
        """Refuses a key that the grader would read as something else, or that no answer could match."""
        answer = _answer_text(row, column)
        if _MISSING_VALUE.fullmatch(answer):
            raise row.error(f"'{column}' is {answer}, which marks a cell whose value is missing.")
        if self.grader == "choice":
            return _letter(row, answer)
        if self.grader == "numeric":
            if letter_alone(answer) and _options(row):
                raise row.error(f"the answer {answer!r} is an option's letter. Set benchmark.grader=choice.")
            # Trailing zeros that were never written stand for digits that a spreadsheet dropped.
            if _WITH_EXPONENT.fullmatch(answer) and int(Decimal(answer).as_tuple().exponent) <= 0:
                answer = as_text(Decimal(answer))
            _check_numeric(row, answer)
        return answer


def _numeric_notes(rows: list[QuestionRow]) -> Iterator[str]:
    if in_words := sum(not has_number(row.text("answer")) for row in rows):
        yield (
            f"{in_words} of {len(rows)} answers hold no number. OfficeQA's rules compare those with their "
            "punctuation, so 'Yes.' fails for 'Yes'; benchmark.grader=text allows it."
        )
    yield from _decimal_mark_notes(rows)


def _decimal_mark_notes(rows: list[QuestionRow]) -> Iterator[str]:
    """Spreadsheets save with semicolons where the comma is the decimal mark, so 1,200 may be 1.2."""
    doubtful = (row for row in rows if row.separator == ";" and _EITHER_MARK.fullmatch(row.text("answer")))
    if not (row := next(doubtful, None)):
        return
    if any(_DECIMAL_POINT.fullmatch(other.text("answer")) for other in rows):
        return
    for other in rows:
        for column in other.cells.keys() - {"id"}:
            if _DECIMAL_COMMA.fullmatch(cell := other.text(column)):
                raise row.error(
                    f"the answer {row.text('answer')!r} can be read in two ways, since {other.place} has "
                    f"{cell!r} with a decimal comma. Write answers as 1200 or 1.2, with no digit groups."
                )
    yield (
        f"{row.path.name} has semicolons between its cells. In answers, as in {row.place}, a comma is "
        "still read as a thousands mark and a point as the decimal mark."
    )


def _answer_text(row: QuestionRow, column: str) -> str:
    """A list of several texts may be alternatives or the parts of one answer, so it is refused."""
    value = row.cells[column]
    if isinstance(value, list) and len(value) == 1 and not isinstance(value[0], list | dict):
        return QuestionRow(row.path, row.place, {column: value[0]}).required(column)
    if isinstance(value, dict) or (
        isinstance(value, list) and not any(isinstance(part, int | float | Decimal) for part in value)
    ):
        raise row.error(f"'{column}' must be one answer, not a list or an object. Write it as one text.")
    return row.required(column)


def _check_numeric(row: QuestionRow, answer: str) -> None:
    if not score_answer(answer, " ".join(answer.split())):
        raise row.error(
            f"no reply can match the answer {answer[:60]!r} under benchmark.grader=numeric, which is for "
            "short answers. Shorten it, or set benchmark.grader to text or judge."
        )
    for problem, pattern in _MISREAD_NUMBERS.items():
        if pattern.search(answer):
            raise row.error(
                f"the answer {answer!r} {problem}, which benchmark.grader=numeric would misread. Write "
                "numbers as -1234.5 or -1,234.5 and lists as [1, 2], or set benchmark.grader=text."
            )


def _letter(row: QuestionRow, answer: str) -> str:
    """The key names an option by its letter or by its text."""
    options = dict(zip(LETTERS, _options(row), strict=False))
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
        valid = f"one of {', '.join(options or LETTERS)}"
        raise row.error(f"the answer {answer[:60]!r} must be {valid}, or the text of exactly one option.")
    return matching[0]


def _option_columns(row: QuestionRow) -> list[str]:
    return next((names for names in _OPTION_COLUMNS if names[0] in row.cells and names[1] in row.cells), [])


def _options(row: QuestionRow) -> list[str]:
    if column := next((name for name in ("choices", "options") if optional(row, name)), None):
        listed = json_list(row, column)
        if listed is None or any(isinstance(option, list | dict) for option in listed):
            raise row.error(f'\'{column}\' must be a JSON list such as ["first", "second"].')
        options = [as_text(option) for option in listed]
    else:
        options = [row.text(name) for name in _option_columns(row)]
    while options and not options[-1]:
        options.pop()
    if "" in options or len(options) > len(LETTERS):
        raise row.error(f"a question takes up to {len(LETTERS)} options, with no empty one among them.")
    return options
