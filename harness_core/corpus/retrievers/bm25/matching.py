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
_MOST_ROWS, _MOST_PROSE_LINES = 6, 3
# How many further lines are shown if they match as well as the best, as in other sections of a table.
_MOST_TWINS = 2
_PHRASE_WEIGHT, _PERIOD_WEIGHT, _MONTH_OF_THE_YEAR_WEIGHT = 10, 3, 0.4
# The weight of a word that the title or the header holds too.
_ANSWERED_WEIGHT = 0.3
_RULE = re.compile(rb"\| *:?-{3}[-:| ]*\n")
_FIGURE_CELL = re.compile(r" \| [^|A-Za-z]*[0-9]")

# A word of the query, or a period.
Wanted = str | int
# For each thing that is wanted: its weight, and the lines that hold it, with its column in each.
_Found = dict[Wanted, tuple[float, dict[int, int]]]


class Line(NamedTuple):
    # Counted from 0 through the whole corpus.
    number: int
    text: str
    # Where its rarest match begins.
    column: int
    # Whether the query asks for it by a period, or by a word that the title and the header lack.
    is_named: bool


class Match(NamedTuple):
    # Best first.
    lines: list[Line]
    # The parts of the query that these lines, the title and the header hold.
    covered: frozenset[Wanted]
    # The parts that the best line, the title and the header hold.
    covered_by_best: frozenset[Wanted]


class Matcher:
    """Matches lines against one query. It looks for substrings, since finding terms would be too slow."""

    def __init__(self, index: Index, query: ParsedQuery) -> None:
        self._index = index
        self._phrases = query.phrases
        self._periods = query.periods
        self.needles = list(dict.fromkeys(each for word in query.words for each in spellings(word)))[
            :_MOST_WORDS
        ]
        dates = {each for word in query.date_words for each in spellings(word)}
        self._undated_needles = [needle for needle in self.needles if needle not in dates]
        # Ranking the passages and describing the hits both ask about the same passages.
        self._matches: dict[Bounds, Match] = {}

    def match(self, passage: Bounds) -> Match:
        if passage not in self._matches:
            self._matches[passage] = self._choose_lines(passage)
        return self._matches[passage]

    def _choose_lines(self, passage: Bounds) -> Match:
        """Chooses each line for what it adds to the earlier ones, so that every row asked for is shown."""
        index, is_table = self._index, bool(passage.header_end)
        start, first_line = _body(index, passage)
        text = index.decoded(start, passage.end)
        head = index.head(passage).casefold() if is_table else ""
        answered: set[Wanted] = {needle for needle in self.needles if needle in head} if head else set()
        periods = (
            index.arrays.line_periods[first_line : passage.last_line + 1].tolist() if self._periods else []
        )
        waiting = self._find(text.casefold(), periods, answered)
        texts, most = text.split("\n"), _MOST_ROWS if is_table else _MOST_PROSE_LINES
        chosen: list[Line] = []
        covered_by_best = frozenset(answered)
        while waiting and len(chosen) < most:
            best = _best_lines(waiting, texts, is_table=is_table)
            held, is_named = [], False
            for wanted, (weight, lines) in waiting.items():
                if best[0] in lines:
                    held.append(wanted)
                    is_named = is_named or (weight > _MONTH_OF_THE_YEAR_WEIGHT and wanted not in answered)
            if chosen and not is_named:
                break
            answered.update(held)
            if not chosen:
                covered_by_best = frozenset(answered)
            columns = waiting[held[0]][1]
            for line in best[: 1 + _MOST_TWINS if is_named and not chosen else 1]:
                chosen.append(Line(first_line + line, texts[line], columns.get(line, 0), is_named))
            for wanted in held:
                del waiting[wanted]
        if not chosen or (is_table and not chosen[0].is_named and not _FIGURE_CELL.search(chosen[0].text)):
            chosen = _first_line(texts, first_line) or chosen
        return Match(chosen, frozenset(answered), covered_by_best)

    def _find(self, folded: str, periods: list[int], answered: set[Wanted]) -> _Found:
        """Where a passage holds each part of the query, with the weightiest part first.

        `periods` has the period of each line, and `answered` what the title and the header hold already.
        """
        is_dated = any(periods)
        found = self._dated_rows(periods) if is_dated else {}
        is_decided = bool(found) and all(len(lines) == 1 for _, lines in found.values())
        # Among dated rows, "May" and "1980" by themselves would only find other periods.
        for needle in self._undated_needles if is_dated else self.needles:
            # Where a period has chosen the rows, a word of the title could only break a tie.
            if is_decided and needle in answered:
                continue
            if needle in folded and (lines := _lines_with(folded, needle)):
                rarity = (1 + 1 / len(lines)) / 2
                found[needle] = _ANSWERED_WEIGHT * rarity if needle in answered else rarity, lines
        for phrase in self._phrases:
            if (written := phrase.pattern.search(folded)) and (lines := _lines_with(folded, written[0])):
                found[written[0]] = _PHRASE_WEIGHT, lines
        return dict(sorted(found.items(), key=lambda pair: -pair[1][0])) if len(found) > 1 else found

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

    def _dated_rows(self, periods: list[int]) -> _Found:
        """The rows of each period. For a year that has no row of its own, its last month stands in."""
        found: _Found = {}
        present = set(periods)
        for period in self._periods:
            if period in present:
                found[period] = _PERIOD_WEIGHT, {line: 0 for line, own in enumerate(periods) if own == period}
            elif period % PER_YEAR == WHOLE_YEAR and (
                months := present.intersection(range(period - 12, period))
            ):
                found[period] = _MONTH_OF_THE_YEAR_WEIGHT, {periods.index(max(months)): 0}
        return found


def _body(index: Index, passage: Bounds) -> tuple[int, int]:
    """The offset and the line at which a passage goes on below its title, its header and the rule."""
    if passage.header_end <= passage.start:
        return passage.start, passage.first_line
    start = index.text.find(b"\n", passage.header_end - 1, passage.end) + 1 or passage.end
    if rule := _RULE.match(index.text, start, passage.end):
        start = rule.end()
    return start, passage.first_line + index.text[passage.start : start].count(b"\n")


def _best_lines(found: _Found, texts: list[str], *, is_table: bool) -> list[int]:
    """The lines with the highest score. In a table, rows with figures and short labels come first."""
    scores: dict[int, float] = {}
    for weight, lines in found.values():
        for line in lines:
            scores[line] = scores.get(line, 0) + weight
    if len(scores) == 1:
        return list(scores)
    highest = max(scores.values())
    best = sorted([line for line, score in scores.items() if score == highest])
    if is_table and len(best) > 1:
        best.sort(key=lambda line: (not _FIGURE_CELL.search(texts[line]), texts[line].find(" | ") // 10))
    return best


def _first_line(texts: list[str], first: int) -> list[Line]:
    """A passage that matches only by its title or header shows its first row of figures, or first line."""
    is_row = (line for line, text in enumerate(texts) if _FIGURE_CELL.search(text))
    is_text = (line for line, text in enumerate(texts) if text.strip() and not text.startswith(PAGE_MARK))
    return [Line(first + line, texts[line], 0, False) for line in islice(chain(is_row, is_text), 1)]


def _lines_with(text: str, needle: str) -> dict[int, int]:
    """For each line, the first column at which the needle begins a word or is a whole number."""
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
