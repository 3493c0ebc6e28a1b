# BM25 tuned for tables, titles, numbers and dates. It groups the reprints of a table into one hit.
_target_: harness_core.corpus.retrievers.bm25.retriever.BM25
