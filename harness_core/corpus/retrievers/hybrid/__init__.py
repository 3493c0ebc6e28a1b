"""BM25 fused with embeddings, from a small local model or an endpoint."""
