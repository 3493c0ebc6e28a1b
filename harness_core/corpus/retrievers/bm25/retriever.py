"""The default retriever."""

from collections.abc import Iterable

from harness_core.corpus.passages import Passage, Passages
from harness_core.corpus.retrievers.retriever import Query, Retriever

# A search's work is estimated as the query's characters times the number of passages.
_QUICK_WORK = 20_000_000
_QUICK_CHARACTERS = 200


class BM25(Retriever):
    """BM25 that knows tables, titles, numbers and dates. A subclass can rerank what `search` returns."""

    # Whether to use the bm25s library as it comes, with its own tokeniser, on chunks of 3,000 bytes that are
    # cut without regard to tables. Quoted phrases and the `document` filter still work.
    plain: bool = False

    def search(self, query: Query, passages: Passages) -> Iterable[Passage]:
        parsed = passages.parser.parse(query.text, query.quotes)
        return [passages[number] for number in passages.ranker.rank(parsed, query.documents, query.top)]

    def is_quick(self, query: Query, passages: Passages) -> bool:
        return (
            type(self).search is BM25.search
            and len(query.text) < min(_QUICK_CHARACTERS, _QUICK_WORK / len(passages))
            and not passages.parser.parse(query.text, query.quotes).phrases
        )

    @property
    def has_plain_index(self) -> bool:
        return self.plain
