"""OfficeQA Pro, by Databricks: numerical questions over US Treasury publications."""

from typing import ClassVar

from evaluators.benchmarks.benchmark import FIGURES_GET_REVISED, Dataset, Item
from evaluators.benchmarks.custom.question_files import read_rows
from evaluators.benchmarks.custom.question_rows import KeyReader, categories, optional, with_ids
from evaluators.benchmarks.hub import HubBenchmark
from evaluators.scoring.final_answer import SHORT_ANSWER_FORMAT, TAGGED_REPLY
from evaluators.scoring.grader import Grader
from evaluators.scoring.numeric import OfficeQAGrader, Tolerance
from harness_core.corpus.source import CorpusSource
from harness_core.task import Task


class OfficeQA(HubBenchmark):
    incidental = HubBenchmark.incidental | {"tolerance"}
    gated = True
    questions_file: ClassVar[str]
    # A glob for the whole corpus. Indexing only the cited documents would make retrieval easier.
    documents: ClassVar[str]
    # The numbers of questions and of documents in the published set.
    published_size: ClassVar[tuple[int, int]]

    # A relative error that adds one more metric: 0.01 adds `within_1pct`. `null` adds none.
    tolerance: Tolerance = None

    def make_grader(self) -> Grader:
        return OfficeQAGrader(tolerance=self.tolerance)

    def load(self) -> Dataset:
        # The questions are fetched first, so that missing access is reported before the large download.
        rows = read_rows(self.fetch(self.questions_file).file(self.questions_file))
        snapshot = self.fetch(self.documents)
        corpus = CorpusSource.of_files({path.name: path for path in snapshot.files(self.documents)})
        keys = KeyReader(corpus.names)
        items = [
            Item(
                Task(
                    task_id,
                    row.required("question"),
                    SHORT_ANSWER_FORMAT,
                    corpus_note=FIGURES_GET_REVISED,
                    reply_format=TAGGED_REPLY,
                ),
                keys.read(row, row.required("answer"), optional(row, "superseded_answer")),
                corpus,
                categories=categories(row, ["difficulty"]),
            )
            for task_id, row in with_ids(rows)
        ]
        notes = self._notes(len(items), len(corpus.names))
        return Dataset(items, snapshot.checksums(self.questions_file), notes)

    def _notes(self, questions: int, documents: int) -> tuple[str, ...]:
        if (questions, documents) == self.published_size:
            return ()
        return (
            f"This is not the published set of {self.published_size[0]:,} questions and "
            f"{self.published_size[1]:,} documents: it has {questions:,} and {documents:,}. "
            "Scores are not comparable with published ones.",
        )


class OfficeQAProV1(OfficeQA):
    repository = "databricks/officeqa"
    questions_file = "officeqa_pro.csv"
    documents = "treasury_bulletins_parsed/transformed/*.txt"
    published_size = (133, 697)

    revision: str = "763a8366abf2a3605c381d53586d844dc60fa756"


class OfficeQAProV2(OfficeQA):
    repository = "databricks/officeqa-pro-v2"
    questions_file = "officeqa_pro_v2.csv"
    documents = "parsed_corpus/jsons/*.json"
    published_size = (90, 1435)

    revision: str = "65a2b315780417bc50d7bfe6e5bdb904e63fda65"
