"""What a hit shows of its passage: the title, the header and the lines that match best."""

from functools import lru_cache

from harness_core.corpus.reading import unprinted_year
from harness_core.corpus.retrievers.bm25.index import Bounds, Index
from harness_core.corpus.retrievers.bm25.layout import without_filler
from harness_core.corpus.retrievers.bm25.periods import PER_YEAR, WHOLE_YEAR
from harness_core.corpus.retrievers.bm25.query import ParsedQuery
from harness_core.corpus.retrievers.bm25.terms import spellings

_LINES_SHOWN = 3
_LEAST_SHARE_OF_BEST = 0.4
_TITLE_CHARACTERS = 200
_HEADER_CHARACTERS = 240
_LINE_CHARACTERS = 240
_MOST_WORDS = 48


class Snippets:
    """Works with substrings and not with terms, since it runs for every hit of every search."""

    def __init__(self, index: Index, query: ParsedQuery) -> None:
        self._index = index
        self._phrases = query.phrases
        self._needles = list(dict.fromkeys(each for word in query.words for each in spellings(word)))[
            :_MOST_WORDS
        ]
        # A row of the very period counts for most; a month of a year that was asked about, for less.
        self._period_scores = {
            period - WHOLE_YEAR + month: 0.5
            for period in query.periods
            if period % PER_YEAR == WHOLE_YEAR
            for month in range(12)
        } | dict.fromkeys(query.periods, 3.0)

    def title(self, passage: Bounds) -> str:
        title = self._index.decoded(passage.title_start, passage.title_end)
        return _clipped(" ".join(title.split()), _TITLE_CHARACTERS)

    def lines(self, passage: Bounds) -> list[str]:
        """Each after its number. A table's header comes first."""
        index = self._index
        start, first_line, shown = passage.start, passage.first_line, []
        if passage.header_end:
            shown.append(_header(index.text[passage.header_start : passage.header_end], self._needles))
        if passage.header_end > start:  # The rows begin below the rule under the header.
            start = index.text.find(b"\n", passage.header_end, passage.end) + 1 or passage.end
            first_line += index.text[passage.start : start].count(b"\n")
        text = index.decoded(start, passage.end)

        scores, columns = self._matches(text.casefold())
        if passage.header_end and self._period_scores:
            for line, period in enumerate(
                index.arrays.line_periods[first_line : passage.last_line + 1].tolist()
            ):
                if period in self._period_scores:
                    scores[line] = scores.get(line, 0) + self._period_scores[period]
        best = sorted(sorted(scores), key=scores.__getitem__, reverse=True)[:_LINES_SHOWN]
        best = [line for line in best if scores[line] >= scores[best[0]] * _LEAST_SHARE_OF_BEST]
        lines, before = text.split("\n"), index.first_lines[passage.document] - 1
        for line in sorted(best) or range(min(_LINES_SHOWN, len(lines))):
            if row := lines[line]:
                number, year = first_line + line - before, unprinted_year(index, first_line + line, row)
                shown.append(f"{number}{f' ({year})' if year else ''}: {_around(row, columns.get(line, 0))}")
        return shown

    def _matches(self, text: str) -> tuple[dict[int, float], dict[int, int]]:
        """For each line that matches: its score, and the column of the match that is rarest here."""
        found = [(_lines_with(text, needle), 1) for needle in self._needles if needle in text]
        for phrase in self._phrases:
            if match := phrase.pattern.search(text):
                found.append((_lines_with(text, match[0]), 10))
        scores: dict[int, float] = {}
        columns: dict[int, int] = {}
        for lines, weight in sorted(found, key=lambda pair: (pair[1], -len(pair[0]))):
            columns |= lines
            for line in lines:
                scores[line] = scores.get(line, 0) + weight * (1 + 1 / len(lines)) / 2
        return scores, columns


def _header(header: bytes, needles: list[str]) -> str:
    """Of a long one, the columns that match, with their places in a row."""
    cells, whole, folded = _header_forms(header)
    if len(whole) <= _HEADER_CHARACTERS:
        return whole
    places = {place for needle in needles if needle in folded for place in _cells_with(folded, needle)}
    matching, last_group = [], ""
    for place in sorted(places):
        group, _, own = cells[place].rpartition(" > ")
        matching.append(f"{place + 1}: {f'> {own}' if group and group == last_group else cells[place]}")
        last_group = group
    shown = f"Of {len(cells)} columns, {'; '.join(matching)}" if matching else whole
    return _clipped(shown, _HEADER_CHARACTERS)


@lru_cache(maxsize=4096)
def _header_forms(header: bytes) -> tuple[list[str], str, str]:
    """Its cells without the levels that are empty or repeated; them as a row; and that case-folded."""
    printed = without_filler(header.decode(errors="ignore")).strip("|\n").split("|")
    cells = [" > ".join(dict.fromkeys(filter(None, map(str.strip, cell.split(" > "))))) for cell in printed]
    whole = f"| {' | '.join(cells)} |"
    return cells, whole, whole.casefold()


def _cells_with(row: str, needle: str) -> list[int]:
    return [place for place, cell in enumerate(row.split("|")[1:]) if needle in cell]


def _lines_with(text: str, needle: str) -> dict[int, int]:
    """Where it first begins a word or is a whole number, as a column for each line."""
    columns = {}
    line = counted = 0
    is_number = needle[-1].isdigit()
    place = text.find(needle)
    while place >= 0:
        onward = place + len(needle)
        if is_number:
            is_whole = not (text[place - 1 : place].isdigit() or text[onward : onward + 1].isdigit())
        else:
            is_whole = not "a" <= text[place - 1 : place] <= "z"
        if is_whole:
            line += text.count("\n", counted, place)
            counted = place
            columns[line] = place - text.rfind("\n", 0, place) - 1
            onward = text.find("\n", place) + 1 or len(text)
        place = text.find(needle, onward)
    return columns


def _around(line: str, column: int) -> str:
    if len(line) <= _LINE_CHARACTERS or column < _LINE_CHARACTERS * 2 // 3:
        return _clipped(line, _LINE_CHARACTERS)
    return "..." + _clipped(line[column - _LINE_CHARACTERS // 3 :], _LINE_CHARACTERS)


def _clipped(text: str, characters: int) -> str:
    return text if len(text) <= characters else text[:characters] + "..."
