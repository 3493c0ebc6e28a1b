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
    """What is right for one task. No harness sees it."""

    answer: str = ""
    # The result of using figures that were later revised.
    superseded_answer: str | None = None
    # The documents that hold what is needed, and the rows in them as (document, quote), where known.
    sources: tuple[str, ...] = ()
    evidence: tuple[tuple[str, str], ...] = ()
    # Anything else that the benchmark's grader needs, as JSON data.
    extra: dict[str, Any] = field(default_factory=dict)
    # Each of them is as right as `answer`.
    other_answers: tuple[str, ...] = ()
    # What a judge should count as right.
    rubric: str = ""
    # The question's cells by column name, for a judge's prompt. They are no part of the key's id.
    columns: dict[str, str] = field(default_factory=dict)

    @property
    def accepted(self) -> tuple[str, ...]:
        """`answer` and `other_answers`."""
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
    """An episode with a final outcome, as it was stored."""

    episode_id: str
    question: str
    key: Key
    outcome: Outcome
    answer: str | None
    # What the benchmark's `collect` returned.
    collected: dict[str, Any]
    # The store's folder. Files that `collect` saved are in `artifacts/<episode_id>`.
    store: Path


@dataclass(frozen=True)
class Grade:
    """A verdict on one episode."""

    # Each a share from 0 to 1. `superseded` may stand beside the grader's own metrics.
    metrics: dict[str, float]
    reason: str = ""


class Ungraded(Exception):
    """No verdict could be had. The episode is missing data until it is graded again."""


class Grader(Pluggable):
    """Decides whether stored answers are right. An edit to a user's grader makes its grades new."""

    # Raise it with any change in behaviour that the settings do not show.
    version: ClassVar[int] = 1

    @property
    def label(self) -> str:
        """How a table names it. A judge's model is added to this."""
        return to_snake(type(self).__name__)

    @property
    def metrics(self) -> tuple[str, ...]:
        """The names that each of its grades has, the headline metric first."""
        return ("accuracy",)

    @property
    def name_in_ids(self) -> str:
        """A class that is renamed keeps its grades by giving its old name here."""
        return type(self).__name__

    @property
    def needs_judge(self) -> bool:
        return False

    def check_keys(self, keys: Sequence[Key]) -> None:
        """Raises `BadInput`, before anything is spent, if it cannot grade by a data set's keys."""

    @abstractmethod
    def grade(self, submission: Submission) -> Grade | None:
        """The grade by rules alone, or `None` if it takes the judge. May raise `Ungraded`."""

    async def judge(self, submission: Submission, episode: Episode) -> Grade:
        """The grade from the judge, which is the backbone of `episode`. May raise `Ungraded` or `Ended`."""
        raise NotImplementedError
