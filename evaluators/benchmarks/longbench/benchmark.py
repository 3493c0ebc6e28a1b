"""LongBench v2: multiple-choice questions, each on one long text."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import orjson
from tqdm import tqdm

from evaluators.benchmarks.benchmark import Dataset, Item
from evaluators.benchmarks.custom.cells import QuestionRow
from evaluators.benchmarks.custom.question_rows import categories, with_ids
from evaluators.benchmarks.hub import HubBenchmark, Snapshot
from evaluators.scoring.choice import CHOICE_FORMAT, ChoiceGrader, with_options
from evaluators.scoring.grader import Grader, Key
from harness_core.cache import cached
from harness_core.corpus.source import CorpusSource
from harness_core.digests import digest
from harness_core.errors import BadInput
from harness_core.prompts import Prompt
from harness_core.task import Task

_DATA = "data.json"
_PUBLISHED_CHECKSUM = "15d61c22d92c96900b3c4948b6aeea218d3214b676a65df48e7b8555604c7fe2"
_DOCUMENT = "context.txt"
_INDEX = "index.json"
_LETTERS = ("A", "B", "C", "D")
_CATEGORIES = ("domain", "sub_domain", "difficulty", "length")
_FIELDS = ("question", "answer", *(f"choice_{letter}" for letter in _LETTERS), *_CATEGORIES)
_DIRECT = Prompt(__file__, "direct.md")
_OTHER_FILE = "This is not LongBench v2's published file, so scores are not comparable with published ones."
# ijson rescans a string for each block that it spans, and contexts reach 16 MB, so blocks are large.
_BLOCK_BYTES = 1 << 24


class LongBenchV2(HubBenchmark):
    repository = "zai-org/LongBench-v2"

    revision: str = "2b48e494f2c7a2f0af81aae178e05c7e1dde0fe9"
    # Which questions to run, by the publisher's class of text length: `long`, `medium`, `short` or `all`.
    length: Literal["long", "medium", "short", "all"] = "long"

    def make_grader(self) -> Grader:
        return ChoiceGrader(first_statement_counts=True)

    def load(self) -> Dataset:
        snapshot = self.fetch(_DATA)
        data = snapshot.file(_DATA)
        # The file has 465 MB, so it is read again only when it has changed.
        status = data.stat()
        stamp = [str(data), status.st_size, status.st_mtime_ns, status.st_ctime_ns, self.length]
        folder = cached(f"longbench_v2/{digest(stamp)}", lambda draft: self._unpack(snapshot, draft))
        index = orjson.loads((folder / _INDEX).read_bytes())
        rows = [QuestionRow(data, place, cells) for place, cells in index["rows"]]
        if not rows:
            raise BadInput(f"{data} has no questions with benchmark.length={self.length}.")
        corpora = {
            context: CorpusSource.of_files({_DOCUMENT: folder / f"{context}.txt"})
            for context in {row.text("context") for row in rows}
        }
        items = [_item(task_id, row, corpora[row.text("context")]) for task_id, row in with_ids(rows)]
        checksums = index["checksums"]
        return Dataset(items, checksums, () if checksums[_DATA] == _PUBLISHED_CHECKSUM else (_OTHER_FILE,))

    def _unpack(self, snapshot: Snapshot, folder: Path) -> None:
        """Writes each distinct context to a file, and an index of rows that name theirs by its hash."""
        rows = []
        for row in _read_entries(snapshot.file(_DATA)):
            if self.length in ("all", row.required("length")):
                text = _context(row)
                context = digest(text)
                if not (file := folder / f"{context}.txt").exists():
                    file.write_bytes(text)
                cells = {name: row.text(name) for name in _FIELDS}
                rows.append((row.place, {**cells, "id": row.required("_id"), "context": context}))
        (folder / _INDEX).write_bytes(orjson.dumps({"rows": rows, "checksums": snapshot.checksums(_DATA)}))


def _read_entries(data: Path) -> Iterator[QuestionRow]:
    import ijson

    with data.open("rb") as file:
        entries: Iterator[Any] = ijson.items(file, "item", buf_size=_BLOCK_BYTES)
        try:
            progress = tqdm(entries, f"Reading {_DATA}", delay=2, leave=False, disable=None)
            for number, entry in enumerate(progress, 1):
                yield QuestionRow(data, f"entry {number}", entry if isinstance(entry, dict) else {})
        except (ijson.JSONError, UnicodeDecodeError) as error:
            cause = str(error).partition("\n")[0]
            raise BadInput(f"{data} is not valid JSON ({cause}). Download it again.") from None


def _context(row: QuestionRow) -> bytes:
    """Returns the context exactly as published. `QuestionRow.text` would strip and replace spaces."""
    if not (isinstance(text := row.cells.get("context"), str) and text.strip()):
        raise row.error("'context' is empty.")
    return text.encode()


def _item(task_id: str, row: QuestionRow, corpus: CorpusSource) -> Item:
    if (answer := row.text("answer")) not in _LETTERS:
        raise row.error(f"the answer must be one of {', '.join(_LETTERS)}.")
    question = with_options(row.required("question"), [row.text(f"choice_{letter}") for letter in _LETTERS])
    task = Task(task_id, question, CHOICE_FORMAT, direct_prompt=_DIRECT.source)
    return Item(
        task, Key(answer), corpus, categories=categories(row, _CATEGORIES), cluster=row.text("context")
    )
