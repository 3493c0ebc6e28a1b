"""Checks the URLs that the user gives as settings, and keeps them out of files that are for sharing."""

import ipaddress
import re
from urllib.parse import SplitResult, urlsplit

import orjson

# Finds the value of each setting whose name ends in `url`, at any depth of JSON text.
_URL_SETTING = re.compile(r'url":"(https?://[^"]+)"', re.IGNORECASE)
# These hosts are the same for every customer, so naming one gives nothing away.
_PROVIDERS = frozenset(
    {
        "api.anthropic.com", "api.deepinfra.com", "api.deepseek.com", "api.fireworks.ai", "api.groq.com",
        "api.mistral.ai", "api.moonshot.ai", "api.openai.com", "api.together.xyz", "api.x.ai", "api.z.ai",
        "dashscope-intl.aliyuncs.com", "dashscope.aliyuncs.com", "generativelanguage.googleapis.com",
        "openrouter.ai",
    }
)  # fmt: skip


def split_http_url(url: str, example: str) -> SplitResult:
    """Raises `ValueError`, for a validator, unless it is an HTTP address that is safe to store."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError(f"must look like {example}")
    if parts.username or parts.password:
        raise ValueError("is saved in the store, so it must have no user name or password")
    return parts


def without_own_servers(text: str, settings: object, placeholder: str) -> str:
    """Replaces in `text` each URL in `settings` that may be the user's own server.

    Such a server often asks for no key, and its name can identify the authors of an anonymous paper.
    """
    urls = filter(_may_be_own_server, _URL_SETTING.findall(orjson.dumps(settings).decode()))
    # The longest goes first, since one URL may begin with another.
    for url in sorted(urls, key=len, reverse=True):
        text = text.replace(url, placeholder)
    return text


def _may_be_own_server(url: str) -> bool:
    """False for an address that means nothing on another network, such as `localhost` or `10.0.0.1`."""
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_global
    except ValueError:
        return "." in host and host not in _PROVIDERS
