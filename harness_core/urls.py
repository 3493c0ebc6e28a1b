"""Checks a URL that the user gives as a setting."""

from urllib.parse import SplitResult, urlsplit


def split_http_url(url: str, example: str) -> SplitResult:
    """Raises `ValueError`, for a validator, unless it is an HTTP address that is safe to store."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError(f"must look like {example}")
    if parts.username or parts.password:
        raise ValueError("is saved in the store, so it must have no user name or password")
    return parts
