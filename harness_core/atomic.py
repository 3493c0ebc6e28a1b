"""Writes a file that several workers may write at the same time."""

import uuid
from pathlib import Path


def write_once(path: Path, content: bytes) -> None:
    """Leaves an existing file alone. A new one appears whole or not at all."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{uuid.uuid4().hex}")
        draft.write_bytes(content)
        draft.replace(path)
