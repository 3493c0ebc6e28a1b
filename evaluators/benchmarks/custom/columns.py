"""Finds which columns of a questions file hold the id, the question, the answer and so on."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from harness_core.errors import BadInput
from harness_core.settings import Settings

# Other common names for these columns. An alias is used only if no column has the standard name.
_ALIASES = {
    "id": ("uid", "qid", "question_id", "task_id"),
    "question": ("questions", "question_text", "query", "prompt", "input"),
    "answer": (
        *("target", "ground_truth", "expected", "expected_answer"),
        *("correct_answer", "gold_answer", "reference_answer"),
    ),
}
_NOT_IN_A_NAME = re.compile(r"[\W_]+")


def plain_name(heading: str) -> str:
    return _NOT_IN_A_NAME.sub("_", unicodedata.normalize("NFKC", heading).lower()).strip("_")


class Header(NamedTuple):
    # The file's column names, in lower case and with `_` between words.
    names: list[str]
    # For each standard column that has another name in the file: that name, then any nested field names.
    sources: dict[str, list[str]]

    def cells(self, values: Iterable[Any]) -> dict[str, Any]:
        """Returns a row's cells under both the file's column names and the standard ones."""
        own = {name: value for name, value in zip(self.names, values, strict=False) if name}
        return own | {column: _nested(own, path) for column, path in self.sources.items()}


class Columns(Settings):
    """The file's name for each column. `answers.text` is the field `text` within the column `answers`."""

    # The column of unique ids. `null` looks for `id`, `uid`, `qid`, `question_id` or `task_id`; without any,
    # an id is a hash of the question, its options and its documents.
    id: str | None = None
    # The column of questions. `null` looks for `question`, `questions`, `question_text`, `query`, `prompt` or
    # `input`.
    question: str | None = None
    # The column of right answers. `null` looks for `answer`, `target`, `ground_truth`, `expected`,
    # `expected_answer`, `correct_answer`, `gold_answer` or `reference_answer`.
    answer: str | None = None
    # The column that lists several answers, any of which is right. `null` looks for `answers`.
    answers: str | None = None
    # The column that tells the judge what to count as right. `null` looks for `rubric`.
    rubric: str | None = None
    # The column that lists the files, folders or globs of the corpus that a question gets. `null` looks for
    # `documents`.
    documents: str | None = None
    # The column with up to ten options as a JSON list. `null` looks for `choices`, `options`, or one column
    # for each option (`choice_A`, `option_A` or `A`).
    choices: str | None = None
    # The column with the answer that follows from figures that were later revised. `null` looks for
    # `superseded_answer`.
    superseded_answer: str | None = None
    # The column that lists the documents holding the answer, for the analysis of failures. `null` looks for
    # `source_files`.
    source_files: str | None = None
    # The column with the passages needed, as `[{"file": "...", "quote": "..."}]`. `null` looks for
    # `evidence`.
    evidence: str | None = None
    # The column with a label shared by questions that are not independent, which confidence intervals take
    # into account. `null` looks for `cluster`.
    cluster: str | None = None

    @cached_property
    def _given(self) -> dict[str, str]:
        return {column: name for column, name in self.record().items() if name}

    def has(self, column: str, names: Sequence[str]) -> bool:
        """Whether `names` include this column. A column `answers` or `rubric` can stand in for `answer`."""
        stand_ins = ("answers", "rubric") if column == "answer" else ()
        return any(self._candidates(each, names) for each in (column, *stand_ins))

    def header(self, headings: Iterable[str], where: str, *, is_whole: bool = True) -> Header:
        """Matches the headings to the standard columns.

        `is_whole` is false for a JSON record, which may lack a column that other records have.
        """
        names = [plain_name(heading) for heading in headings]
        if twice := [name for name, count in Counter(names).items() if name and count > 1]:
            raise BadInput(f"{where}: the column '{twice[0]}' occurs twice. Rename one of them.")
        if is_whole:
            self.check_given(names, where)
        sources = {}
        for column in dict.fromkeys([*self._given, *_ALIASES]):
            found = self._candidates(column, names)
            if len(found) > 1:
                raise BadInput(
                    f"{where}: '{found[0][0]}' or '{found[1][0]}' may be the {column}. "
                    f"Name one, as in benchmark.columns.{column}={found[0][0]}"
                )
            if found and found[0] != [column]:
                sources[column] = found[0]
            elif column in ("question", "answer") and not self.has(column, names):
                raise BadInput(
                    f"{where}: there is no column '{self._given.get(column, column)}'. {_found(names)} "
                    f"If one of them holds the {column}, set benchmark.columns.{column}=NAME."
                )
        # A column that the user mapped to another meaning, as in `columns.question=answer`, loses its own.
        for column in {path[0] for path in sources.values()} & type(self).model_fields.keys():
            sources.setdefault(column, [""])
        return Header(names, sources)

    def check_given(self, names: Collection[str], where: str) -> None:
        for column, name in self._given.items():
            if not self._candidates(column, names):
                raise BadInput(
                    f"{where}: there is no column '{name}', which benchmark.columns.{column} "
                    f"names. {_found(names)}"
                )

    def _candidates(self, column: str, names: Collection[str]) -> list[list[str]]:
        if given := self._given.get(column):
            first, *fields = given.split(".")
            paths = [[plain_name(given)], [plain_name(first), *fields]]
            return [path for path in paths if path[0] in names][:1]
        taken = {plain_name(name.partition(".")[0]) for name in self._given.values()}
        found = [name for name in (column, *_ALIASES.get(column, ())) if name in names and name not in taken]
        # The standard name wins over its aliases, and a column `answers` wins over the aliases of `answer`.
        if column in found or (column == "answer" and self._candidates("answers", names)):
            return [[column]] * (column in found)
        return [[name] for name in found]


def _found(names: Collection[str]) -> str:
    return f"Columns found: {', '.join(name[:30] for name in [*names][:20] if name) or 'none'}."


def _nested(value: Any, path: Sequence[str]) -> Any:
    for field in path:
        if isinstance(value, list):
            value = [_nested(entry, [field]) for entry in value]
        else:
            value = value.get(field) if isinstance(value, dict) else None
    return value
