"""The user's own benchmark: a file of questions and, unless they are closed-book, a folder of documents."""

import dataclasses
import unicodedata
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from evaluators.benchmarks.benchmark import Benchmark, Dataset, Item
from evaluators.benchmarks.custom import answer_keys
from evaluators.benchmarks.custom.cells import QuestionRow, as_text
from evaluators.benchmarks.custom.columns import Columns
from evaluators.benchmarks.custom.hub_questions import HUB_PREFIX, QuestionFiles, fetch_questions
from evaluators.benchmarks.custom.own_documents import OwnDocuments, named_documents, refuse_lost_documents
from evaluators.benchmarks.custom.question_files import read_rows
from evaluators.benchmarks.custom.question_rows import KeyReader, further_categories, optional, with_ids
from evaluators.scoring.choice import CHOICE_FORMAT, ChoiceGrader, with_options
from evaluators.scoring.final_answer import SHORT_ANSWER_FORMAT, TAGGED_REPLY
from evaluators.scoring.grader import Grader, Key
from evaluators.scoring.judge import JudgeGrader, JudgePrompts
from evaluators.scoring.numeric import NumericGrader, OfficeQAGrader, Tolerance
from evaluators.scoring.text import TextGrader
from harness_core.corpus.source import CorpusSource
from harness_core.digests import file_checksum
from harness_core.errors import BadInput
from harness_core.settings import UserPath
from harness_core.task import Task, World

HubAddress = Annotated[str, StringConstraints(pattern=f"^{HUB_PREFIX}")]


