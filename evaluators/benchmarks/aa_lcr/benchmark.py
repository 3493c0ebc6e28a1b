"""AA-LCR, by Artificial Analysis: reasoning over a set of long documents, graded by a model."""

import unicodedata
import zipfile
import zlib
from pathlib import Path

import orjson

from evaluators.benchmarks.benchmark import Dataset, Item
from evaluators.benchmarks.custom.cells import QuestionRow
from evaluators.benchmarks.custom.question_files import read_rows
from evaluators.benchmarks.custom.question_rows import with_ids
from evaluators.benchmarks.hub import HubBenchmark
from evaluators.scoring.grader import Grader, Key
from evaluators.scoring.judge import JudgeGrader, JudgePrompts
from harness_core.cache import cached
from harness_core.corpus.source import CorpusSource
from harness_core.corpus.tokens import count_tokens
from harness_core.digests import digest
from harness_core.errors import BadInput
from harness_core.prompts import Prompt
from harness_core.task import Task

_VERSION_1_1 = "9a77ef56b717057ade24ceab4d273712a0b4f19e"
_VERSION_1_1_QUESTIONS = "aea5198982436fa774f616964bbeb34716de9e94368a123275b9355765c9b73b"
_QUESTIONS = "AA-LCR_Dataset.csv"
_ARCHIVE = "extracted_text/AA-LCR_extracted-text.zip"
_TOKENS = "tokens.json"
# Estimates of the tokens that the prompt adds around each document, and around the whole set.
_TOKENS_PER_DOCUMENT, _TOKENS_OF_THE_FRAME = 15, 60
_DIRECT = Prompt(__file__, "direct.md")
_ANSWER_FORMAT = "Settle on one final answer, in the form that the question asks for."
_OTHER_VERSION = (
    "These questions are not the file of AA-LCR 1.1, which corrected 16 answers. "
    "Scores on different versions are not comparable."
)


class AALCR(HubBenchmark):
    incidental = HubBenchmark.incidental | {"judge_prompts"}
    repository = "ArtificialAnalysis/AA-LCR"

    revision: str = _VERSION_1_1
    # The prompts that the judge gets.
    judge_prompts: JudgePrompts = JudgePrompts()

    def make_grader(self) -> Grader:
        return JudgeGrader(prompts=self.judge_prompts)

    def load(self) -> Dataset:
        snapshot = self.fetch(_QUESTIONS, _ARCHIVE)
        checksums = snapshot.checksums(_QUESTIONS, _ARCHIVE)
        archive = snapshot.file(_ARCHIVE)
        texts = cached(f"aa_lcr/texts-{checksums[_ARCHIVE]}", lambda folder: _unpack(archive, folder))
        tokens = orjson.loads((texts / _TOKENS).read_bytes())
        # Questions on the same documents share one `CorpusSource`, so that its files are hashed only once.
        corpora: dict[CorpusSource, CorpusSource] = {}
        items = []
        for task_id, row in with_ids(read_rows(snapshot.file(_QUESTIONS))):
            files = _documents(row, texts)
            missing = ", ".join(f"'{name}'" for name, path in files.items() if not path.exists())
            corpus = CorpusSource.of_files(files)
            question = row.required("question")
            length = sum(tokens.get(path.name, 0) + _TOKENS_PER_DOCUMENT for path in files.values())
            length += count_tokens(question) + _TOKENS_OF_THE_FRAME
            item = Item(
                Task(
                    task_id,
                    question,
                    _ANSWER_FORMAT,
                    direct_prompt=_DIRECT.source,
                    whole_prompt_tokens=length,
                ),
                self.judge_prompts.with_columns(Key(row.required("answer")), row.texts()),
                None if missing else corpora.setdefault(corpus, corpus),
                categories={"document_category": row.required("document_category")},
                cluster=row.required("document_set_id"),
                problem=f"it needs {missing}, which {archive.name} lacks" if missing else None,
            )
            items.append(item)
        is_current = snapshot.commit == _VERSION_1_1 or checksums[_QUESTIONS] == _VERSION_1_1_QUESTIONS
        return Dataset(items, checksums, () if is_current else (_OTHER_VERSION,))


def _documents(row: QuestionRow, texts: Path) -> dict[str, Path]:
    """Returns the question's documents in the row's order, which is also their order in the prompt."""
    folder = f"lcr/{row.required('document_category')}/{row.required('document_set_id')}"
    names = [_composed(name.strip()) for name in row.required("data_source_filenames").split(";")]
    return {name: texts / _file_name(f"{folder}/{name}") for name in names if name}


def _unpack(archive: Path, folder: Path) -> None:
    try:
        # The archive's file names are UTF-8, but lack the zip flag that says so.
        with zipfile.ZipFile(archive, metadata_encoding="utf-8") as members:
            for member in members.infolist():
                if not member.is_dir():
                    (folder / _file_name(member.filename)).write_bytes(members.read(member))
    except (zipfile.BadZipFile, zlib.error, UnicodeDecodeError) as error:
        raise BadInput(f"{archive} cannot be unpacked: {error}. Download it again.") from None
    tokens = {path.name: count_tokens(path.read_text("utf-8", "replace")) for path in folder.iterdir()}
    (folder / _TOKENS).write_bytes(orjson.dumps(tokens))


def _file_name(member: str) -> str:
    """Names the unpacked file by a hash, so that no name in the archive can point outside the folder."""
    return f"{digest(_composed(member))}.txt"


def _composed(name: str) -> str:
    """Normalises accents, which the archive and the questions file encode differently."""
    return unicodedata.normalize("NFC", name)
