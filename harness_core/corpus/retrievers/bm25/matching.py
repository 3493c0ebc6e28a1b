"""Which lines of a passage match a query."""

import re
from itertools import chain, islice
from typing import NamedTuple

from harness_core.corpus.documents.pages import PAGE_MARK
from harness_core.corpus.retrievers.bm25.index import Bounds, Index
from harness_core.corpus.retrievers.bm25.periods import PER_YEAR, WHOLE_YEAR
from harness_core.corpus.retrievers.bm25.query import ParsedQuery
from harness_core.corpus.retrievers.bm25.terms import spellings

_MOST_WORDS = 48
_MOST_LINES = 6
# How many further lines are shown that match just as the best does, as in other sections of a table.
_MOST_TWINS = 2
_PHRASE_WEIGHT, _PERIOD_WEIGHT, _MONTH_OF_THE_YEAR_WEIGHT = 10, 3, 0.4
# Of a word that the title or the header has too.
_ANSWERED_WEIGHT = 0.3
_RULE = re.compile(rb"\| *:?-{3}[-:| ]*\n")
_FIGURE_CELL = re.compile(r" \| [^|A-Za-z]*[0-9]")
_LONG_WORD = re.compile(r"[^\W\d_]{4,}")
_LONG_NUMBER = re.compile(r"[0-9][0-9,.]+[0-9]")
# Lines of at least so many words are the same if they share this much of them. OCR garbles the rest.
_LEAST_WORDS, _SHARED_WORDS = 8, 0.8
_MOST_VERSIONS = 3

# A word of the query, or a period.
Wanted = str | int


class Line(NamedTuple):
    # From 0 in the whole text.
    number: int
    text: str
    # Where its rarest match begins.
    column: int
    # Whether the query asks for it by a period, or by a word that the title and the header lack.
    is_named: bool


class Match(NamedTuple):
    # Best first.
    lines: list[Line]
    # What these lines, the title and the header hold.
    covered: frozenset[Wanted]


class Matcher:
    """Works with substrings and not with terms, since it runs for every hit of every search."""

    def __init__(self, index: Index, query: ParsedQuery) -> None:
        self._index = index
        self._phrases = query.phrases
        self._periods = query.periods
        self.needles = list(dict.fromkeys(each for word in query.words for each in spellings(word)))[
            :_MOST_WORDS
        ]
        dates = {each for word in query.date_words for each in spellings(word)}
        self._undated_needles = [needle for needle in self.needles if needle not in dates]

    def match(self, passage: Bounds, most: int = _MOST_LINES) -> Match:
        """Lines are chosen one by one for what they add, so each row that the query names is among them."""
        index = self._index
        start, first_line = _body(index, passage)
        text = index.decoded(start, passage.end)
        folded, head = text.casefold(), index.head(passage).casefold()
        answered: set[Wanted] = {needle for needle in self.needles if needle in head}
        periods = (
            index.arrays.line_periods[first_line : passage.last_line + 1].tolist() if self._periods else []
        )

        # For each thing that is wanted: its weight, and the lines that hold it, with its column in each.
        found = self._dated_rows(periods)
        is_decided = bool(found) and all(len(lines) == 1 for _, lines in found.values())
        # Among dated rows, "May" and "1980" by themselves would only find other periods.
        for needle in self._undated_needles if any(periods) else self.needles:
            # Where a period has chosen the rows, a word of the title can only break a tie.
            if needle in answered and is_decided:
                continue
            if needle in folded and (lines := _lines_with(folded, needle)):
                found[needle] = (
                    (_ANSWERED_WEIGHT if needle in answered else 1) * (1 + 1 / len(lines)) / 2,
                    lines,
                )
        for phrase in self._phrases:
            if (written := phrase.pattern.search(folded)) and (lines := _lines_with(folded, written[0])):
                found[written[0]] = _PHRASE_WEIGHT, lines
        texts = text.split("\n")
        chosen: list[Line] = []
        waiting = dict(sorted(found.items(), key=lambda pair: -pair[1][0]))
        while len(chosen) < most and (best := _best_lines(waiting, texts, is_table=bool(passage.header_end))):
            held = [wanted for wanted, (_, lines) in waiting.items() if best[0] in lines]
            is_named = any(
                wanted not in answered and waiting[wanted][0] > _MONTH_OF_THE_YEAR_WEIGHT for wanted in held
            )
            if chosen and not is_named:
                break
            has_twins = is_named and not chosen
            for line in best[: min(1 + _MOST_TWINS, most) if has_twins else 1]:
                column = waiting[held[0]][1].get(line, 0)
                chosen.append(Line(first_line + line, texts[line], column, is_named))
            answered.update(held)
            waiting = {wanted: own for wanted, own in waiting.items() if wanted not in held}
        if not chosen or (
            passage.header_end and not chosen[0].is_named and not _FIGURE_CELL.search(chosen[0].text)
        ):
            chosen = _first_line(texts, first_line) or chosen
        return Match(chosen, frozenset(answered))

    def quoting(self, passage: Bounds) -> list[Line]:
        """The lines that each hold all the quoted phrases. Those with more of the other words come first."""
        if not self._phrases:
            return []
        start, first_line = _body(self._index, passage)
        found = []
        for number, text in enumerate(self._index.decoded(start, passage.end).split("\n"), first_line):
            folded = text.casefold()
            if (first := self._phrases[0].pattern.search(folded)) and all(
                each.pattern.search(folded) for each in self._phrases[1:]
            ):
                found.append(
                    (
                        -sum(needle in folded for needle in self.needles),
                        Line(number, text, first.start(), True),
                    )
                )
        return [line for _, line in sorted(found)]

    def _dated_rows(self, periods: list[int]) -> dict[Wanted, tuple[float, dict[int, int]]]:
        """The rows of each period. For a year that has no row of its own, its last month stands in."""
        found: dict[Wanted, tuple[float, dict[int, int]]] = {}
        present = set(periods)
        for period in self._periods:
            if period in present:
                found[period] = _PERIOD_WEIGHT, {line: 0 for line, own in enumerate(periods) if own == period}
            elif period % PER_YEAR == WHOLE_YEAR and (
                months := present.intersection(range(period - 12, period))
            ):
                found[period] = _MONTH_OF_THE_YEAR_WEIGHT, {periods.index(max(months)): 0}
        return found


