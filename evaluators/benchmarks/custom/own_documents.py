"""Resolves the column `documents`, which limits a question to a part of the corpus."""

import dataclasses
import unicodedata
from collections.abc import Sequence
from fnmatch import fnmatchcase

from evaluators.benchmarks.custom.cells import QuestionRow
from evaluators.benchmarks.custom.question_rows import KeyReader, entries, optional
from harness_core.corpus.source import CorpusSource
from harness_core.errors import nearest

# The columns in which question sets commonly keep the text that a question is about.
_PASSAGE_COLUMNS = ("document", "context", "contexts", "passage", "passages", "paragraph", "article")


def refuse_lost_documents(rows: Sequence[QuestionRow]) -> None:
    """Refuses rows that come with documents when there is no corpus, since the model would never see them."""
    for row in rows:
        used = {path[0] for path in row.header.sources.values()} if row.header else set()
        for column in ("documents", *(name for name in _PASSAGE_COLUMNS if name not in used)):
            if optional(row, column):
                remedy = (
                    "Set benchmark.corpus to the folder that holds them"
                    if column == "documents"
                    else "Put that text in the question, or in files that the column 'documents' names"
                )
                raise row.error(
                    f"the question would be asked without its '{column}'. {remedy}. "
                    "To leave it out on purpose, set benchmark.closed_book=true."
                )


def named_documents(row: QuestionRow) -> tuple[str, ...]:
    return tuple(entries(row, "documents")) if optional(row, "documents") else ()


class OwnDocuments:
    """Builds each question's part of the corpus. Questions with the same documents share one object."""

    def __init__(self, whole: CorpusSource | None, keys: KeyReader) -> None:
        self._whole, self._keys = whole, keys
        self._paths = dict(whole.files) if whole else {}
        self._made: dict[tuple[str, ...], CorpusSource] = {}

    def of(self, row: QuestionRow) -> CorpusSource | None:
        if not self._whole or not (given := named_documents(row)):
            return self._whole
        if given not in self._made:
            names = [name for each in given for name in self._named(each, row)]
            own = CorpusSource.of_files({name: self._paths[name] for name in names})
            self._made[given] = dataclasses.replace(own, left_out=self._whole.left_out)
        return self._made[given]

    def _named(self, given: str, row: QuestionRow) -> list[str]:
        """Resolves a document's name, a folder, a glob, or several of these separated by commas."""
        # macOS may store a file name's accents as separate characters, so both Unicode forms are tried.
        for name in (given, unicodedata.normalize("NFC", given), unicodedata.normalize("NFD", given)):
            pattern = name.replace("\\", "/").removeprefix("./").rstrip("/")
            if pattern in self._paths:
                return [pattern]
            if (document := self._keys.document(name)) in self._paths and "/" not in pattern:
                return [document]
            patterns = pattern, f"{pattern}.*", f"{pattern}/*"
            if inside := [each for each in self._paths if any(fnmatchcase(each, one) for one in patterns)]:
                return inside
        if "," in given:
            return [
                name for part in given.split(",") if part.strip() for name in self._named(part.strip(), row)
            ]
        raise row.error(
            f"'documents' names '{given}', which is not in benchmark.corpus. {nearest(given, self._paths)}"
        )
