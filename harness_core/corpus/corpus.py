"""An indexed corpus, as harnesses use it: search and read."""

import fnmatch
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from harness_core.cache import cached
from harness_core.corpus.documents.formats import CONVERTERS
from harness_core.corpus.excerpt import Excerpt
from harness_core.corpus.passages import Passage, Passages
from harness_core.corpus.reading import read_lines
from harness_core.corpus.results.listing import Listing
from harness_core.corpus.retrievers.bm25.query import ParsedQuery
from harness_core.corpus.retrievers.meter import Meter
from harness_core.corpus.retrievers.retriever import DEFAULT_HITS, IndexedCorpus, Query, Retriever
from harness_core.errors import nearest
from harness_core.tools import Refused


@dataclass(frozen=True)
class Hit(Passage):
    query: ParsedQuery = field(repr=False, compare=False)
    # It is true for the last hit if further passages hold the quoted text.
    has_more: bool = field(default=False, compare=False)


class Corpus:
    """The documents of a task, with the cell's retriever. Nothing in it changes, so threads can share it."""

    def __init__(self, retriever: Retriever, passages: Passages) -> None:
        self._retriever = retriever
        self._passages = passages
        self._index = passages.text_index
        self.names = self._index.given_names

    @staticmethod
    def open(indexed: IndexedCorpus) -> "Corpus":
        """`indexed` comes from `Retriever.build`."""
        return Corpus(indexed.retriever, Passages.open(indexed.folder, indexed.prepared))

    @property
    def summary(self) -> str:
        """One sentence for a prompt: how many documents there are, their names and their dates."""
        return self._index.summary

    def search(
        self,
        query: str,
        document: str | None = None,
        top: int = DEFAULT_HITS,
        *,
        quotes: bool = True,
        meter: Meter | None = None,
    ) -> list[Hit]:
        """`document` is a name or a glob. Without `quotes`, quoted text is not required to occur."""
        documents = self._matching(document) if document else None
        parsed = self._passages.parser.parse(query, quotes)
        # One hit more tells whether the list of those with the quoted text is complete.
        wanted = top + bool(parsed.phrases)
        found = self._retriever.search(
            Query(query, wanted, documents, quotes, meter or Meter()), self._passages
        )
        hits: dict[int, Hit] = {}
        for passage in found if top > 0 else ():
            if not isinstance(passage, Passage):
                raise TypeError(
                    f"the search() of retriever {self._retriever.name} must return passages, "
                    f"not {type(passage).__name__}"
                )
            # The search tool promises both filters to the model, even if the retriever ignores them.
            if documents is not None and passage.document not in documents:
                continue
            if parsed.phrases and not parsed.has_phrases_in(passage.text):
                continue
            hits.setdefault(passage.number, Hit(**vars(passage), query=parsed))
            if len(hits) == wanted:
                break
        kept = list(hits.values())[:top]
        return [*kept[:-1], replace(kept[-1], has_more=True)] if len(hits) > len(kept) else kept

    def passage(self, number: int) -> Passage:
        """The passage with the `number` of an earlier hit."""
        return self._passages[number]

    def is_quick(self, query: str, document: str | None) -> bool:
        """Whether a search takes about a millisecond, so that handing it to a thread would only slow it."""
        return not document and self._retriever.is_quick(Query(query), self._passages)

    def describe(self, hits: Sequence[Hit]) -> str:
        """The hits of one search, as the model sees them."""
        if not hits:
            return "Nothing was found. Try other words, or fewer, and without quotes."
        blocks = list(map(Listing(self._passages, hits[0].query).add, hits))
        if hits[-1].has_more:
            blocks.append("More passages hold the quoted text. Add words, or narrow the documents.")
        return "\n\n".join(blocks)

    def reprints(self, hit: Hit) -> list[tuple[str, int]]:
        """The document and the first line of each near-copy of the hit's table, oldest first."""
        copies = map(self.passage, self._index.reprints(hit.number))
        return [(copy.document, copy.start_line) for copy in copies]

    def read(
        self, document: str, start_line: int | None, end_line: int | None, most_tokens: int, offset: int = 0
    ) -> Excerpt:
        return read_lines(self._index, self._number(document), start_line, end_line, most_tokens, offset)

    def text(self, name: str) -> str:
        return self._index.decoded(*self._index.document_bytes(self._number(name)))

    def size(self, name: str) -> int:
        """The length of a document's text in bytes."""
        start, end = self._index.document_bytes(self._number(name))
        return end - start

    def text_folder(self) -> Path:
        """A folder that holds only the documents' text. A converted one has `.txt` added to its name."""

        def fill(folder: Path) -> None:
            for name, number in self._index.numbers.items():
                is_converted = PurePosixPath(name).suffix.lower() in CONVERTERS
                path = folder / (
                    f"{name}.txt" if is_converted and f"{name}.txt" not in self._index.numbers else name
                )
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(self._index.text[slice(*self._index.document_bytes(number))])

        return cached(str(self._index.folder.absolute() / "documents"), fill)

    def _number(self, name: str) -> int:
        """Finds a document. Its folders or its suffix may be left out, if only one document then fits."""
        numbers = self._index.numbers
        if name in numbers:
            return numbers[name]
        paths = map(PurePosixPath, numbers)
        fitting = [number for number, path in enumerate(paths) if name in (path.name, path.stem)]
        if len(fitting) != 1:
            raise Refused(f"There is no document '{name}'. {nearest(name, self.names)}")
        return fitting[0]

    def _matching(self, glob: str) -> frozenset[str]:
        """Tries `glob` as an exact name (which may hold brackets), as a pattern, then as part of a name."""
        names = self._index.names
        if glob in self._index.numbers:
            return frozenset([glob])
        # A glob already matches in any folder, so these prefixes can be dropped.
        tail = glob.removeprefix("./").removeprefix("**/")
        for pattern in (f"(?:.*/)?{fnmatch.translate(tail)}", f".*{re.escape(tail)}"):
            matches = re.compile(pattern, re.IGNORECASE).match
            if matching := frozenset(filter(matches, names)):
                return matching
        raise Refused(f"No document's name matches '{glob}'; * stands for any text. {nearest(glob, names)}")
