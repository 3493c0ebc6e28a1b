# The ranking of bm25 combined with that of embeddings, from a small local model or an endpoint.
_target_: harness_core.corpus.retrievers.hybrid.retriever.Hybrid
