"""Asks an endpoint in OpenAI's format for embeddings."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import requests
from numpy.typing import NDArray
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from harness_core.backbones.backbone import OpenAICompatible
from harness_core.corpus.retrievers.meter import Meter
from harness_core.corpus.tokens import count_tokens
from harness_core.outcomes import Ended, Outcome
from harness_core.secrets import keep_secret, redact

_SECONDS = 300
# A request whose reply was lost is not sent again, since it may have been paid for.
_RETRY = Retry(
    total=6,
    read=0,
    status_forcelist=(408, 429, 500, 502, 503, 504, 529),
    allowed_methods=None,
    backoff_factor=0.5,
    backoff_jitter=0.5,
    raise_on_status=False,
)


def embed_remotely(
    server: OpenAICompatible, usd_per_token: float | None, texts: Sequence[str], meter: Meter
) -> NDArray[np.float32]:
    """Raises `Ended` if the endpoint gives no vectors."""

    def charge(stated: object = None) -> None:
        tokens = stated if isinstance(stated, int) and stated > 0 else sum(map(count_tokens, texts))
        meter.charge(tokens, None if usd_per_token is None else tokens * usd_per_token)

    def failure(reason: object) -> Ended:
        return Ended(
            Outcome.PROVIDER_ERROR, redact(f"the embedding endpoint {server.base_url} {reason}")[:600]
        )

    with server.serving() as connection:
        keep_secret(connection["api_key"])
        headers = {"Authorization": f"Bearer {connection['api_key']}"}
    body = {"model": server.model, "input": list(texts), "encoding_format": "float"}
    try:
        # Without an `auth` of ours, an entry in ~/.netrc would replace the key.
        reply = _session().post(
            f"{server.base_url}/embeddings",
            json=body,
            headers=headers,
            auth=lambda own: own,
            timeout=_SECONDS,
        )
    except requests.RequestException as error:
        raise failure(f"gave no reply: {error}") from None
    if not reply.ok:
        raise failure(f"answered {reply.status_code}: {reply.text}")
    stated = None
    try:
        content = reply.json()
        stated = (content.get("usage") or {}).get("prompt_tokens")
        rows = sorted(content["data"], key=lambda row: row.get("index", 0))
        vectors = np.array([row["embedding"] for row in rows], np.float32)
        if (
            vectors.ndim != 2
            or len(vectors) != len(texts)
            or not (vectors.size and np.isfinite(vectors).all())
        ):
            raise ValueError(f"an array of shape {vectors.shape} came for {len(texts)} texts")
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise failure(f"did not send one vector for each text ({type(error).__name__}: {error})") from None
    finally:
        charge(stated)
    return vectors


@cache
def _session() -> requests.Session:
    session = requests.Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(max_retries=_RETRY))
    return session