class _Wording(NamedTuple):
    document: int
    words: frozenset[str]
    # What its passages hold of the query, and its figures in each version.
    covered: set[Wanted]
    versions: list[set[str]]


class Repeats:
    """Recognises a line of prose that another document has too, such as a footnote in every issue."""

    def __init__(self) -> None:
        self._seen: list[_Wording] = []

    def is_repeat(self, line: str, document: int, covered: frozenset[Wanted] = frozenset()) -> bool:
        """The first few versions with other figures are none, since they may be corrections."""
        words, figures = frozenset(_LONG_WORD.findall(line)), set(_LONG_NUMBER.findall(line))
        if len(words) < _LEAST_WORDS:
            return False
        for seen in self._seen:
            if seen.document != document and len(words & seen.words) >= _SHARED_WORDS * len(words):
                has_new_figures = len(seen.versions) < _MOST_VERSIONS and figures.difference(*seen.versions)
                if covered <= seen.covered and not has_new_figures:
                    return True
                seen.covered.update(covered)
                seen.versions.append(figures)
                return False
        self._seen.append(_Wording(document, words, set(covered), [figures]))
        return False


def _body(index: Index, passage: Bounds) -> tuple[int, int]:
    """The offset and the line at which a passage goes on below its title, its header and the rule."""
    if passage.header_end <= passage.start:
        return passage.start, passage.first_line
    start = index.text.find(b"\n", passage.header_end - 1, passage.end) + 1 or passage.end
    if rule := _RULE.match(index.text, start, passage.end):
        start = rule.end()
    return start, passage.first_line + index.text[passage.start : start].count(b"\n")


def _best_lines(
    found: dict[Wanted, tuple[float, dict[int, int]]], texts: list[str], *, is_table: bool
) -> list[int]:
    """Those with the highest score. Of rows, those with figures and the shortest labels come first."""
    scores: dict[int, float] = {}
    for weight, lines in found.values():
        for line in lines:
            scores[line] = scores.get(line, 0) + weight
    highest = max(scores.values(), default=0)
    best = sorted(line for line, score in scores.items() if score == highest)
    if is_table and len(best) > 1:
        best.sort(key=lambda line: (not _FIGURE_CELL.search(texts[line]), texts[line].find(" | ") // 10))
    return best


def _first_line(texts: list[str], first: int) -> list[Line]:
    """For a passage that matches by its title or header alone: its first row with figures, or first line."""
    is_row = (line for line, text in enumerate(texts) if _FIGURE_CELL.search(text))
    is_text = (line for line, text in enumerate(texts) if text.strip() and not text.startswith(PAGE_MARK))
    return [Line(first + line, texts[line], 0, False) for line in islice(chain(is_row, is_text), 1)]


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
