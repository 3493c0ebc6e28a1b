"""What the generated benchmarks share: invented towns and goods, monthly issues, and their metrics."""

import math
import statistics
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from pydantic import Field

from evaluators.benchmarks.benchmark import FIGURES_GET_REVISED, Benchmark
from evaluators.scoring.final_answer import SHORT_ANSWER_FORMAT, TAGGED_REPLY
from evaluators.scoring.grader import Grader
from evaluators.scoring.numeric import OfficeQAGrader, Tolerance
from harness_core.task import Task

FIRST_YEAR = 1950
GOODS = (
    *("grain", "timber", "coal", "wool", "salt", "copper"),
    *("sugar", "cotton", "cement", "paper", "glass", "rubber"),
)
_TOWN_STARTS = (
    "Alder Bram Cald Dun Elm Fenn Garr Hollin Ivel Kess Lang Marl Nor Orm Pell Quen Rush Selk Thorn Ull"
)
_TOWN_ENDS = "wick ford haven mouth bury dale field gate holm minster port stead ton worth bridge"
TOWNS = [start + end for end in _TOWN_ENDS.split() for start in _TOWN_STARTS.split()]
# `calendar.month_name` would change with the locale.
_MONTHS = "January February March April May June July August September October November December"
_MONTH_NAMES = _MONTHS.split()

Operation = Literal["sum", "mean", "geometric_mean"]


class Formula(NamedTuple):
    name: str
    compute: Callable[[Sequence[int]], float]
    decimals: int = 0

    def answer(self, figures: Sequence[int]) -> str | None:
        """Returns the rounded result, or `None` for a rounding tie, which people break in different ways."""
        value = self.compute(figures)
        if math.isclose(value * 10**self.decimals % 1, 0.5, abs_tol=1e-3):
            return None
        return f"{value:.{self.decimals}f}"


CALCULATIONS: dict[Operation, Formula] = {
    "sum": Formula("sum", sum),
    "mean": Formula("arithmetic mean", statistics.fmean, 2),
    "geometric_mean": Formula("geometric mean", statistics.geometric_mean, 2),
}


class GeneratedBenchmark(Benchmark):
    incidental = Benchmark.incidental | {"tolerance"}

    # The random seed that decides all figures and questions.
    seed: int = 0
    # How many questions to generate, up to 100,000. Asking for more keeps the earlier ones.
    questions: int = Field(4, ge=1, le=100_000)
    # A relative error that adds one more metric: 0.01 adds `within_1pct`. `null` adds none.
    tolerance: Tolerance = None

    def make_grader(self) -> Grader:
        return OfficeQAGrader(tolerance=self.tolerance)


def numbered_task(number: int, question: str, corpus_note: str = FIGURES_GET_REVISED) -> Task:
    return Task(
        f"q{number}", question, SHORT_ANSWER_FORMAT, corpus_note=corpus_note, reply_format=TAGGED_REPLY
    )


def month_name(month: int) -> str:
    """Names a month, counted from 0 for January of `FIRST_YEAR`."""
    return f"{_MONTH_NAMES[month % 12]} {FIRST_YEAR + month // 12}"


def document_name(issue: int) -> str:
    """Issue n is the first to print month n, and comes out in the month after it."""
    return f"report_{FIRST_YEAR + (issue + 1) // 12}_{(issue + 1) % 12 + 1:02}.md"
