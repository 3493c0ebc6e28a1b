"""Keeps provider keys out of everything that is stored or shown."""

import bisect
import os
import re

REDACTED = "[redacted]"
# Sent to a server for which the user named no key.
NO_KEY = "none"
SECRET_VARIABLE = re.compile(
    r"(^|_)(KEY|SECRET|TOKEN|PASSWORD)(_?\d+)?$|API_?KEY(?!_ENV)|BEARER", re.IGNORECASE
)
# Shorter values are placeholders such as "none", and replacing them would mangle ordinary text.
_SHORTEST_SECRET = 12

# The longest first, so that a secret that contains another is replaced whole.
_secrets: list[str] = []


def keep_secret(value: str | None) -> None:
    if value and len(value) >= _SHORTEST_SECRET and value not in _secrets:
        bisect.insort(_secrets, value, key=lambda secret: -len(secret))


def keep_environment_secret() -> None:
    """Registers each variable whose name suggests a key, since LiteLLM reads keys by itself."""
    for name, value in os.environ.items():
        if SECRET_VARIABLE.search(name):
            keep_secret(value.strip())


def redact(text: str) -> str:
    for secret in _secrets:
        text = text.replace(secret, REDACTED)
    return text


def holds_secret(text: str) -> bool:
    """Whether the text contains a key that is registered or is in the environment."""
    keep_environment_secret()
    return redact(text) != text
