"""Turns a file into text, with tables as Markdown."""

import re
from collections.abc import Callable, Iterator

import orjson
import webencodings

from harness_core.corpus.documents.converted import Converted, Unreadable
from harness_core.corpus.documents.pages import PAGE_MARK as PAGE_MARK
from harness_core.corpus.documents.pages import page_line

# Raise it with any change in the text that a file becomes.
READERS_VERSION = 1
SLOW_FORMATS = frozenset({".pdf"})
_MOST_STRAY_NULS = 0.1
_DECLARED_CHARSET = re.compile(rb"<meta[^>]+charset=[\"']?([\w-]+)", re.IGNORECASE)


def convert(content: bytes, suffix: str) -> Converted:
    made = CONVERTERS.get(suffix, _text)(content)
    return Converted(made) if isinstance(made, str) else made


def _text(content: bytes, encoding: str = "utf-8") -> str:
    """In the encoding that a byte order mark declares, if there is one."""
    advice = "Save it as UTF-8 text, Markdown, HTML or PDF"
    try:
        text: str = webencodings.decode(content, encoding, errors="strict")[0]
    except UnicodeDecodeError as error:
        if b"\0" in content:
            raise Unreadable(f"it is binary. {advice}") from None
        line = content.count(b"\n", 0, error.start) + 1
        raise Unreadable(f"line {line} is not {encoding.upper()}. {advice}") from None
    except LookupError:
        raise Unreadable(f"its encoding, {encoding}, is unknown. {advice}") from None
    # Text that was taken from PDFs has a stray NUL here and there.
    if "\0" in text and text.count("\0") > len(text) * _MOST_STRAY_NULS:
        raise Unreadable(f"it is binary. {advice}")
    return text.replace("\0", "")


def _html(content: bytes) -> str:
    declared = _DECLARED_CHARSET.search(content[:2048])
    encoding = declared[1].decode() if declared else "utf-8"
    if text := _markup(_text(content, encoding)):
        return text
    raise Unreadable("it shows no text. Save the page as a browser shows it")


def _markup(html: str) -> str:
    from harness_core.corpus.documents.html_text import html_to_text

    try:
        return html_to_text(html)
    except ValueError as error:
        raise Unreadable(str(error)) from None


def _pdf(content: bytes) -> Converted:
    from harness_core.corpus.documents.pdf.reader import read_pdf

    return read_pdf(content)


def _json(content: bytes) -> str:
    """OfficeQA's parses become text. Any other JSON is text already."""
    text = _text(content)
    try:
        data = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        if text.strip() and '"elements"' not in text:
            return text
        raise Unreadable(f"it is not valid JSON: {error}") from None
    match data:
        case {"document": {"elements": list(elements)}}:
            return "\n\n".join(_parsed_blocks(elements))
        case {"document": {"pages": _}}:
            raise Unreadable("it is an OfficeQA parse with no list of elements")
    return text


def _parsed_blocks(elements: list[object]) -> Iterator[str]:
    last_page = None
    for number, element in enumerate(elements, 1):
        if not isinstance(element, dict) or not isinstance(content := element.get("content") or "", str):
            raise Unreadable(f"element {number} is not an object whose content is text")
        if not content.strip():
            continue
        match element.get("bbox"):
            case [{"page_id": page}, *_] if page not in (None, last_page):
                last_page = page
                yield page_line(page)
        yield _markup(content) if "<table" in content.lower() else content.strip()


CONVERTERS: dict[str, Callable[[bytes], str | Converted]] = {
    ".htm": _html,
    ".html": _html,
    ".xhtml": _html,
    ".json": _json,
    ".pdf": _pdf,
}
