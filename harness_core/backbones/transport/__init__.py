"""Carries one request to a provider and brings back its reply, as a chat completion."""
