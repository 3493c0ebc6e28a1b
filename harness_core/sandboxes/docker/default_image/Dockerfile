FROM docker.io/library/python:3.13-slim-bookworm
RUN apt-get update \
    && apt-get install --yes --no-install-recommends procps ripgrep socat \
    && rm -rf /var/lib/apt/lists/*
