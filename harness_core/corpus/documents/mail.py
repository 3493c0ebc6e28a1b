"""Reads mail, and pages that a browser saved in mail's format."""

import mimetypes
import re
from collections.abc import Callable, Iterator
from email import message_from_bytes, policy
from email.message import EmailMessage
from pathlib import PurePosixPath

from harness_core.corpus.documents.converted import Converted, Unreadable
from harness_core.corpus.documents.plain import decode, markup_as_text

_HEADERS = ("From", "To", "Cc", "Date", "Subject")
# In a mailbox, this line begins each message.
_ENVELOPE = re.compile(rb"(?:\A|\r?\n\r?\n)From \S+ .*\d{4}.*\n")

Convert = Callable[[bytes, str], Converted]


def read_mail(content: bytes, convert: Convert) -> Converted:
    """Each message's headers and body, and its attachments, which `convert` reads."""
    blocks: list[str] = []
    notes: list[str] = []
    for raw in filter(None, _ENVELOPE.split(content) if content.startswith(b"From ") else [content]):
        try:
            blocks += _message(message_from_bytes(raw, policy=policy.default), convert, notes)
        except (RecursionError, ValueError, IndexError) as error:
            raise Unreadable(f"it is damaged mail: {error}") from None
    return Converted("\n\n".join(filter(None, blocks)), "; ".join(dict.fromkeys(filter(None, notes))))


def _message(message: EmailMessage, convert: Convert, notes: list[str]) -> Iterator[str]:
    yield "\n".join(f"{name}: {message[name]}" for name in _HEADERS if message[name])
    kind, name = message.get_content_type(), message.get_filename()
    if not name and (kind == "application/pdf" or message.is_attachment()):
        name = f"unnamed{mimetypes.guess_extension(kind) or ''}"
    if kind == "multipart/alternative":
        # The last is the richest, and keeps its tables, but it may be only a picture.
        forms = [part for part in message.iter_parts() if part.get_content_type() != "text/calendar"]
        texts = (list(_message(part, convert, notes)) for part in reversed(forms))
        yield from next(filter(any, texts), [])
    elif message.is_multipart():
        for part in message.iter_parts():
            yield from _message(part, convert, notes)  # type: ignore[arg-type]
    elif isinstance(content := message.get_payload(decode=True), bytes):
        if kind in ("text/plain", "text/html") and not name:
            text = decode(content, message.get_content_charset("utf-8"))
            yield markup_as_text(text) if kind == "text/html" else text.strip()
        elif name:
            try:
                text, note = convert(content, PurePosixPath(name).suffix.lower())
            except Unreadable as error:
                text, note = "[It could not be read.]", f"left out, because {error}"
            notes.append(note and f"attachment {name}: {note}")
            yield f"# Attachment: {name}\n\n{text.strip()}"
