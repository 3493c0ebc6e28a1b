"""The `retriever` config group: how a corpus is indexed."""

from pathlib import Path
from typing import Any

from harness_core.cache import cached
from harness_core.corpus.source import CorpusSource
from harness_core.digests import digest
from harness_core.errors import BadInput
from harness_core.settings import Component

# Raise it with any change in how files are converted or indexed, or in what search and read return.
_BEHAVIOUR_VERSION = 8


class Retriever(Component):
    incidental = frozenset({"name"})

    # bm25s with its own tokeniser and settings, on chunks that know nothing of tables.
    plain: bool = False

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"version": _BEHAVIOUR_VERSION}

    def build(self, source: CorpusSource) -> Path:
        """The folder for `Corpus.open`. It holds the text too, out of reach of later edits."""

        def fill(folder: Path) -> None:
            from harness_core.corpus.retrievers.bm25.indexing import build_index

            build_index(source, folder, plain=self.plain)
            # Other text under this digest would be served to every later run.
            if CorpusSource(source.files).digest != source.digest:
                raise BadInput(
                    "A document changed while the corpus was being indexed. Run the command again."
                )

        return cached(f"indexes/{digest([source.digest, self.identity()])}", fill)
