# The bm25s library with its default settings, on chunks of 3,000 bytes.
_target_: harness_core.corpus.retrievers.bm25.retriever.BM25
plain: true
