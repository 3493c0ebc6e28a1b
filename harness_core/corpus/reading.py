"""Reading lines of a document within a number of tokens."""

from harness_core.corpus.excerpt import Excerpt
from harness_core.corpus.retrievers.bm25.index import Index
from harness_core.corpus.retrievers.bm25.layout import character_start, without_filler
from harness_core.corpus.retrievers.bm25.periods import PER_YEAR, WHOLE_YEAR
from harness_core.corpus.tokens import MOST_BYTES_PER_TOKEN, Encoder, first_tokens, text_of
from harness_core.tools import Refused


def read_lines(
    index: Index, document: int, start_line: int | None, end_line: int | None, most_tokens: int, offset: int
) -> Excerpt:
    name, first = index.names[document], index.first_lines[document]
    line_count, line_starts = index.first_lines[document + 1] - first, index.arrays.line_starts
    start_line = start_line or 1
    last_line = line_count if end_line is None else min(end_line, line_count)
    if not 1 <= start_line <= last_line:
        raise Refused(
            f"{name} has lines 1 to {line_count}. Give a start_line in that range, and no end_line before it."
        )
    start, end = int(line_starts[first + start_line - 1]) + offset, int(line_starts[first + last_line])
    if offset < 0 or start >= line_starts[first + start_line]:
        raise Refused(f"Line {start_line} of {name} has no offset {offset}. Leave the offset out.")
    start = character_start(index.text, start)

    lead_in = first_tokens(_lead_in(index, start, first + start_line - 1), most_tokens // 2)
    if lead_in:
        lead_in = f"[The table begins further up:]\n{lead_in}\n[Line {start_line}:]\n"

    encoder = Encoder()

    def excerpt(body: str) -> Excerpt:
        stop = start + len(body.encode())
        reached = start_line + body.count("\n", 0, -1)
        shown = without_filler(body.removesuffix("\n"))
        text = f"{name}, lines {start_line}-{reached} of {line_count}\n{lead_in}{shown}"
        if stop < end and body.endswith("\n"):
            text += f"\n[Cut to fit. Go on with start_line={reached + 1}.]"
        elif stop < end:
            onward = stop - line_starts[first + reached - 1]
            text += f"\n[Cut to fit. Go on with start_line={reached}, offset={onward}.]"
        return Excerpt(name, start_line, reached, text, encoder.count(text))

    longest = index.decoded(start, min(end, start + most_tokens * MOST_BYTES_PER_TOKEN))
    tokens = encoder.leading(longest, most_tokens)
    while body := text_of(tokens):
        result = excerpt(body[: body.rfind("\n") + 1] or body)
        if result.tokens <= most_tokens:
            return result
        del tokens[most_tokens - result.tokens :]
    raise Refused(f"Only {most_tokens} tokens may be read, which is too few. Answer from what you have.")


def _lead_in(index: Index, start: int, line: int) -> str:
    """Gives a read that starts inside a table its title and header, and the year of its first row."""
    passage = index.passage_at(start)
    if passage is None:
        return ""
    lead_in = without_filler(index.lead_in(passage, start))
    if year := unprinted_year(index, line, index.decoded(start, start + 40)):
        lead_in += f"\n(The next row is of {year}.)"
    return lead_in


def unprinted_year(index: Index, line: int, row: str) -> int | None:
    """The year of a row that names only its month."""
    year, month = divmod(index.arrays.line_periods.item(line), PER_YEAR)
    return year if year and month != WHOLE_YEAR and str(year) not in row.partition(" | ")[0] else None
