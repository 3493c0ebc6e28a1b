"""Prepares a picture that an agent left behind for showing to a judge."""

import io

from harness_core.messages import Image
from harness_core.tools import Refused, Shown

# Limits that all providers accept.
_LONGEST_SIDE = 2000
_MOST_PICTURE_BYTES = 3_500_000
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF")


def shown_picture(content: bytes) -> Shown:
    """Shrinks and re-encodes a picture, since a provider would reject a broken or huge one on every retry."""
    from PIL import Image as pillow

    try:
        picture: pillow.Image = pillow.open(io.BytesIO(content), formats=_FORMATS)
        text = f"A {picture.format} picture of {picture.width}x{picture.height} pixels."
        picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        picture = pillow.alpha_composite(pillow.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    except Exception:  # Pillow has many errors for a damaged file.
        raise Refused(
            "That file is damaged, far too large, or not a picture. Inspect it in the shell."
        ) from None
    for kind in ("png", "jpeg"):
        picture.convert("RGB").save(encoded := io.BytesIO(), kind)
        if encoded.tell() <= _MOST_PICTURE_BYTES:
            break
    return Shown(text, (Image(encoded.getvalue(), f"image/{kind}"),))
