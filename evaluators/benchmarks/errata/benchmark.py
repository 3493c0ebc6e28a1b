"""`errata`: its settings, and the drawing of questions that no shortcut answers."""

import random
from functools import partial
from typing import Annotated, Self

from pydantic import Field, model_validator

from evaluators.benchmarks.benchmark import FIGURES_GET_REVISED, Dataset, Item
from evaluators.benchmarks.errata.bulletin import Bulletin, Publication, Share
from evaluators.benchmarks.errata.chains import Chain, wording
from evaluators.benchmarks.errata.drawing import ChainDrawer
from evaluators.benchmarks.errata.printing import GUIDE, TEXT_VERSION, write_bulletin
from evaluators.benchmarks.errata.solution import Solution
from evaluators.benchmarks.generated import (
    CALCULATIONS,
    GeneratedBenchmark,
    Operation,
    numbered_task,
)
from harness_core.cache import cached
from harness_core.corpus.source import CorpusSource
from harness_core.digests import digest
from harness_core.errors import BadInput

_CORPUS_NOTE = f"{FIGURES_GET_REVISED} {GUIDE} says how."
_TRIES_PER_QUESTION = 500
# After this many tries, a question goes without a late find: its months may have few misdated notices.
_TRIES_WITH_LATE_FIND = 50
# Beyond its inputs, a question needs this many months for its other steps and for figures to settle.
_SPARE_MONTHS = 12
# A question about a date needs some later issues, so that ignoring the date gives another answer.
_ISSUES_AFTER_A_DATE = 4
# A question about a date is about the months before it, whose notices are still coming out.
_MONTHS_BEFORE_A_DATE = 60


class Errata(GeneratedBenchmark, Publication):
    default_budget: str = "errata"
    # How many questions to generate. Asking for more keeps the earlier ones.
    questions: int = Field(90, ge=1, le=10_000)
    # How many figures go into the final calculation. The questions go through every pair with `depth`.
    inputs: tuple[Annotated[int, Field(ge=3, le=80)], ...] = Field((3, 6, 12, 24, 48, 80), min_length=1)
    # How many steps come before the final calculation.
    depth: tuple[Annotated[int, Field(ge=0, le=12)], ...] = Field((6, 8, 10), min_length=1)
    # The calculations that a question may end with.
    operations: tuple[Operation, ...] = Field(("sum", "mean", "geometric_mean"), min_length=1)
    # The share of questions that ask what was known on a date.
    as_of: Share = 0.25
    # The share of questions in which a later step leads to a notice that overturns an earlier step.
    # Fewer get one where misdated notices are scarce, as in a small bulletin or a question about a date.
    late_finds: Share = 0.8

    @model_validator(mode="after")
    def _check_length(self) -> Self:
        least = max(self.inputs) + _SPARE_MONTHS + (_ISSUES_AFTER_A_DATE if self.as_of else 0)
        if self.documents < least:
            raise ValueError(f"{max(self.inputs)} inputs need at least {least} documents")
        return self

    def load(self) -> Dataset:
        publication = Publication(**{name: getattr(self, name) for name in Publication.model_fields})
        bulletin, name = Bulletin(publication), digest([TEXT_VERSION, publication.record()])
        corpus = CorpusSource.of_folder(cached(f"errata/{name}", partial(write_bulletin, bulletin)))
        items = []
        for index in range(self.questions):
            chain, solution = self._draw_chain(bulletin, index)
            task = numbered_task(index + 1, wording(chain, bulletin), _CORPUS_NOTE)
            items.append(Item(task, solution.key(), corpus, categories=solution.categories()))
        return Dataset(items, {"generator": name})

    def _draw_chain(self, bulletin: Bulletin, index: int) -> tuple[Chain, Solution]:
        chance = random.Random(f"errata/{self.seed}/{index}")
        rounds, place = divmod(index, len(self.inputs))
        inputs, depth = self.inputs[place], self.depth[(rounds + place) % len(self.depth)]
        calculation = CALCULATIONS[chance.choice(self.operations)]
        is_dated = chance.random() < self.as_of
        wants_late_find = chance.random() < self.late_finds and depth > 0 and bool(bulletin.misdated)
        # An early date would leave so few notices that a reader could simply read them all.
        earliest = max(inputs + _SPARE_MONTHS - 1, self.documents // 2)
        dates = [issue for issue in bulletin.issues if issue >= earliest]
        for tried in range(_TRIES_PER_QUESTION):
            has_late_find = wants_late_find and tried < _TRIES_WITH_LATE_FIND
            as_of = chance.choice(dates)
            last_issue = as_of if is_dated else bulletin.last_issue
            # Three months back, a figure is settled even if an issue is missing.
            period = range(last_issue - 2)
            if is_dated:
                period = period[-(inputs + _MONTHS_BEFORE_A_DATE) :]
            steps = ChainDrawer(bulletin, chance, period, last_issue).draw(depth, inputs, has_late_find)
            if not steps:
                continue
            chain = Chain(steps, calculation, as_of if is_dated else None)
            solution = Solution(bulletin, chain)
            if not solution.is_telling() or solution.late_finds is None:
                continue
            if solution.late_finds or not has_late_find:
                return chain, solution
        raise BadInput(
            f"This bulletin holds no fair question with {inputs} inputs whose answer needs a notice. Raise "
            "benchmark.corrections or benchmark.documents, or lower benchmark.as_of or benchmark.misdated."
        )
