"""Shortens a table's title, header and rows, and a line of prose, around what the query names."""

import re
from collections.abc import Sequence
from functools import lru_cache

from harness_core.corpus.documents.tables import without_dot_leaders
from harness_core.corpus.retrievers.bm25.layout import without_filler

_TITLE_CHARACTERS, _BRIEF_TITLE_CHARACTERS = 200, 80
_HEADER_CHARACTERS = 160
# A query word that the title also holds says little about which column is wanted, so it weighs less.
_ANSWERED_WEIGHT = 0.3
_ROW_CHARACTERS = 240
_LINE_CHARACTERS = 240
_SOURCE = re.compile(r"[.,;]? ?[(\[]?\bSources?:.*")
_UNIT = re.compile(r" ?[(\[]in [^()\[\]]*[)\]]?$", re.IGNORECASE)
# A cell that spans columns is repeated in each.
_REPEATED_CELL = re.compile(r"(\| [^|0-9]{5}[^|]*+)\1+(?=\|)")
_WORD = re.compile(r"[^\W\d]|[0-9]{4}")


@lru_cache(maxsize=4096)
def title_forms(title: bytes) -> tuple[str, str]:
    """Returns a title with and without its unit. A long one loses its middle, as dates come last."""
    full = _SOURCE.sub("", " ".join(title.decode(errors="ignore").split()))
    if (unit := _UNIT.search(full)) and unit[0][-1] not in ")]":
        full += ")" if "(" in unit[0] else "]"
    brief = full[: unit.start()] if unit and unit.start() else full
    return _without_middle(full, _TITLE_CHARACTERS), _without_middle(brief, _BRIEF_TITLE_CHARACTERS)


def short_header(header: bytes, needles: Sequence[str], title: str) -> str:
    """Shortens a long header to the best-matching columns, with their positions. Drops one without words."""
    cells, folded, whole = _header_forms(header)
    if len(whole) <= _HEADER_CHARACTERS:
        return whole if _WORD.search(whole) else ""
    scores, title = [0.0] * len(cells), title.casefold()
    for needle in needles:
        places = [place for place, cell in enumerate(folded) if place and needle in cell]
        for place in places:
            scores[place] += (_ANSWERED_WEIGHT if needle in title else 1) / len(places)
    chosen: list[int] = []
    room = _HEADER_CHARACTERS
    for place in sorted(range(len(cells)), key=lambda place: (-scores[place], len(cells[place]))):
        if scores[place] > max(scores) / 3 and (not chosen or len(cells[place]) < room):
            chosen.append(place)
            room -= len(cells[place])
    matching, last_group = [], ""
    for place in sorted(chosen):
        group, _, own = cells[place].rpartition(" > ")
        name = f"> {own}" if group and group == last_group else cells[place]
        matching.append(
            f"{place + 1}: {name if len(name) < _ROW_CHARACTERS else '...' + name[-_ROW_CHARACTERS:]}"
        )
        last_group = group
    return (
        f"Of {len(cells)} columns, {'; '.join(matching)}" if matching else _clipped(whole, _HEADER_CHARACTERS)
    )


def short_row(row: str, column: int = 0) -> str:
    """`column` is where the match is. A row that must be cut before it keeps its label."""
    if len(row) > 4 * _ROW_CHARACTERS or len(tidy := _tidy(row)) > _ROW_CHARACTERS:
        if column > _ROW_CHARACTERS * 2 // 3:
            return f"{_clipped(row.partition(' | ')[0], _ROW_CHARACTERS // 3)} | {short_line(row, column)}"
        tidy = _tidy(row[: 4 * _ROW_CHARACTERS])
    return _clipped(tidy, _ROW_CHARACTERS)


def short_line(line: str, column: int) -> str:
    if len(line) <= _LINE_CHARACTERS or column < _LINE_CHARACTERS * 2 // 3:
        return _clipped(line, _LINE_CHARACTERS)
    return "..." + _clipped(line[column - _LINE_CHARACTERS // 3 :], _LINE_CHARACTERS)


def _tidy(row: str) -> str:
    row = without_dot_leaders(row).replace("| nan |", "| |")
    return _REPEATED_CELL.sub(r"\1", row.replace("| nan |", "| |"))


@lru_cache(maxsize=4096)
def _header_forms(header: bytes) -> tuple[list[str], list[str], str]:
    """Returns a header's cells without empty or repeated levels: as they are, case-folded, and as a row."""
    text = without_filler(header.decode(errors="ignore"))
    rows = [row.strip().removeprefix("|").removesuffix("|").split("|") for row in text.splitlines()]
    levels = (" > ".join(column).split(" > ") for column in zip(*rows, strict=False))
    cells = [
        " > ".join(dict.fromkeys(name for name in map(str.strip, own) if name not in ("", "nan")))
        for own in levels
    ]
    return cells, [cell.casefold() for cell in cells], f"| {' | '.join(cells)} |"


def _without_middle(text: str, characters: int) -> str:
    if len(text) <= characters:
        return text
    return f"{text[: characters * 2 // 3].rsplit(' ', 1)[0]} ... {text[-characters // 3 :].split(' ', 1)[-1]}"


def _clipped(text: str, characters: int) -> str:
    return text if len(text) <= characters else text[:characters] + "..."
