"""What a model is shown of the hits of a search, whichever retriever found them."""
