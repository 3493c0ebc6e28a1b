"""The two graders for numbers: ours, and OfficeQA's."""

from functools import cached_property
from typing import Annotated

from pydantic import Field

from evaluators.scoring.answers import RuleGrader
from evaluators.scoring.officeqa_rules import score_answer

Tolerance = Annotated[float, Field(gt=0, lt=1)] | None


class _WithTolerances(RuleGrader):
    # A relative error that adds one more metric: 0.01 adds `within_1pct`. `null` adds none.
    tolerance: Tolerance = None

    @property
    def metrics(self) -> tuple[str, ...]:
        return tuple(self._tolerances)

    @cached_property
    def _tolerances(self) -> dict[str, float]:
        further = {f"within_{self.tolerance * 100:g}pct": self.tolerance} if self.tolerance else {}
        return {"exact_match": 0.0, "within_5pct": 0.05, **further}

    def _labelled(self, name: str) -> str:
        return name + (f", also within {self.tolerance * 100:g}%" if self.tolerance else "")


class NumericGrader(_WithTolerances):
    """Counts an answer as right if it has the key's value, however that value is written.

    A key may be a number, a range, a list, a date or a few words. This is the default for your own questions.
    """

    version = 5

    @property
    def label(self) -> str:
        return self._labelled("numeric match")

    def score(self, truth: str, answer: str, question: str) -> dict[str, float]:
        from evaluators.scoring.rules.numbers import answer_error
        from evaluators.scoring.rules.statement import stated_answer, without_markup

        if answer.strip() == truth.strip():
            return dict.fromkeys(self._tolerances, 1.0)
        error = answer_error(without_markup(truth) or truth, stated_answer(answer), question)
        return {name: float(error <= allowed) for name, allowed in self._tolerances.items()}


class OfficeQAGrader(_WithTolerances):
    """Applies OfficeQA's own rules, with their oddities, so that scores match published ones."""

    @property
    def name_in_ids(self) -> str:
        # Release 0.1.0 used this name, and the grades in its stores must stay valid.
        return "NumericGrader"

    @property
    def label(self) -> str:
        return self._labelled("OfficeQA rules")

    def score(self, truth: str, answer: str, question: str) -> dict[str, float]:
        return {name: score_answer(truth, answer, allowed) for name, allowed in self._tolerances.items()}
