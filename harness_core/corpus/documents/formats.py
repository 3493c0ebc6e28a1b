"""Turns a file into text, with tables as Markdown."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import orjson
import webencodings

from harness_core.corpus.source import refuse_unreadable

PAGE_MARK = "--- PAGE"
# PDFium may be used by one thread at a time.
_pdfium_lock = threading.Lock()
_MOST_STRAY_NULS = 0.1
_DECLARED_CHARSET = re.compile(rb"<meta[^>]+charset=[\"']?([\w-]+)", re.IGNORECASE)


class Unreadable(Exception):
    pass


def read_documents(files: Iterable[tuple[str, Path]]) -> Iterator[bytes]:
    """UTF-8 with a newline after each line. Raises `BadInput` at the end, naming each unreadable file."""
    problems = []
    for _, path in files:
        try:
            text = CONVERTERS.get(path.suffix.lower(), _text)(path.read_bytes()).encode(errors="replace")
        except OSError as error:
            problems.append(f"{path}: {error.strerror}")
        except Unreadable as error:
            problems.append(f"{path}: {error}")
        else:
            if b"\r" in text:
                text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            if not problems:
                yield text if text.endswith(b"\n") else text + b"\n"
    refuse_unreadable(problems)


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


def _pdf(content: bytes) -> str:
    import pypdfium2

    with _pdfium_lock:
        try:
            with pypdfium2.PdfDocument(content) as document:
                pages = [page.get_textpage().get_text_range().strip() for page in document]
        except pypdfium2.PdfiumError as error:
            raise Unreadable(f"it is damaged or has a password. {error}") from None
    if not any(pages):
        raise Unreadable("it has no text layer. Run OCR on it")
    # PDFium puts U+FFFE where it joined a word that was hyphenated at the end of a line.
    text = "\n\n".join(f"{_page_line(number)}\n\n{page}" for number, page in enumerate(pages, 1))
    return text.replace("\ufffe", "")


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
                yield _page_line(page)
        yield _markup(content) if "<table" in content.lower() else content.strip()


def _page_line(number: object) -> str:
    return f"{PAGE_MARK} {number} ---"


CONVERTERS: dict[str, Callable[[bytes], str]] = {
    ".htm": _html,
    ".html": _html,
    ".xhtml": _html,
    ".json": _json,
    ".pdf": _pdf,
}
