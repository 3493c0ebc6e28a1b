"""The model layer: every request to a model is built, sent, retried and priced here."""
