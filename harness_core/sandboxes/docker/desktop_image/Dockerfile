FROM docker.io/library/debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        fonts-dejavu-core procps python-is-python3 python3-tk ripgrep scrot xdotool xterm xvfb \
    && rm -rf /var/lib/apt/lists/*
