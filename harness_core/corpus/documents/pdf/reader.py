"""Reads a PDF's text and filled form fields, page by page, and finds the pages that are only scans."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from liteparse.parser import LiteParse
from liteparse.types import ParsedPage, ParseError, TextItem, WordBox

from harness_core.corpus.documents.converted import Converted, Unreadable
from harness_core.corpus.documents.pages import page_line
from harness_core.corpus.documents.pdf.layout import page_text
from harness_core.corpus.documents.pdf.lines import CELL_GAP, Piece

# The library stops silently at its limit, which is 1,000 pages unless it is given another.
_ALL_PAGES = 10**9
# A page with more text than this is not examined for being a scan.
_LONGEST_STAMP = 400
_MOST_WORDS_OF_A_LONE_STAMP = 10
_LEAST_SCAN_COVERAGE = 0.3
_BROKEN_WORD = re.compile(r"\b([^\W\d]{2,40})[-\xad]\n([a-zß-ÿ]+)(\S*) ?")
_HYPHEN_AT_LINE_END = re.compile(r"[-\xad]\n")
_MOST_WORDS_OF_CELLS = 6
_WORD = re.compile(r"[^\W\d]{2,}")
_CURRENCY = re.compile("[$€£¥]")
_SCAN_LINE = "[This page is a picture, and its text could not be read.]"


def read_pdf(content: bytes) -> Converted:
    try:
        texts = {page.page_num: "\n\n".join(filter(None, _parts(page))) for page in _pages(content)}
        scans = _scans(content, texts)
    except (ParseError, RuntimeError) as error:
        raise Unreadable(f"it is damaged or has a password. {error}") from None
    if not any(texts.values()):
        raise Unreadable("it has no text layer. Run OCR on it")
    share = f"{len(scans)} of its {len(texts)} pages"
    if len(scans) * 2 > len(texts):
        raise Unreadable(f"{share} are scans with no text layer. Run OCR on it")
    for number in scans:
        texts[number] = f"{_SCAN_LINE}\n{texts[number]}".strip()
    text = "\n\n".join(f"{page_line(number)}\n\n{text}" for number, text in texts.items())
    return Converted(_mend_broken_words(text), f"no text layer on {share}" if scans else "")


def _parser(**options: Any) -> LiteParse:
    return LiteParse(
        ocr_enabled=False, quiet=True, max_pages=_ALL_PAGES, preserve_very_small_text=True, **options
    )


def _pages(content: bytes) -> list[ParsedPage]:
    """The library's public `parse` copies every word into a Python object, which adds a third to the time.

    Its native objects have the same attributes, except that a form field's `type` is `field_type`.
    """
    parser = _parser(extract_form_fields=True, emit_word_boxes=True)
    try:
        pages: list[ParsedPage] = parser._native.parse_bytes(content).pages
    except Exception as error:  # The native code raises several kinds, as the public `parse` also assumes.
        raise ParseError(str(error)) from None
    return pages


def _parts(page: ParsedPage) -> Iterator[str]:
    """Upright text, then text that is turned, such as a wide table, then the form's fields."""
    by_turn: dict[int, list[Piece]] = defaultdict(list)
    for item in page.text_items:
        quarter_turns = round(item.rotation / 90) % 4
        by_turn[quarter_turns] += _pieces(item, quarter_turns)
    yield from (page_text(by_turn[turns]) for turns in sorted(by_turn))
    yield "\n".join(dict.fromkeys(filter(None, map(_filled_field, page.form_fields or []))))


def _pieces(item: TextItem, quarter_turns: int) -> list[Piece]:
    """The library joins cells that stand close together, so an item is cut where its words stand apart."""
    whole = _upright(item, quarter_turns)
    if len(words := item.words) < 2:
        return [whole] if whole.text else []
    widest_space = CELL_GAP * whole.height
    if not _WORD.search(whole.text):
        # A currency sign at a cell's left edge stands close to the figure of the cell before it.
        widest_space = -math.inf if _CURRENCY.search(whole.text) else widest_space
    elif len(words) > _MOST_WORDS_OF_CELLS:
        # Justified prose has wide spaces too.
        widest_space *= 2
    if not quarter_turns and not _has_a_gap(words, widest_space):
        return [whole]
    pieces: list[Piece] = []
    for word in words:
        piece = _upright(word, quarter_turns)
        if pieces and piece.left - pieces[-1].right <= widest_space:
            pieces[-1].text += f" {piece.text}"
            pieces[-1].right = piece.right
        elif piece.text:
            pieces.append(Piece(piece.text, piece.left, piece.right, whole.top, whole.height))
    return pieces if len(pieces) > 1 else [whole]


def _has_a_gap(words: list[WordBox], widest_space: float) -> bool:
    """Whether two words stand far apart. Most items are plain prose, so this check saves much work."""
    right = math.inf
    for word in words:
        if (left := word.x) - right > widest_space:
            return True
        right = left + word.width
    return False


def _upright(box: TextItem | WordBox, quarter_turns: int) -> Piece:
    left, top = box.x, box.y
    right, bottom = left + box.width, top + box.height
    for _ in range(quarter_turns):
        left, top, right, bottom = top, -right, bottom, -left
    return Piece(box.text.strip(), left, right, top, bottom - top)


def _filled_field(field: Any) -> str:
    value = ", ".join(field.selected_options) or field.value
    if field.field_type in ("checkbox", "radio", "radiobutton"):
        value = (field.export_value or "Yes") if field.checked else None
    return f"{field.alternate_name or field.name}: {value}" if value and value.strip() else ""


def _scans(content: bytes, texts: dict[int, str]) -> list[int]:
    """The pages that show a large picture or drawn letters, and have no text but a number or a stamp."""
    sparse = [str(number) for number, text in texts.items() if len(text) <= _LONGEST_STAMP]
    if not sparse:
        return []
    measured = _parser(target_pages=",".join(sparse)).is_complex(content)
    words = {
        page.page_number: set(_WORD.findall(texts[page.page_number]))
        for page in measured
        if page.page_number in texts and len(texts[page.page_number]) <= _LONGEST_STAMP
        if page.full_page_image or page.image_coverage > _LEAST_SCAN_COVERAGE or "vector-text" in page.reasons
    }
    # A stamp is known by being on many pages. On a single one, only its shortness tells it from a caption.
    if len(words) == 1:
        return [number for number, own in words.items() if len(own) <= _MOST_WORDS_OF_A_LONE_STAMP]
    uses = Counter(word for own in words.values() for word in own)
    stamp = {word for word, count in uses.items() if count * 2 > len(words)}
    return [number for number, own in words.items() if len(own - stamp) < 2]


def _mend_broken_words(text: str) -> str:
    """Joins words that were hyphenated at a line's end. "long-term" keeps its hyphen, as "long" is a word."""
    if not _HYPHEN_AT_LINE_END.search(text):
        return text
    paragraphs = text.split("\n\n")

    def replaced(replacement: str | Callable[[re.Match[str]], str]) -> str:
        """The pattern is slow, so it runs only on the few paragraphs that can match."""
        return "\n\n".join(
            _BROKEN_WORD.sub(replacement, each) if _HYPHEN_AT_LINE_END.search(each) else each
            for each in paragraphs
        )

    words = set(re.findall(r"\w+", " ".join(set(replaced(" ").lower().split()))))

    def mend(broken: re.Match[str]) -> str:
        start, end, rest = broken.groups()
        is_compound = start.lower() in words and (start + end).lower() not in words
        return start + "-" * is_compound + end + rest + "\n" * broken[0].endswith(" ")

    return replaced(mend)
