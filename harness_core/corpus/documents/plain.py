"""Reads text files, and the formats that are text with a little structure: CSV, JSON and RTF."""

import csv
import io
import re
from collections.abc import Iterator

import orjson
import webencodings

from harness_core.corpus.documents.converted import Converted, Unreadable
from harness_core.corpus.documents.pages import page_line
from harness_core.corpus.documents.tables import titled_table

_MOST_STRAY_NULS = 0.1
_BINARY = "it is binary, in no format that can be read. Save it as text, HTML, PDF, docx, xlsx or pptx"
_DECLARED_CHARSET = re.compile(rb"<meta[^>]+charset=[\"']?([\w-]+)", re.IGNORECASE)
_SEPARATORS = ",\t;|"
_SAMPLE_LINES = 50
# An escaped backslash is matched too, so that the "u" after it is left alone.
_JSON_ESCAPES = re.compile(r"\\\\|(?:\\u[0-9a-fA-F]{4})+")
# The library skips the groups that these words open: footnotes and text boxes.
_RTF_SIDE_TEXT = re.compile(r"\{(?:\\\*)?\\(?:(footnote)|shp|shpinst|shptxt)\b ?")


def decode(content: bytes, encoding: str = "utf-8") -> str:
    """A byte order mark overrides `encoding`. Nothing is guessed, as a wrong code page misreads silently."""
    try:
        text: str = webencodings.decode(content, webencodings.lookup(encoding) or "utf-8", errors="strict")[0]
    except UnicodeDecodeError as error:
        line = len(error.object[: error.end].splitlines())
        invalid = f"line {line} is not valid {error.encoding.upper()}. Save the file as UTF-8"
        raise Unreadable(_BINARY if b"\0" in content and error.encoding == "utf-8" else invalid) from None
    # Text that was taken from PDFs has a stray NUL here and there.
    if "\0" in text and text.count("\0") > len(text) * _MOST_STRAY_NULS:
        raise Unreadable(_BINARY)
    return text.replace("\0", "")


def read_text(content: bytes) -> Converted:
    return Converted(decode(content))


def read_html(content: bytes) -> Converted:
    declared = _DECLARED_CHARSET.search(content[:2048])
    if text := markup_as_text(decode(content, declared[1].decode() if declared else "utf-8")):
        return Converted(text)
    raise Unreadable("it shows no text. Save the page as a browser shows it")


def markup_as_text(html: str) -> str:
    from harness_core.corpus.documents.html_text import html_to_text

    try:
        return html_to_text(html)
    except ValueError as error:
        raise Unreadable(str(error)) from None


def read_delimited(content: bytes) -> Converted:
    """Reads CSV as a table, so that every hit comes with the header. Other text stays as it is."""
    text = decode(content)
    lines = io.StringIO(text, newline=None).readlines()
    # The limit is the whole process's, and by default refuses a cell of 131,072 characters.
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))

    def evenness(separator: str) -> tuple[int, int]:
        widths = [len(row) for row in csv.reader(lines[:_SAMPLE_LINES], delimiter=separator) if len(row) > 1]
        return max(((widths.count(width), width) for width in widths), default=(0, 0))

    separator = max(_SEPARATORS, key=evenness)
    try:
        rows = list(csv.reader(lines, delimiter=separator, strict=True))
    except csv.Error:
        rows = list(csv.reader(lines, delimiter=separator, quoting=csv.QUOTE_NONE))
    return Converted(titled_table(rows) if any(len(row) > 1 for row in rows) else text)


def read_json(content: bytes) -> Converted:
    """OfficeQA's parses become text. Any other JSON is text already, but for its escapes."""
    text = decode(content)
    try:
        data = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        if not text.strip() or '"elements"' in text:
            raise Unreadable(f"it is not valid JSON: {error}") from None
        data = None
    match data:
        case {"document": {"elements": list(elements)}}:
            return Converted("\n\n".join(_parsed_blocks(elements)))
        case {"document": {"pages": _}}:
            raise Unreadable("it is an OfficeQA parse with no list of elements")
    return Converted(_JSON_ESCAPES.sub(_unescaped, text))


def read_json_lines(content: bytes) -> Converted:
    return Converted(_JSON_ESCAPES.sub(_unescaped, decode(content)))


def _unescaped(escapes: re.Match[str]) -> str:
    """Quotes and control characters stay escaped, so the text is still JSON."""
    try:
        return orjson.dumps(orjson.loads(f'"{escapes[0]}"')).decode()[1:-1]
    except orjson.JSONDecodeError:
        # Half of a surrogate pair is not a character, so it stays escaped.
        return escapes[0]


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
        yield markup_as_text(content) if "<table" in content.lower() else content.strip()


def read_rtf(content: bytes) -> Converted:
    from striprtf.striprtf import remove_pict_groups, rtf_to_text

    # The file names its code page, which the library applies only to bytes that are escaped.
    source = remove_pict_groups(content.decode("latin-1"))
    escaped = re.sub("[\x80-\xff]", lambda byte: f"\\'{ord(byte[0]):x}", source)
    # The library ends each cell with a bar, so a cell's end is first given a mark of its own.
    marked = re.sub(r"\\cell\b", "\ue000\\\\cell", escaped)
    marked = _RTF_SIDE_TEXT.sub(lambda group: "{ [note] " if group[1] else "{", marked)
    try:
        text: str = rtf_to_text(marked, errors="replace")
    except (ValueError, LookupError) as error:
        raise Unreadable(f"it is damaged RTF: {error}") from None
    # Characters outside the basic plane are written as two halves.
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return Converted(re.sub(r"(?m)(?:^.*\ue000\|$\n?)+", _rtf_table, text).replace("\ue000", " "))


def _rtf_table(rows: re.Match[str]) -> str:
    return "\n" + titled_table([row.split("\ue000|")[:-1] for row in rows[0].splitlines()]) + "\n\n"
