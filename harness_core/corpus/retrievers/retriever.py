"""The interface of the `retriever` config group: which passages a query finds."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from harness_core.corpus.documents.formats import READERS_VERSION
from harness_core.corpus.index_cache import cached_index
from harness_core.corpus.passages import Passage, Passages
from harness_core.corpus.retrievers.meter import Meter
from harness_core.corpus.source import CorpusSource
from harness_core.digests import digest
from harness_core.errors import BadInput
from harness_core.settings import Component

DEFAULT_HITS = 10
# Raise it with any change in how text is indexed, or in what search and read return.
_BEHAVIOUR_VERSION = 12


@dataclass(frozen=True)
class Query:
    """What `Retriever.search` is asked: the `text`, and how many hits are wanted (`top`).

    A retriever may ignore `documents` and quoted phrases. Passages that do not satisfy them are dropped
    afterwards.
    """

    # The query as the model wrote it.
    text: str
    # How many hits are wanted.
    top: int = DEFAULT_HITS
    # The names of the documents to search, or `None` for all.
    documents: frozenset[str] | None = None
    # Whether text in double quotes must occur as written. It is off if the query is a whole question.
    quotes: bool = True
    # A retriever that pays for a search calls `meter.charge(tokens, usd)`, and the episode is charged.
    meter: Meter = field(default_factory=Meter, compare=False)


class Retriever(Component):
    """Ranks the passages of a corpus for an agent's `search` tool.

    To write one, subclass it and define `search(self, query, passages)`. Work that is needed only once for
    each corpus belongs in `prepare`. Annotated fields are settings that can be swept. Select it with
    `retriever=MODULE.CLASS`.
    """

    incidental = frozenset({"name"})
    # Increase this after a change that the code does not show, so that old episodes are not reused.
    version: ClassVar[int] = 1

    @abstractmethod
    def search(self, query: Query, passages: Passages) -> Iterable[Passage]:
        """The passages that match, best first. They are taken only until there are `query.top` hits.

        It runs in a thread, for many episodes at once.
        """

    def prepare(self, passages: Passages) -> Any:
        """Runs once for each corpus, before any episode. `search` finds the result as `passages.prepared`.

        The result is pickled into the cache, so later runs and all workers share it.
        """

    def is_quick(self, query: Query, passages: Passages) -> bool:
        """Whether the search takes about a millisecond, so that handing it to a thread would only slow it."""
        return False

    @property
    def has_plain_index(self) -> bool:
        """Whether passages are cut by size alone and indexed by bm25s as it comes."""
        return False

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"version": f"{READERS_VERSION}.{_BEHAVIOUR_VERSION}.{self.version}"}

    @property
    def is_paid(self) -> bool:
        """Whether building its index can cost money."""
        return False

    def require_price(self, limit: str) -> None:
        """Raises `BadInput` if it spends at an unknown price, so that the setting `limit` cannot hold."""

    def check_machine(self) -> None:
        """Raises `BadInput` if something that it needs is missing, such as a key. `plan` does not call it."""

    def build(self, source: CorpusSource, meter: Meter | None = None) -> "IndexedCorpus":
        """Builds the index for `Corpus.open`, unless it is cached. Any cost is charged to `meter`."""
        folder = _text_index(source, self.has_plain_index)
        if type(self).prepare is Retriever.prepare:
            return IndexedCorpus(self, folder)

        def fill(own_folder: Path) -> None:
            import cloudpickle

            prepared = self.prepare(Passages.open(folder))
            try:
                (own_folder / "prepared.pickle").write_bytes(cloudpickle.dumps(prepared))
            except TypeError as error:
                raise BadInput(
                    f"Retriever {self.name}: what prepare() returns cannot be cached: {error}. "
                    "Return data, and open connections in search()."
                ) from None

        key = digest([folder.name, type(self).__qualname__, self.identity()])
        return IndexedCorpus(self, folder, cached_index(source, key, fill) / "prepared.pickle")


@dataclass(frozen=True)
class IndexedCorpus:
    """All that a worker needs to search a corpus."""

    retriever: Retriever
    folder: Path
    prepared: Path | None = None


def _text_index(source: CorpusSource, plain: bool) -> Path:
    """The index that all retrievers share. It has a copy of the text, so later edits cannot affect it."""

    def fill(folder: Path) -> None:
        from harness_core.corpus.retrievers.bm25.indexing import build_index

        build_index(source, folder, plain=plain)
        # If a file changed meanwhile, the cache would serve the wrong text to every later run.
        if CorpusSource(source.files).digest != source.digest:
            raise BadInput("A document changed while the corpus was being indexed. Run the command again.")

    return cached_index(source, digest([source.digest, plain, READERS_VERSION, _BEHAVIOUR_VERSION]), fill)
