"""The interface of graders. A grader works from what was stored, and needs no harness and no data set."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import orjson
from pydantic.alias_generators import to_snake

from harness_core.digests import digest
from harness_core.outcomes import Outcome
from harness_core.settings import Pluggable

if TYPE_CHECKING:
    from harness_core.episode import Episode


@dataclass(frozen=True)
class Key:
    """The answer key of one task. No harness sees it."""

    # The right answer.
    answer: str = ""
    # The answer that follows from figures that were later revised.
    superseded_answer: str | None = None
    # The names of the documents that hold the answer, if known. They are used to classify failures.
    sources: tuple[str, ...] = ()
    # The passages that the answer needs, as (document, quote), if known. They are used to classify failures.
    evidence: tuple[tuple[str, str], ...] = ()
    # Anything else that the benchmark's grader needs, as JSON data.
    extra: dict[str, Any] = field(default_factory=dict)
    # Further answers that are just as right as `answer`.
    other_answers: tuple[str, ...] = ()
    # What a judge should count as right.
    rubric: str = ""
    # The question's cells by column name, for a judge's prompt. They do not enter the key's id.
    columns: dict[str, str] = field(default_factory=dict)

    @property
    def accepted(self) -> tuple[str, ...]:
        """All right answers: `answer`, then `other_answers`."""
        return (self.answer, *self.other_answers)


def encode_key(key: Key) -> tuple[bytes, str]:
    """Returns the key as JSON, and its id."""
    encoded = orjson.dumps(key, option=orjson.OPT_SORT_KEYS)
    # These fields enter the id only when they are set, so that the keys of older stores keep their ids.
    added = [key.other_answers, key.rubric] if key.other_answers or key.rubric else []
    return encoded, digest([key.answer, key.superseded_answer, key.extra, *added])[:12]


def decode_key(text: str) -> Key:
    fields = orjson.loads(text)
    tuples = {name: tuple(fields.get(name, ())) for name in ("sources", "other_answers")}
    return Key(**fields | tuples | {"evidence": tuple(map(tuple, fields["evidence"]))})


@dataclass(frozen=True)
class Submission:
    """What a grader gets: a finished episode as it was stored, with its question and key."""

    # The episode's id in the store.
    episode_id: str
    # The task's question, as the harness got it.
    question: str
    # The task's answer key.
    key: Key
    # How the episode ended, such as `answered` or `budget_exhausted`.
    outcome: Outcome
    # The harness's final answer, or `None` if it gave none.
    answer: str | None
    # What the benchmark's `collect` returned.
    collected: dict[str, Any]
    # The folder of the files that `collect` saved. It exists only if there were any.
    artifacts: Path

    @property
    def store_folder(self) -> Path:
        """The store that holds the episode."""
        return self.artifacts.parents[1]


@dataclass(frozen=True)
class Grade:
    """A verdict on one episode."""

    # Scores from 0 to 1, by metric. They may include `superseded` as well as the grader's own metrics.
    metrics: dict[str, float]
    # An explanation, which is stored and shown with the episode.
    reason: str = ""


class Ungraded(Exception):
    """Raised when a grader cannot reach a verdict. The episode counts as missing until it is graded again."""


class Grader(Pluggable):
    """Decides whether stored answers are right. Editing your grader's code regrades everything."""

    # Increase this whenever the behaviour changes, so that stored episodes are graded again.
    version: ClassVar[int] = 1

    @property
    def label(self) -> str:
        """The grader's name in tables. A judge's name is appended to it."""
        return to_snake(type(self).__name__)

    @property
    def metrics(self) -> tuple[str, ...]:
        """The metrics that every grade has, the main one first. By default there is only `accuracy`."""
        return ("accuracy",)

    @property
    def name_in_ids(self) -> str:
        """The name that enters grade ids. After renaming a class, return its old name to keep its grades."""
        return type(self).__name__

    @property
    def needs_judge(self) -> bool:
        return False

    def check_keys(self, keys: Sequence[Key]) -> None:
        """Raises `BadInput` if it cannot grade with these keys. It is called before anything is spent."""

    @abstractmethod
    def grade(self, submission: Submission) -> Grade | None:
        """Returns the grade, or `None` if the judge must decide. May raise `Ungraded`."""

    async def judge(self, submission: Submission, episode: Episode) -> Grade:
        """Asks the judge (the backbone of `episode`) for a grade. May raise `Ungraded` or `Ended`."""
        raise NotImplementedError
