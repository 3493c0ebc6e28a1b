"""Writes out the hits of a search. The best are shown in full, and the rest show only what is new."""

from harness_core.corpus.passages import Passage, Passages
from harness_core.corpus.reading import unprinted_year
from harness_core.corpus.results.rows import figures_of, has_changed
from harness_core.corpus.results.snippets import short_header, short_line, short_row, title_forms
from harness_core.corpus.retrievers.bm25.index import Bounds
from harness_core.corpus.retrievers.bm25.matching import Line, Wanted
from harness_core.corpus.retrievers.bm25.query import ParsedQuery
from harness_core.corpus.retrievers.bm25.repeats import Repeats

# The first two hits are shown in full. So is a third, if it has a word or a period that they lack.
_ALWAYS_IN_FULL, _MOST_IN_FULL = 2, 3
_MOST_QUOTING_LINES = 8
# A hit that holds less than this share of the words that another holds gets no rows.
_LEAST_COVERAGE = 0.6
# Finding a row's last print is slow. After this many rows, it is done only for hits that are shown in full.
_MOST_FOLLOWED = 3


class Listing:
    """Lists the hits of one search, and remembers what it has shown so as not to repeat it."""

    def __init__(self, passages: Passages, query: ParsedQuery) -> None:
        self._index = passages.text_index
        self._prints = passages.prints
        self._matcher = passages.ranker.matcher(query)
        self._repeats = Repeats()
        self._in_full = self._followed = 0
        self._covered: list[frozenset[Wanted]] = []
        # The headers, rows and figures of rows that were shown.
        self._seen: set[object] = set()
        self._last_title = ""

    def add(self, hit: Passage) -> str:
        bounds = self._index.bounds(hit.number)
        is_table = bool(bounds.header_end)
        lines, covered, _ = self._matcher.match(bounds)
        is_weaker = any(covered < other for other in self._covered)
        is_far_weaker = is_weaker and len(covered) < _LEAST_COVERAGE * max(map(len, self._covered))
        is_wanted = covered.difference(*self._covered) or (self._in_full < _ALWAYS_IN_FULL and not is_weaker)
        self._covered.append(covered)
        is_in_full = bool(is_wanted) and self._in_full < _MOST_IN_FULL
        if not is_in_full:
            lines = [line for line in lines if line.is_named and not is_far_weaker]
            lines = lines[:1] if is_weaker or not is_table else lines
        quoting = self._matcher.quoting(bounds)
        # A line that holds the quoted text is always shown, or at least named by its number.
        if quoting and not is_table:
            lines = sorted(line for line in quoting[:_MOST_QUOTING_LINES] if self._is_new(line.text))
        else:
            lines = sorted(line for line in lines if self._is_news(line, bounds))
        is_in_full = is_in_full and (bool(lines) or not self._in_full)
        self._in_full += is_in_full

        place = f"{hit.document}, lines {hit.start_line}-{hit.end_line}"
        shown = [f"{place}, offset {hit.offset}" if hit.offset else place]
        if is_table:
            shown += self._head(bounds, is_in_full)
        before = self._index.first_lines[bounds.document] - 1
        for line in lines:
            if not is_table:
                shown.append(f"{line.number - before}: {short_line(line.text, line.column)}")
                continue
            year = unprinted_year(self._index, line.number, line.text)
            shown.append(
                f"{line.number - before}{f' ({year})' if year else ''}: {short_row(line.text, line.column)}"
            )
            if line.is_named and (is_in_full or (not is_weaker and self._followed < _MOST_FOLLOWED)):
                self._followed += 1
                shown.append(self._last_print(hit.number, line))
        if others := sorted({line.number for line in quoting} - {line.number for line in lines}):
            numbers = ", ".join(str(number - before) for number in others)
            shown.append(
                f"The quoted text is {'also ' * bool(lines)}on line{'s' * (len(others) > 1)} {numbers}."
            )
        return "\n".join(filter(None, shown))

    def _head(self, bounds: Bounds, is_in_full: bool) -> list[str]:
        index = self._index
        full, brief = title_forms(index.text[bounds.title_start : bounds.title_end])
        is_same, self._last_title = brief and full == self._last_title, full
        if not is_in_full:
            return ["(same title)" if is_same else brief]
        return [
            full,
            short_header(index.text[bounds.header_start : bounds.header_end], self._matcher.needles, full),
        ]

    def _last_print(self, passage: int, line: Line) -> str:
        if not (last := self._prints.last(passage, line.number)):
            return ""
        if last.row.line == line.number:
            return "This is the row's last print." if last.is_certain else ""
        document = self._index.bounds(last.row.passage).document
        place = f"{self._index.names[document]} line {last.row.line - self._index.first_lines[document] + 1}"
        if not has_changed(line.text, last.row.text):
            return f"Last print: {place}, unchanged."
        if not self._is_new((last.row.line,)):
            return f"Last print: {place}, changed as shown above."
        self._seen.add(last.row.figures)
        return f"Last print: {place}, changed: {short_row(last.row.text)}"

    def _is_news(self, line: Line, bounds: Bounds) -> bool:
        """Whether the line is unlike those shown. Rows are compared by figures if they have over two."""
        if not bounds.header_end:
            return not self._repeats.is_repeat(line.text, bounds.document)
        return self._is_new(figures if len(figures := figures_of(line.text)) > 2 else line.text)

    def _is_new(self, shown: object) -> bool:
        is_new = shown not in self._seen
        self._seen.add(shown)
        return is_new
