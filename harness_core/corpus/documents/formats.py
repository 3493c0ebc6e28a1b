"""Which reader a file gets."""

import re
from collections.abc import Callable
from functools import partial

from harness_core.corpus.documents import office, plain
from harness_core.corpus.documents.converted import Converted, Unreadable

# Raise it with any change in the text that a file becomes.
READERS_VERSION = 4

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
# Mail is often saved with no suffix, or as .txt.
_ENCODED_MAIL = re.compile(
    rb"(?=From \S+ .*\d{4}|(?i:(?:[\w-]+:.*\n(?:[ \t].*\n)*+)*?mime-version:))"
    rb"(?is:.*?\ncontent-transfer-encoding: *(?:base64|quoted-printable))"
)
_MAIL_SAMPLE_BYTES = 32_000


def convert(content: bytes, suffix: str) -> Converted:
    if content.startswith(_LFS_POINTER):
        raise Unreadable("it is a Git LFS pointer, not the file itself. Run `git lfs pull`")
    # Word's older suffix is also given to RTF.
    if content.startswith(b"{\\rtf"):
        return plain.read_rtf(content)
    if content.startswith(b"%PDF-"):
        return _pdf(content)
    if suffix not in CONVERTERS and _ENCODED_MAIL.match(content, 0, _MAIL_SAMPLE_BYTES):
        return _mail(content)
    return CONVERTERS.get(suffix, plain.read_text)(content)


def _pdf(content: bytes) -> Converted:
    from harness_core.corpus.documents.pdf.reader import read_pdf

    return read_pdf(content)


def _mail(content: bytes) -> Converted:
    from harness_core.corpus.documents.mail import read_mail

    return read_mail(content, convert)


_Reader = Callable[[bytes], Converted]
# These take long enough for their text to be cached, and to be made on all cores.
SLOW_FORMATS: dict[str, _Reader] = {
    ".pdf": _pdf,
    ".rtf": plain.read_rtf,
    **dict.fromkeys((".xlsx", ".xlsm"), office.read_workbook),
    **{f".{kind}": partial(office.read_office, kind) for kind in ("docx", "pptx", "doc", "ppt", "xls")},
}
CONVERTERS: dict[str, _Reader] = {
    **SLOW_FORMATS,
    **dict.fromkeys((".htm", ".html", ".xhtml"), plain.read_html),
    **dict.fromkeys((".csv", ".tsv"), plain.read_delimited),
    **dict.fromkeys((".eml", ".mbox", ".mht", ".mhtml"), _mail),
    **dict.fromkeys((".jsonl", ".ndjson", ".ipynb"), plain.read_json_lines),
    ".json": plain.read_json,
}
