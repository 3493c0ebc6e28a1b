"""How far two graders agree, or a grader and people, on the episodes that both have graded."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np

from evaluators.analysis.cells import StoredCell
from evaluators.analysis.corrections import PersonGrade, read_person_grades
from evaluators.analysis.joins import GRADE_REASON
from evaluators.analysis.results import Results, read_results
from evaluators.analysis.statistics import Kappa, kappa
from evaluators.store import Store
from harness_core.outcomes import Outcome

PEOPLE = "people"


@dataclass(frozen=True)
class GivenGrade:
    cell: StoredCell
    episode_id: str
    task_id: str
    repeat: int
    cluster: int
    score: float
    reason: str | None


@dataclass(frozen=True)
class Rater:
    """A grader, or the people who graded by hand."""

    label: str
    grader_id: str | None
    metric: str
    # By episode id.
    verdicts: dict[str, GivenGrade]


@dataclass(frozen=True)
class Agreement:
    a: Rater
    b: Rater
    # The two verdicts on each episode that both raters graded. There is at least one pair.
    pairs: list[tuple[GivenGrade, GivenGrade]]
    # The cells that they graded.
    results: Sequence[Results] = ()

    @property
    def cell(self) -> StoredCell:
        """One of the graded cells, for looking up the benchmark that they all share."""
        return self.pairs[0][0].cell

    @property
    def differing(self) -> list[tuple[GivenGrade, GivenGrade]]:
        return [(a, b) for a, b in self.pairs if abs(a.score - b.score) > 1e-9]

    def kappa(self) -> Kappa:
        first, second, clusters = np.array([(a.score, b.score, a.cluster) for a, b in self.pairs]).T
        return kappa(first, second, clusters)


def agreements(stores: Sequence[Store], results: Sequence[Results]) -> list[Agreement]:
    """For each benchmark, compares every pair of its graders, and each grader with people's grades."""
    by_dataset = defaultdict(list)
    for each in results:
        by_dataset[each.cell.dataset_id].append(each)
    person_grades, found = read_person_grades(stores), []
    for own in by_dataset.values():
        raters = _raters(stores, own, person_grades)
        pairs = [*combinations((grader for grader, _ in raters), 2), *raters]
        for a, b in pairs:
            if shared := [(each, b.verdicts[key]) for key, each in a.verdicts.items() if key in b.verdicts]:
                found.append(Agreement(a, b, shared, own))
    return found


def _raters(
    stores: Sequence[Store], results: Sequence[Results], person_grades: Mapping[str, list[PersonGrade]]
) -> list[tuple[Rater, Rater]]:
    """Returns each grader of one data set, paired with people's grades in that grader's metric."""
    used = {
        row["grader_id"]: row
        for store in stores
        for row in store.table("graders").sort_by([("label", "ascending")]).to_pylist()
        if row["dataset_id"] == results[0].cell.dataset_id
    }
    if len(used) < 2 and not person_grades:
        return []
    labels, raters = Counter(row["label"] for row in used.values()), []
    episodes = {each.cell.cell_id: each.column("episode_id").tolist() for each in results}
    for grader_id, row in used.items():
        metric = next((name for name in results[0].only if name in row["metrics"]), row["metrics"][0])
        label = row["label"] + f" {grader_id[:8]}" * (labels[row["label"]] > 1)
        grader, people = Rater(label, grader_id, metric, {}), Rater(PEOPLE, None, metric, {})
        for each in read_results(
            stores,
            [each.cell for each in results],
            grader=grader_id,
            episodes=episodes,
            columns=[GRADE_REASON, "collected"],
            with_person_grades=False,
        ):
            _add_verdicts(each, grader, people, person_grades)
        raters.append((grader, people))
    return raters


def _add_verdicts(
    results: Results, grader: Rater, people: Rater, person_grades: Mapping[str, list[PersonGrade]]
) -> None:
    place, score = ["episode_id", "task_id", "repeat", "cluster"], f"metric:{grader.metric}"
    columns = [*place, score, GRADE_REASON, "outcome", "collected", "result_id"]
    for row in results.rows.select(columns).to_pylist():
        episode_id = row["episode_id"]
        verdict = partial(GivenGrade, cell=results.cell, **{name: row[name] for name in place})
        given = [
            each
            for each in person_grades.get(episode_id, ())
            if each.metric in (None, grader.metric) and each.result_id == row["result_id"]
        ]
        if given:
            people.verdicts[episode_id] = verdict(score=given[-1].score, reason=given[-1].reason)
        # All graders fail an episode that left nothing to grade, which would inflate their agreement.
        left_nothing = row["outcome"] != Outcome.ANSWERED and row["collected"] == "{}"
        if row[score] is not None and (given or not left_nothing):
            grader.verdicts[episode_id] = verdict(score=row[score], reason=row[GRADE_REASON])
