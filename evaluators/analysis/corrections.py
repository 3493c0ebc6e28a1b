"""Applies what people changed after a run: episodes that they withdrew, and grades that they gave.

Decisions are appended as rows, and an episode's last row counts. A withdrawn episode stays in the store. The
next run does its task again under a new id, which is derived from the old one.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from evaluators.analysis.joins import with_columns
from evaluators.store import Store
from harness_core.digests import digest

WITHDRAWN = "withdrawn"
# The state of a second try after the withdrawn episode that it replaced has been restored.
SET_ASIDE = "set aside"


@dataclass(frozen=True)
class PersonGrade:
    score: float
    # The metric that the grade is for, or None if it is for all of the grader's metrics.
    metric: str | None
    reason: str
    # The result that the person saw. The grade does not apply to any other run of the episode.
    result_id: str | None


@dataclass(frozen=True)
class Withdrawals:
    # For each episode that was ever withdrawn: the reason, or None if it has been restored.
    reasons: Mapping[str, str | None]

    def __contains__(self, episode_id: str) -> bool:
        return self.reasons.get(episode_id) is not None

    def to_run(self, episode_id: str) -> str:
        """Returns the id under which to run this episode: its own, or a new one if it was withdrawn."""
        while episode_id in self:
            episode_id = _redo_id(episode_id)
        return episode_id

    def with_relatives(self, episode_ids: Collection[str]) -> Collection[str]:
        """These episodes, those that they replace and those that replace them."""
        if not self.reasons:
            return episode_ids
        return {relative for each in episode_ids for relative in self._tries_of.get(each, [each])}

    def apply(self, rows: pa.Table) -> pa.Table:
        """Removes the scores of withdrawn episodes, and adds the columns `withdrawal` and `counts`.

        Among the tries at one task and repeat, the first that is not withdrawn counts. So restoring an
        episode never lets a user pick the better of two results.
        """
        places = pc.index_in(rows["episode_id"], pa.array(list(self.reasons), pa.string()))
        reasons = pa.array(list(self.reasons.values()), pa.string()).take(places)
        counts = pa.repeat(True, len(rows))
        if self.reasons:
            counts = pa.array(self._counts(rows), pa.bool_())
            changes = {name: None for name in rows.column_names if name.startswith("metric:")}
            for name, value in (changes | {"scored": False, "missing": WITHDRAWN}).items():
                rows = with_columns(rows, {name: pc.if_else(reasons.is_valid(), value, rows[name])})
        return with_columns(rows, {"withdrawal": reasons, "counts": counts})

    def _counts(self, rows: pa.Table) -> Iterator[bool]:
        planned = list(zip(rows["cell_id"].to_pylist(), rows["episode_id"].to_pylist(), strict=True))
        known = set(planned)
        for cell_id, episode_id in planned:
            tries = [
                each for each in self._tries_of.get(episode_id, [episode_id]) if (cell_id, each) in known
            ]
            yield episode_id == next((each for each in tries if each not in self), tries[-1])

    @cached_property
    def _tries_of(self) -> dict[str, list[str]]:
        """For each episode that is or replaces a withdrawn one, all the tries at its task, in order."""
        redos = {episode_id: _redo_id(episode_id) for episode_id in self.reasons}
        found: dict[str, list[str]] = {}
        for first in redos.keys() - redos.values():
            tries = [first]
            while tries[-1] in redos:
                tries.append(redos[tries[-1]])
            found |= dict.fromkeys(tries, tries)
        return found


def _redo_id(episode_id: str) -> str:
    return digest([episode_id, "again"])


def read_withdrawals(stores: Sequence[Store]) -> Withdrawals:
    rows = _in_order(stores, "withdrawals")
    return Withdrawals({row["episode_id"]: None if row["undone"] else row["reason"] for row in rows})


def read_person_grades(stores: Sequence[Store]) -> dict[str, list[PersonGrade]]:
    """Returns the grades in force, by episode id. In each list, later grades override earlier ones."""
    grades: dict[str, list[PersonGrade]] = {}
    for row in _in_order(stores, "person_grades"):
        if row["undone"] or row["metric"] is None:
            # Another store may hold another result of the episode, with a grade of its own.
            earlier = grades.pop(row["episode_id"], [])
            if others := [each for each in earlier if each.result_id != row["result_id"]]:
                grades[row["episode_id"]] = others
        if not row["undone"]:
            grade = PersonGrade(row["score"], row["metric"], row["reason"], row["result_id"])
            grades.setdefault(row["episode_id"], []).append(grade)
    return grades


def _in_order(stores: Sequence[Store], name: str) -> list[dict[str, Any]]:
    table = pa.concat_tables(store.table(name) for store in stores)
    order = [("number", "ascending"), ("decision_id", "ascending")]
    rows: list[dict[str, Any]] = table.drop_columns("decided_at").sort_by(order).to_pylist()
    return rows


def apply_person_grades(
    rows: pa.Table, grades: Mapping[str, list[PersonGrade]], metrics: Mapping[str, Sequence[str]]
) -> pa.Table:
    """Replaces the grader's scores with people's. `metrics` holds the grader's metrics, by cell id.

    Adds the columns `person_reason` and `grader_scores`, which holds the replaced scores as text.
    """
    reasons = replaced = pa.nulls(len(rows), pa.string())
    is_graded = pc.is_in(rows["episode_id"], pa.array(list(grades), pa.string())).combine_chunks()
    if is_graded.true_count:
        graded = rows.filter(is_graded).to_pylist()
        for row in graded:
            _overrule(row, grades[row["episode_id"]], metrics[row["cell_id"]])

        def merged(name: str, column: pa.Array) -> pa.Array:
            return pc.replace_with_mask(
                column, is_graded, pa.array([row[name] for row in graded], column.type)
            )

        names = ["scored", "missing", *(name for name in rows.column_names if name.startswith("metric:"))]
        rows = with_columns(rows, {name: merged(name, rows[name].combine_chunks()) for name in names})
        reasons, replaced = merged("person_reason", reasons), merged("grader_scores", replaced)
    return with_columns(rows, {"person_reason": reasons, "grader_scores": replaced})


def _overrule(row: dict[str, Any], grades: Sequence[PersonGrade], metrics: Sequence[str]) -> None:
    grades = [grade for grade in grades if grade.result_id == row["result_id"]]
    before = {name: score for name in metrics if (score := row[f"metric:{name}"]) is not None}
    given = {name: grade.score for grade in grades for name in metrics if grade.metric in (None, name)}
    # If the grader gave no grade at all, a person's scores count only if they cover every metric.
    holds = bool(given) and (row["scored"] or len(given) == len(metrics))
    row["person_reason"] = grades[-1].reason if holds else None
    row["grader_scores"] = ", ".join(f"{name} {score:g}" for name, score in before.items()) if holds else None
    if holds:
        row.update({f"metric:{name}": score for name, score in given.items()}, scored=True, missing=None)


def states(rows: pa.Table, otherwise: pa.ChunkedArray) -> pa.ChunkedArray:
    """Returns `SET_ASIDE` for each second try that no longer counts, and `otherwise` for all other rows."""
    return pc.if_else(pc.or_(rows["counts"], rows["withdrawal"].is_valid()), otherwise, SET_ASIDE)
