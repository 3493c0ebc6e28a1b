"""The retriever that combines BM25 with embeddings."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from harness_core.backbones.backbone import OpenAICompatible
from harness_core.cache import cache_folder, cached
from harness_core.corpus.passages import Passage, Passages
from harness_core.corpus.retrievers.meter import Meter
from harness_core.corpus.retrievers.retriever import IndexedCorpus, Query, Retriever
from harness_core.corpus.source import CorpusSource
from harness_core.corpus.tokens import count_tokens
from harness_core.digests import digest
from harness_core.errors import BadInput
from harness_core.outcomes import Ended

if TYPE_CHECKING:
    from harness_core.corpus.retrievers.bm25.index import Numbers
    from harness_core.corpus.retrievers.hybrid.vectors import VectorCache

_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"


class Hybrid(Retriever):
    """BM25, with a share of each passage's score coming from how near its embedding is to the query's."""

    incidental = Retriever.incidental | {"api_key_env", "price"}

    # The embedding model. The default is downloaded (23 MB) and runs on this machine's processor. Any other
    # model is served by an endpoint, so it needs `base_url`.
    model: str = _REPOSITORY
    # The address of an embedding endpoint in OpenAI's format. With `null`, the default model runs locally.
    base_url: str | None = None
    # A name for what the endpoint serves. It replaces `base_url` in episode ids and in the cache, so that
    # finished work is reused after the address changes.
    served_as: str | None = None
    # The environment variable that holds the endpoint's key. Each worker needs it in its environment.
    api_key_env: str | None = None
    # The endpoint's price in USD per million tokens. `null` means unknown, and then a cost cap is refused.
    price: NonNegativeFloat | None = None
    # Text to put before each query, for a model that was trained with a prefix such as "query: ".
    query_prefix: str = ""
    # Text to put before each passage, for a model that was trained with a prefix such as "passage: ".
    passage_prefix: str = ""
    # How many characters from the start of a passage or a query are embedded.
    most_characters: PositiveInt = 2000
    # How much the embeddings count. The passage nearest to the query gains this much, on a scale where the
    # best BM25 score is 1.
    weight: PositiveFloat = Field(0.25, le=100)

    @model_validator(mode="after")
    def _names_one_model(self) -> Self:
        if (self.base_url is None) != (self.model == _REPOSITORY):
            raise ValueError("an embedding endpoint needs both retriever.base_url and retriever.model")
        _ = self._server  # Its own checks apply to the address and the key's name.
        return self

    def identity(self) -> dict[str, Any]:
        identity = super().identity()
        if self.served_as:
            identity.pop("base_url", None)
        return identity

    @property
    def is_paid(self) -> bool:
        return self.base_url is not None and self.price != 0

    def require_price(self, limit: str) -> None:
        if self.base_url and self.price is None:
            raise BadInput(
                f"{limit} cannot be enforced, since the price of {self.model} is unknown. "
                "Set retriever.price in USD per million tokens; 0 if it is free."
            )

    def check_machine(self) -> None:
        try:
            if self._server:
                self._server.check()
        except BadInput as error:
            raise BadInput(str(error).replace("Backbone", "The embedding model")) from None

    def build(self, source: CorpusSource, meter: Meter | None = None) -> IndexedCorpus:
        self.check_machine()
        indexed = super().build(source, meter)
        passages = Passages.open(indexed.folder)
        cached(self._matrix_name(passages), partial(self._embed_corpus, passages, meter or Meter()))
        return indexed

    def search(self, query: Query, passages: Passages) -> Iterable[Passage]:
        from harness_core.corpus.retrievers.hybrid.vectors import read_matrix, unit_length

        if not query.text.strip():
            return []
        texts = [self._clipped(self.query_prefix + query.text)]
        # The local model embeds a query in less time than it would take to cache the vector.
        [vector] = (
            self._cache(query.meter).vectors(texts)
            if self._server
            else unit_length(self._embed(query.meter, texts))
        )
        matrix = read_matrix(cache_folder() / self._matrix_name(passages))
        parsed = passages.parser.parse(query.text, query.quotes)
        ranked = passages.ranker.rank(parsed, query.documents, query.top, (matrix @ vector, self.weight))
        return [passages[number] for number in ranked]

    @cached_property
    def _server(self) -> OpenAICompatible | None:
        if self.base_url is None:
            return None
        return OpenAICompatible(
            name=self.model, model=self.model, base_url=self.base_url, api_key_env=self.api_key_env
        )

    @property
    def _model_id(self) -> str:
        return digest([self.model, self.served_as or self.base_url or _REVISION])

    def _matrix_name(self, passages: Passages) -> str:
        terms = passages.text_index.folder.name, self._model_id, self.passage_prefix, self.most_characters
        return f"indexes/{digest(terms)}"

    def _cache(self, meter: Meter) -> VectorCache:
        from harness_core.corpus.retrievers.hybrid.vectors import VectorCache

        return VectorCache(self._model_id, partial(self._embed, meter))

    def _embed(self, meter: Meter, texts: Sequence[str]) -> Numbers:
        if self._server:
            from harness_core.corpus.retrievers.hybrid.endpoint import embed_remotely

            return embed_remotely(self._server, self._usd_per_token, texts, meter)
        from harness_core.corpus.retrievers.hybrid.local_model import embed_locally

        return embed_locally(_REPOSITORY, _REVISION, texts)

    def _embed_corpus(self, passages: Passages, meter: Meter, folder: Path) -> None:
        from harness_core.corpus.retrievers.hybrid.vectors import batches, words_of, write_matrix

        def texts_of(part: range) -> list[str]:
            # Endpoints refuse an empty text.
            return [
                self._clipped(self.passage_prefix + words_of(passages[number].text)) or "-" for number in part
            ]

        cache, parts = self._cache(meter), batches(passages.text_index)
        if self._server:
            new = (texts for texts in map(texts_of, parts) if not cache.holds(texts))
            if tokens := sum(count_tokens(text) for texts in new for text in texts):
                usd = None if self._usd_per_token is None else tokens * self._usd_per_token
                meter.approve(f"Embedding the documents with {self.model}", tokens, usd)
        try:
            write_matrix(folder, parts, lambda part: cache.vectors(texts_of(part)))
        except Ended as ended:
            raise BadInput(
                f"The documents could not be embedded: {ended.reason}\n"
                "What was embedded is kept. If the texts are too long, lower retriever.most_characters."
            ) from None

    @property
    def _usd_per_token(self) -> float | None:
        return None if self.price is None else self.price / 1e6

    def _clipped(self, text: str) -> str:
        return text[: self.most_characters].encode(errors="replace").decode()
