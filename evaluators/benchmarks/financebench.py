"""FinanceBench's open sample, by Patronus AI: analysts' questions on company filings in PDF."""

import http.client
import urllib.request
from pathlib import Path
from typing import Literal

from tqdm import tqdm

from evaluators.benchmarks.benchmark import Benchmark, Dataset, Item
from evaluators.benchmarks.custom.columns import Columns
from evaluators.benchmarks.custom.question_files import read_rows
from evaluators.benchmarks.custom.question_rows import categories, with_ids
from evaluators.scoring.grader import Grader, Key
from evaluators.scoring.judge import JudgeGrader, JudgePrompts
from harness_core.cache import cached
from harness_core.corpus.source import CorpusSource
from harness_core.digests import digest, file_checksum
from harness_core.errors import BadInput
from harness_core.settings import UserPath
from harness_core.task import Task, World

_REPOSITORY = "https://github.com/patronus-ai/financebench"
_FILES = "https://raw.githubusercontent.com/patronus-ai/financebench/cc39aeb4afdf33909ee1412188bf89035950c2eb"
_QUESTIONS = "data/financebench_open_source.jsonl"
_PUBLISHED_CHECKSUM = "a5a2aa673e573e55675fc3c0f9aa38c1cf59d2abc91edb077534f71f10a71877"
_ANSWER_FORMAT = "Answer in a sentence or two, in the unit and rounding that the question asks for."
# FinanceBench's answers are rounded figures and whole explanations. Without this rubric, the judge would
# compare them too strictly.
_RUBRIC = (
    "The candidate must reach the official answer's conclusion, and contradict none of its key figures. "
    "Differences of rounding or of unit are allowed, and supporting detail may be left out. "
    "Declining to answer is INCORRECT."
)


class FinanceBench(Benchmark):
    incidental = Benchmark.incidental | {"data_dir", "judge_prompts"}

    # Which filings a question gets: all 84 that any question is about (`all_documents`), its own
    # (`one_document`) or none (`closed_book`).
    mode: Literal["all_documents", "one_document", "closed_book"] = "all_documents"
    # A clone of `patronus-ai/financebench`. `null` downloads the files from GitHub, once.
    data_dir: UserPath | None = None
    # The prompts that the judge gets.
    judge_prompts: JudgePrompts = JudgePrompts()

    @property
    def world(self) -> World:  # type: ignore[override]
        return "closed_book" if self.mode == "closed_book" else "corpus"

    def make_grader(self) -> Grader:
        return JudgeGrader(prompts=self.judge_prompts)

    def load(self) -> Dataset:
        if not (questions := self._file(_QUESTIONS)).is_file():
            raise BadInput(
                f"{self.data_dir} has no {_QUESTIONS}. benchmark.data_dir must be a clone of {_REPOSITORY}."
            )
        rows = read_rows(questions, Columns(id="financebench_id"))
        names = (
            [] if self.mode == "closed_book" else sorted({f"{row.required('doc_name')}.pdf" for row in rows})
        )
        progress = tqdm(
            names, "Downloading FinanceBench", unit=" filings", delay=1, leave=False, disable=None
        )
        files = {name: path for name in progress if (path := self._file(f"pdfs/{name}")).is_file()}
        own = {name: CorpusSource.of_files({name: path}) for name, path in files.items()}
        shared = CorpusSource.of_files(files) if self.mode == "all_documents" else None
        items = []
        for task_id, row in with_ids(rows):
            name = f"{row.required('doc_name')}.pdf"
            key = Key(row.required("answer"), sources=(name,), rubric=_RUBRIC)
            item = Item(
                Task(task_id, row.required("question"), _ANSWER_FORMAT),
                self.judge_prompts.with_columns(key, row.texts()),
                shared or own.get(name),
                categories=categories(row, ["question_type"]),
                cluster=row.required("company"),
                problem=f"benchmark.data_dir lacks pdfs/{name}" if names and name not in files else None,
            )
            items.append(item)
        checksum = file_checksum(questions)
        is_published = checksum == _PUBLISHED_CHECKSUM and len(files) == len(names)
        notes = ["FinanceBench's published scores were graded by people, so they compare only roughly."]
        if not is_published:
            notes.append("This is not all of FinanceBench's open sample as it was published.")
        return Dataset(items, {_QUESTIONS: checksum}, tuple(notes))

    def _file(self, name: str) -> Path:
        return self.data_dir / name if self.data_dir else _downloaded(f"{_FILES}/{name}")


def _downloaded(url: str) -> Path:
    def fill(folder: Path) -> None:
        try:
            with urllib.request.urlopen(url, timeout=60) as reply:
                # Only reading the whole reply at once raises an error if the download was cut short.
                (folder / Path(url).name).write_bytes(reply.read())
        except (OSError, http.client.HTTPException) as error:
            raise BadInput(
                f"{url} could not be downloaded: {error}. Try again, or clone {_REPOSITORY} and set "
                "benchmark.data_dir to the clone."
            ) from error

    return cached(f"financebench/{digest(url)}", fill) / Path(url).name
