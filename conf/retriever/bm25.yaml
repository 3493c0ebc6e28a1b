# BM25 that knows tables, titles, numbers and dates, and groups the reprints of a table.
_target_: harness_core.corpus.retrievers.bm25.retriever.BM25
