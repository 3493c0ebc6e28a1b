"""Keeps the pictures of a request small enough for any provider."""

import base64
import io
from functools import lru_cache

# Twelve pictures of this size fit the smallest limit on a request that we know of, which is 6 MiB.
_LIGHT_BYTES = 280_000
# The JPEG qualities to try. Below the last, small print on a screen starts to blur.
_QUALITIES = (90, 75)


@lru_cache(maxsize=32)  # An outside agent sends its pictures again with each request.
def data_url(content: bytes, media_type: str) -> str:
    """Encodes a picture for a request. A large PNG is sent as a JPEG of the same width and height."""
    if len(content) > _LIGHT_BYTES and media_type == "image/png" and (lighter := _as_jpeg(content)):
        content, media_type = lighter, "image/jpeg"
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _as_jpeg(content: bytes) -> bytes | None:
    from PIL import Image

    try:
        picture = Image.open(io.BytesIO(content), formats=["PNG"]).convert("RGBA")
    except Exception:  # Pillow has many errors for a damaged file.
        return None
    opaque = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture).convert("RGB")
    for quality in _QUALITIES:
        opaque.save(encoded := io.BytesIO(), "JPEG", quality=quality)
        if encoded.tell() <= _LIGHT_BYTES:
            break
    return encoded.getvalue() if encoded.tell() < len(content) else None
