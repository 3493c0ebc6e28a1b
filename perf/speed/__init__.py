"""The speed benchmark: a scripted endpoint, a generated corpus, the peer and the rows."""
