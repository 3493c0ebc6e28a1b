"""The default retriever: BM25 over passages that keep tables whole."""
