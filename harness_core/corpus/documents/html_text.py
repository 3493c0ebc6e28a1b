"""HTML as text: a paragraph for each block, and tables in Markdown with their cells as printed."""

import re
from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from lxml import etree

from harness_core.corpus.documents.tables import markdown_table

Element = Any

_PAGE_END = re.compile(r"</(?:body|html)\s*>", re.IGNORECASE)
_UNSEEN = frozenset({"script", "style", "template", "noscript", "svg", "xml"})
_STRUCK_OUT = frozenset({"del", "s", "strike"})
_HEADINGS = {f"h{level}": "#" * level + " " for level in range(1, 7)}
_BLOCKS = frozenset(
    {
        "address", "article", "aside", "blockquote", "body", "caption", "center", "dd", "details", "div",
        "dl", "dt", "figcaption", "figure", "footer", "form", "header", "hr", "li", "main", "nav", "ol",
        "option", "p", "pre", "section", "summary", "table", "td", "th", "title", "tr", "ul", *_HEADINGS,
    }
)  # fmt: skip
# Spans are repeated in each cell that they cover, so a small file could otherwise make a huge table.
_MOST_SPANNED_CHARACTERS = 20_000_000
_WIDEST_SPAN = 1000
_NUMBER = "data-list-number"


def html_to_text(html: str) -> str:
    """Raises `ValueError` if part of the text would be lost."""
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    # A browser shows what follows these tags, and the parser would drop it.
    root = etree.fromstring(_PAGE_END.sub("", html).encode(), parser)
    if fatal := parser.error_log.filter_from_fatals():
        raise ValueError(f"its HTML cannot be parsed at line {fatal[0].line}: {fatal[0].message}")
    if root is None:
        return ""
    for numbered in root.iter("ol"):
        _write_numbers(numbered)
    return "\n\n".join(_blocks(root))


def _write_numbers(numbered: Element) -> None:
    """Numbers a list's entries as a browser does, since a question may ask about "clause 3"."""
    start = numbered.get("start", "")
    first = int(start) if start.isdecimal() and len(start) < 10 else 1
    for number, entry in enumerate(numbered.iterchildren("li"), first):
        is_wrapped = len(entry) and entry[0].tag == "p" and not (entry.text or "").strip()
        # Setting an element's text fails on control characters, so the number is an attribute.
        (entry[0] if is_wrapped else entry).set(_NUMBER, f"{number}. ")


def _blocks(root: Element) -> Iterator[str]:
    words: list[str] = []
    prefix = ""
    walk = etree.iterwalk(root, events=("start", "end"))
    for event, element in walk:
        tag = element.tag
        if tag in _BLOCKS or (element is root and event == "end"):
            lines = (" ".join(line.split()) for line in "".join(words).split("\0"))
            if paragraph := "\n".join(filter(None, lines)):
                yield prefix + paragraph
            words, prefix = [], _HEADINGS.get(tag, "") if event == "start" else ""
        # Struck-out text is marked, so that it is not mistaken for a valid figure.
        if tag in _STRUCK_OUT:
            words.append("~~")
        if event == "end":
            words.append(element.tail or "")
        elif tag in _UNSEEN:
            walk.skip_subtree()
        elif tag == "input" and element.get("type", "text").lower() in ("text", "number", "date", "email"):
            words.append(f" {element.get('value', '')} ")
        elif tag == "pre":
            walk.skip_subtree()
            yield "".join(element.itertext()).strip("\n")
        # A table around other tables only lays out the page.
        elif tag == "table" and element.find(".//table") is None and len(element.findall(".//tr")) > 1:
            walk.skip_subtree()
            yield from filter(None, [_outside_cells(element), _table(element)])
        else:
            # A raised footnote mark must not become the last digit of a figure.
            words += {"br": "\0", "sup": "^"}.get(tag) or element.get(_NUMBER, ""), element.text or ""


def _cell_text(cell: Element) -> str:
    text = " ".join(_blocks(cell)) if len(cell) else cell.text or ""
    return text.strip()


def _outside_cells(table: Element) -> str:
    """The caption, and stray text, which a browser too puts above the table."""
    rest = deepcopy(table)
    rest.tag, rest.tail = "div", None
    etree.strip_elements(rest, "td", "th", with_tail=False)
    return " ".join(_blocks(rest))


def _span(cell: Element, name: str, most: int) -> int:
    value = cell.get(name, "").strip()
    return max(1, min(int(value), most)) if value.isdecimal() and len(value) < 10 else 1


def _table(table: Element) -> str:
    rows = table.findall(".//tr")
    grid: list[dict[int, str]] = [{} for _ in rows]
    header_rows = spanned = 0
    for number, row in enumerate(rows):
        cells = list(row.iter("td", "th"))
        column = 0
        for cell in cells:
            while column in grid[number]:
                column += 1
            text = _cell_text(cell)
            width, height = _span(cell, "colspan", _WIDEST_SPAN), _span(cell, "rowspan", len(rows) - number)
            spanned += (width * height - 1) * (len(text) + 3)
            if spanned > _MOST_SPANNED_CHARACTERS:
                raise ValueError(f"the merged cells of the table at line {table.sourceline} are too large")
            for covered in grid[number : number + height]:
                covered.update(dict.fromkeys(range(column, column + width), text))
            column += width
        is_header = row.getparent().tag == "thead" or all(
            cell.tag == "th" or not _cell_text(cell) for cell in cells
        )
        if is_header and header_rows == number:
            header_rows += 1
    if header_rows in (0, len(rows)):
        header_rows = 1

    width = max(max(row, default=-1) for row in grid) + 1
    header = [
        " > ".join(dict.fromkeys(filter(None, (row.get(column) for row in grid[:header_rows]))))
        for column in range(width)
    ]
    body = [
        [row.get(column, "") for column in range(max(row) + 1)]
        for row in grid[header_rows:]
        if any(row.values())
    ]
    return markdown_table(header, body) if width else ""
