"""Grades stored episodes: finds those that lack a grade, and applies a grader's rules to them."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import orjson

from evaluators.benchmarks.benchmark import Benchmark
from evaluators.scoring.grader import Grade, Grader, Key, Submission, Ungraded, decode_key
from evaluators.store import Store, missing_tasks
from harness_core.backbones.backbone import Backbone
from harness_core.digests import digest
from harness_core.file_watch import Reader
from harness_core.outcomes import FINAL_OUTCOMES, Outcome
from harness_core.settings import Settings
from harness_core.source_code import describe_crash, is_ours

_SUBMISSION_COLUMNS = ["episode_id", "outcome", "answer", "collected", "artifacts", "ended_at", "result_id"]


@dataclass(frozen=True, eq=False)
class Grading:
    """One grader, with its judge, on one data set."""

    dataset_id: str
    benchmark: Benchmark
    judge: Backbone | None

    @cached_property
    def grader(self) -> Grader:
        return self.benchmark.chosen_grader()

    @cached_property
    def grader_id(self) -> str:
        judge = self.judge and self.judge.identity()
        return digest([self.grader.name_in_ids, self.grader.version, self.grader.identity(), judge])[:12]

    @cached_property
    def reader(self) -> Reader:
        return Reader.of(self.grader)

    @property
    def label(self) -> str:
        return f"{self.grader.label} ({self.judge.name})" if self.judge else self.grader.label

    def record(self) -> dict[str, Any]:
        return {
            "benchmark": self.benchmark.record(),
            "grader": Settings.record(self.grader),
            "judge": self.judge and self.judge.record(),
        }


@dataclass(frozen=True)
class Due:
    """A grade that the store lacks."""

    grading: Grading
    question: str
    key: Key
    labels: dict[str, Any]

    def of_result(self, result_id: str | None) -> "Due":
        """Ties the grade to one result, so that it cannot attach to another run of the same episode."""
        grade_id = _grade_id(self.labels["grade_id"], result_id)
        return replace(self, labels=self.labels | {"grade_id": grade_id, "result_id": result_id})


@dataclass
class Graded:
    rows: list[dict[str, Any]] = field(default_factory=list)
    for_the_judge: list[tuple[Due, Submission]] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


class Gradebook:
    """Tracks the grades that planned episodes still need, whether or not they have run yet."""

    def __init__(
        self, store: Store, gradings: Iterable[Grading], judged: Collection[str] | None = None
    ) -> None:
        """`judged` limits a judge's paid grading to these episodes. Rule graders cover the whole data set."""
        self._store = store
        self.due: dict[str, list[Due]] = {}
        grades = store.table("grades", ["grade_id", "metrics"])
        known = set(grades["grade_id"].filter(grades["metrics"].is_valid()).to_pylist())
        self._failed_before = set(grades["grade_id"].filter(grades["metrics"].is_null()).to_pylist())
        result_ids = {
            episode_id: result_id
            for episode_id, outcome, result_id in _rows(
                store, "episodes", "episode_id", "outcome", "result_id"
            )
            if outcome in FINAL_OUTCOMES
        }
        listed: set[str] = set()
        dataset_of = dict(_rows(store, "cells", "cell_id", "dataset_id"))
        planned = _rows(store, "planned", "cell_id", "episode_id", "task_id")
        tasks = {
            (dataset_id, task_id): (question, decode_key(key), key_id)
            for dataset_id, task_id, question, key, key_id in _rows(
                store, "tasks", "dataset_id", "task_id", "question", "key", "key_id"
            )
        }
        for grading in gradings:
            listed_before = len(listed)
            for cell_id, episode_id, task_id in planned:
                if dataset_of.get(cell_id) != grading.dataset_id:
                    continue
                if (grading.dataset_id, task_id) not in tasks:
                    raise missing_tasks(store)
                question, key, key_id = tasks[grading.dataset_id, task_id]
                grade_id = f"{episode_id}-{grading.grader_id}-{key_id}"
                is_graded = episode_id in result_ids and _grade_id(grade_id, result_ids[episode_id]) in known
                is_left_out = grading.judge and judged is not None and episode_id not in judged
                if is_graded or is_left_out or grade_id in listed:
                    continue
                listed.add(grade_id)
                labels = {
                    "grade_id": grade_id,
                    "episode_id": episode_id,
                    "grader_id": grading.grader_id,
                    "key_id": key_id,
                }
                self.due.setdefault(episode_id, []).append(Due(grading, question, key, labels))
            if len(listed) > listed_before:
                grading.grader.check_keys(
                    [task[1] for ids, task in tasks.items() if ids[0] == grading.dataset_id]
                )

    def judges_of(self, episode_id: str) -> list[Backbone]:
        return [due.grading.judge for due in self.due.get(episode_id, ()) if due.grading.judge]

    def grade_stored(self) -> Graded:
        if not self.due:
            return Graded()
        return self.grade(self._store.table("episodes", _SUBMISSION_COLUMNS).to_pylist())

    def grade(self, episodes: Iterable[dict[str, Any]]) -> Graded:
        graded = Graded()
        for row in episodes:
            outcome = Outcome(row["outcome"])
            for due in self.due.pop(row["episode_id"], []) if outcome.is_final else []:
                due = due.of_result(row["result_id"])
                collected = orjson.loads(row["collected"])
                submission = Submission(
                    row["episode_id"],
                    due.question,
                    due.key,
                    outcome,
                    row["answer"],
                    collected,
                    self._store.artifacts(row),
                )
                try:
                    with due.grading.reader.watching(self._store.folder):
                        grade = _checked(due.grading.grader, due.grading.grader.grade(submission))
                except Exception as error:  # A user's grader can raise anything.
                    reason = str(error) if isinstance(error, Ungraded) else describe_crash(error)
                    graded.failures.append(reason)
                    if due.labels["grade_id"] not in self._failed_before:
                        graded.rows.append(_free_grade_row(due, None, reason))
                    continue
                if grade is None:
                    graded.for_the_judge.append((due, submission))
                else:
                    graded.rows.append(_free_grade_row(due, grade.metrics, grade.reason))
        return graded


def _grade_id(stem: str, result_id: str | None) -> str:
    return f"{stem}-{result_id}" if result_id else stem


def _checked(grader: Grader, grade: object) -> Grade | None:
    if grade is None and grader.needs_judge:
        return None
    if not isinstance(grade, Grade):
        raise Ungraded(f"{grader.label}'s grade() must return a Grade, not {type(grade).__name__}")
    metrics = {name: float(score) for name, score in grade.metrics.items()}
    if not is_ours(type(grader)):
        if metrics.keys().isdisjoint(grader.metrics):
            raise Ungraded(
                f"{grader.label} gave {list(metrics)}, but its `metrics` are {list(grader.metrics)}"
            )
        if not all(0 <= score <= 1 for score in metrics.values()):
            raise Ungraded(f"{grader.label} gave {metrics}, but each metric must be between 0 and 1")
    return Grade(metrics, str(grade.reason))


def _free_grade_row(due: Due, metrics: dict[str, float] | None, reason: str) -> dict[str, Any]:
    spend = {"input_tokens": 0, "cached_tokens": 0, "output_tokens": 0, "cost_usd": 0.0}
    return {
        **due.labels,
        "metrics": None if metrics is None else list(metrics.items()),
        "reason": reason,
        **spend,
    }


def _rows(store: Store, name: str, *columns: str) -> list[tuple[Any, ...]]:
    return list(
        zip(*(column.to_pylist() for column in store.table(name, list(columns)).columns), strict=True)
    )
