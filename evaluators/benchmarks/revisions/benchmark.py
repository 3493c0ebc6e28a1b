"""A generated benchmark of stale evidence: the figure that is found first may have been revised."""

import random
from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

from pydantic import Field, model_validator

from evaluators.benchmarks.benchmark import Dataset, Item
from evaluators.benchmarks.generated import (
    CALCULATIONS,
    GOODS,
    Formula,
    GeneratedBenchmark,
    document_name,
    month_name,
    numbered_task,
)
from evaluators.benchmarks.revisions.reports import MOST_TABLES, TEXT_VERSION, Reports, town_and_flow
from evaluators.scoring.grader import Key
from harness_core.cache import cached
from harness_core.corpus.source import CorpusSource
from harness_core.digests import digest
from harness_core.errors import BadInput

Kind = Literal["lookup", "revised_lookup", "difference", "sum", "mean", "geometric_mean"]

_MOST_FIGURES = 200_000_000
_TRIES_PER_QUESTION = 2000


class _Form(NamedTuple):
    wording: str
    calculation: Formula


# Both kinds of lookup have the same wording, so that it does not reveal whether a figure was revised.
_LOOKUP = _Form(
    "What were the {series} in {first}, in tonnes? Use the latest published figure.", CALCULATIONS["sum"]
)
_LATEST = " Use the latest published figure for each month."
_SPAN = "monthly {series} from {first} to {last} inclusive, in tonnes"
_FORMS: dict[Kind, _Form] = {
    "lookup": _LOOKUP,
    "revised_lookup": _LOOKUP,
    "difference": _Form(
        "By how many tonnes did the {series} in {first} exceed those in {last}?" + _LATEST,
        Formula("difference", lambda values: values[0] - values[1]),
    ),
    "sum": _Form(f"What is the sum of the {_SPAN}?{_LATEST}", CALCULATIONS["sum"]),
    "mean": _Form(
        f"What is the arithmetic mean of the {_SPAN} to two decimals?{_LATEST}", CALCULATIONS["mean"]
    ),
    "geometric_mean": _Form(
        f"What is the geometric mean of the {_SPAN} to two decimals?{_LATEST}", CALCULATIONS["geometric_mean"]
    ),
}


class Revisions(GeneratedBenchmark):
    default_budget: str = "small"
    # The number of monthly issues, from 2 to 1,800. `documents` x `tables` x `columns` x `months` may not
    # exceed 200 million.
    documents: int = Field(12, ge=2, le=1800)
    # The number of tables in each issue, up to 1,200.
    tables: int = Field(1, ge=1, le=MOST_TABLES)
    # The number of series in each table, up to 12.
    columns: int = Field(1, ge=1, le=len(GOODS))
    # The number of rows in each table, from 2 to 60, and so for how many months a figure can still be
    # revised.
    months: int = Field(2, ge=2, le=60)
    # The kinds of question, taken in turn: `lookup`, `revised_lookup`, `difference`, `sum`, `mean` or
    # `geometric_mean`. All but `lookup` depend on a revised figure.
    kinds: tuple[Kind, ...] = Field(("lookup", "revised_lookup", "lookup", "difference"), min_length=1)

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if (figures := self.documents * self.tables * self.columns * self.months) > _MOST_FIGURES:
            raise ValueError(
                f"documents x tables x columns x months is {figures:,}; the limit is {_MOST_FIGURES:,}"
            )
        if self.documents <= self.months and any(_FORMS[kind] is not _LOOKUP for kind in self.kinds):
            raise ValueError("a calculation spans several issues, so documents must be more than months")
        return self

    def load(self) -> Dataset:
        reports = Reports(self.seed, self.documents, self.tables, self.columns, self.months)
        questions = self._draw_questions(reports)
        name = digest([TEXT_VERSION, *reports])
        corpus = CorpusSource.of_folder(cached(f"revisions/{name}", reports.write))
        items = [
            Item(
                numbered_task(number, question),
                key,
                corpus,
                categories={"kind": kind, "revised": "yes" if key.superseded_answer else "no"},
            )
            for number, (question, (kind, key)) in enumerate(questions.items(), 1)
        ]
        return Dataset(items, {"generator": name})

    def _draw_questions(self, reports: Reports) -> dict[str, tuple[Kind, Key]]:
        """Draws the questions in a fixed order, so that asking for more keeps the earlier ones."""
        chance = random.Random(f"questions/{self.seed}")
        questions: dict[str, tuple[Kind, Key]] = {}
        for number in range(self.questions):
            kind = self.kinds[number % len(self.kinds)]
            for _ in range(_TRIES_PER_QUESTION):
                if (drawn := _draw_question(kind, reports, chance)) and drawn[0] not in questions:
                    questions[drawn[0]] = kind, drawn[1]
                    break
            else:
                raise BadInput(
                    f"After {number} questions, the reports allow no further '{kind}' question. Lower "
                    "benchmark.questions, or raise benchmark.documents or benchmark.tables."
                )
        return questions


def _draw_question(kind: Kind, reports: Reports, chance: random.Random) -> tuple[str, Key] | None:
    """Returns a question and its key, or `None` if the drawn figures do not suit this kind of question."""
    form = _FORMS[kind]
    table, column = chance.randrange(reports.tables), chance.randrange(reports.columns)
    months = _draw_months(kind, reports, chance)
    histories = [reports.prints(table, month)[column] for month in months]
    answer = form.calculation.answer([history[-1].value for history in histories])
    stale = form.calculation.answer([history[0].value for history in histories])
    if answer is None or stale is None or float(answer) <= 0:
        return None
    if max(map(len, histories)) > 1 if kind == "lookup" else stale == answer:
        return None
    evidence = tuple(
        (document_name(history[-1].issue), reports.row(table, month, history[-1].issue))
        for month, history in zip(months, histories, strict=True)
    )
    town, flow = town_and_flow(table)
    series = f"{GOODS[column]} {flow} of {town}"
    question = form.wording.format(series=series, first=month_name(months[0]), last=month_name(months[-1]))
    sources = tuple(sorted({document for document, _ in evidence}))
    return question, Key(answer, None if kind == "lookup" else stale, sources, evidence)


def _draw_months(kind: Kind, reports: Reports, chance: random.Random) -> Sequence[int]:
    """Draws a question's months. A calculation spans more months than any one issue shows."""
    if _FORMS[kind] is _LOOKUP:
        return [chance.randrange(reports.documents)]
    length = chance.randint(reports.months + 1, min(reports.documents, 3 * reports.months))
    first = chance.randint(0, reports.documents - length)
    span = range(first, first + length)
    return chance.sample([span[0], span[-1]], 2) if kind == "difference" else span