class Custom(Benchmark):
    incidental = Benchmark.incidental | {
        *("questions", "corpus", "closed_book", "columns", "first_option", "revision"),
        *("tolerance", "judge_prompts"),
    }

    # The questions file (CSV, TSV, xlsx, JSON Lines, JSON or Parquet), or a data set on the Hugging Face Hub
    # as `hf://datasets/OWNER/NAME[@REVISION][/PATH]`. Required.
    questions: Annotated[HubAddress | UserPath | None, Field(union_mode="left_to_right")] = None
    # The subset of a data set on the Hub. `null` takes its only subset, or else the one named `default`.
    subset: str | None = None
    # The split of a data set on the Hub. `null` takes its only split, or else `test`.
    split: str | None = None
    # The commit, branch or tag of a data set on the Hub; `null` means `main`. A branch is looked up once, and
    # later runs stay with that commit.
    revision: str | None = None
    # What your file calls each column, as in `benchmark.columns.question=problem`. A name with a dot, such as
    # `answers.text`, means the field `text` inside the column `answers`.
    columns: Columns = Columns()
    # The folder of documents, at any depth. With `null`, the questions are closed-book.
    corpus: UserPath | None = None
    # `true` asks the questions without the `documents`, `context` or `passage` that their rows have.
    # Otherwise such rows are refused when there is no corpus.
    closed_book: bool = False
    # How answers are graded: `numeric`, `officeqa`, `text`, `choice`, `judge`, or your own `MODULE.CLASS`.
    # Changing it runs no episode again, except to or from `choice`, which asks for another answer format.
    grader: Literal["numeric", "officeqa", "text", "choice", "judge"] | Grader = "numeric"
    # For answers that give an option's number, the number of the first option: 0 (as in MMLU) or 1. With
    # `null`, an answer is an option's letter or text.
    first_option: Annotated[int, Field(ge=0, le=1)] | None = None
    # The instruction on the answer's format that every harness gets. `null` uses the grader's usual one.
    answer_format: str | None = None
    # A sentence about the documents that every harness passes on to the model, such as a warning that figures
    # get revised.
    corpus_note: str = ""
    # A relative error that adds one more metric under the `numeric` and `officeqa` graders: 0.01 adds
    # `within_1pct`. `null` adds none.
    tolerance: Tolerance = None
    # The prompts that the judge gets under `benchmark.grader=judge`.
    judge_prompts: JudgePrompts = JudgePrompts()

    @model_validator(mode="after")
    def _check_settings(self) -> Self:
        if self.tolerance and self.grader not in ("numeric", "officeqa"):
            raise ValueError(
                f"benchmark.tolerance is for the graders numeric and officeqa, not {self.grader}"
            )
        if self.closed_book and self.corpus:
            raise ValueError("set benchmark.closed_book or benchmark.corpus, not both")
        if isinstance(self.questions, Path) and (self.subset or self.split or self.revision):
            raise ValueError("benchmark.subset, .split and .revision are for questions at hf://datasets/...")
        return self

    @property
    def world(self) -> World:  # type: ignore[override]
        return "corpus" if self.corpus else "closed_book"

    @property
    def keys_file(self) -> Path | None:
        return self.questions if isinstance(self.questions, Path) else None

    @property
    def _grader_name(self) -> str:
        return self.grader if isinstance(self.grader, str) else "own"

    def make_grader(self) -> Grader:
        if self.grader in ("numeric", "officeqa"):
            return (NumericGrader if self.grader == "numeric" else OfficeQAGrader)(tolerance=self.tolerance)
        if self.grader == "judge":
            return JudgeGrader(prompts=self.judge_prompts)
        return TextGrader() if self.grader == "text" else ChoiceGrader()

    def load(self) -> Dataset:
        self.check_paths()
        files, checksums, gated = self._question_files()
        rows = [row for file in files for row in read_rows(file, self.columns)]
        if not (self.corpus or self.closed_book):
            refuse_lost_documents(rows)
        corpus = CorpusSource.of_folder(self.corpus, exclude=files) if self.corpus else None
        keys = KeyReader(corpus.names if corpus else ())
        own_documents = OwnDocuments(corpus, keys)
        labels = further_categories(rows, {"choices", "options", *answer_keys.option_columns(rows[0])})
        items = [
            Item(
                self._task(task_id, row),
                self._key(row, keys),
                own_documents.of(row),
                categories=categories,
                cluster=optional(row, "cluster") or None,
            )
            for (task_id, row), categories in zip(with_ids(rows, _asked), labels, strict=True)
        ]
        answer_keys.check_decimal_marks(rows, self._grader_name)
        return Dataset(items, checksums, tuple(answer_keys.key_notes(rows, self._grader_name)), gated)

    def check_paths(self) -> None:
        problems = []
        if self.questions is None:
            problems.append(
                "benchmark=custom needs benchmark.questions=FILE and, unless the questions are closed-book, "
                "benchmark.corpus=FOLDER."
            )
        if self.keys_file and not self.keys_file.exists():
            problems.append(f"benchmark.questions: there is no file {self.keys_file}.")
        if self.corpus and not self.corpus.is_dir():
            problems.append(f"benchmark.corpus: there is no folder {self.corpus}.")
        if problems:
            raise BadInput("\n".join(problems))

    def _question_files(self) -> QuestionFiles:
        assert self.questions is not None, "check_paths refuses that"
        if isinstance(self.questions, str):
            return fetch_questions(self.questions, self.revision, self.subset, self.split)
        try:
            return QuestionFiles([self.questions], {self.questions.name: file_checksum(self.questions)})
        except OSError as error:
            raise BadInput(f"{self.questions} cannot be read: {error.strerror}.") from None

    def _task(self, task_id: str, row: QuestionRow) -> Task:
        # All graders but `choice` ask for the same format, so changing between them runs no episode again.
        usual_format = CHOICE_FORMAT if self.grader == "choice" else SHORT_ANSWER_FORMAT
        answer_format = usual_format if self.answer_format is None else self.answer_format
        return Task(
            task_id,
            _question(row),
            answer_format,
            corpus_note=self.corpus_note if self.corpus else "",
            reply_format=TAGGED_REPLY if answer_format == SHORT_ANSWER_FORMAT else "",
        )

    def _key(self, row: QuestionRow, keys: KeyReader) -> Key:
        def checked(answer: str) -> str:
            return answer_keys.checked_answer(row, answer, self._grader_name, self.first_option)

        answers, rubric = list(map(checked, answer_keys.accepted_answers(row))), _rubric(row)
        if not answers and not (rubric and self._grader_name in ("judge", "own")):
            advice = " A rubric alone needs benchmark.grader=judge." * bool(rubric)
            raise row.error(f"'answer' is empty.{advice}")
        superseded = optional(row, "superseded_answer") and checked(
            answer_keys.answer_text(row, "superseded_answer")
        )
        key = keys.read(row, answers[0] if answers else "", superseded)
        key = dataclasses.replace(key, other_answers=tuple(answers[1:]), rubric=rubric)
        return self.judge_prompts.with_columns(key, row.texts())


def _question(row: QuestionRow) -> str:
    return with_options(row.required("question"), answer_keys.options_of(row))


def _asked(row: QuestionRow) -> object:
    return unicodedata.normalize("NFC", _question(row)), named_documents(row)


def _rubric(row: QuestionRow) -> str:
    """Returns the row's rubric. A list of criteria becomes one line for each."""
    if isinstance(criteria := row.cells.get("rubric"), list):
        return "\n".join(f"- {as_text(criterion)}" for criterion in criteria)
    return optional(row, "rubric")
