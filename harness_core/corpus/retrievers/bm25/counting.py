"""Counts the terms of some megabytes of text at once, with Arrow and sparse matrices.

Python code handles each distinct word only once, and never handles a plain number.
"""

from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from harness_core.corpus.retrievers.bm25.index import HEADER_END, HEADER_START, Numbers
from harness_core.corpus.retrievers.bm25.layout import Span, is_contents
from harness_core.corpus.retrievers.bm25.outline import Batch
from harness_core.corpus.retrievers.bm25.periods import FIRST_YEAR, LAST_YEAR, PER_YEAR, WHOLE_YEAR
from harness_core.corpus.retrievers.bm25.terms import (
    FIGURE,
    LOWEST_NUMBER_KEY,
    MARKS,
    MONTHS,
    SEPARATORS,
    Dated,
    terms_of,
)

_TITLE_WEIGHT = 4
_SHORT_HEADER_BYTES = 24
_MONTH_KEYS = [terms_of(month)[0] for month in MONTHS]
# These are pandas's empty cell and empty header. Each comes with the order in which to test its bytes, rarest
# first.
_FILLERS = {b"| nan |": (3, 0, 6, 2, 4, 1, 5), b"Unnamed: ": (0, 7, 1, 2, 3, 4, 5, 6, 8)}
_CONTENTS_KEYS = [terms_of(word)[-1] for word in ("contents", "page")]


class Counts(NamedTuple):
    # Sorted.
    keys: Numbers
    # How often each passage (row) holds each key (column).
    matrix: sparse.csc_array


class Rows(NamedTuple):
    """The table rows that hold a number."""

    lines: Numbers
    passages: Numbers
    # Equal for rows of equal terms, such as a row with a revision mark and its reprint without.
    fingerprints: Numbers
    periods: Numbers
    # The fingerprint of the title and the header of the row's table.
    heads: Numbers


def count(batch: Batch) -> tuple[list[Counts], Rows, list[int]]:
    """The counts of terms and of periods, the rows, and the passages that are tables of contents."""
    text, line_starts, spans = batch.text, batch.line_starts, batch.spans
    lines = _strings(text, line_starts)
    passage_of_line = np.searchsorted(spans[:, 0], line_starts[:-1], "right") - 1
    header_ends = spans[passage_of_line, HEADER_END]
    row_lines = np.flatnonzero((header_ends > 0) & (line_starts[:-1] >= header_ends))
    label_lengths = _values(pc.find_substring(lines, " | "))[row_lines].clip(1)

    # A unit is a line, or a part of one: a row's label, its other cells, or a piece of a long line.
    edges = distinct(np.concatenate([line_starts, spans.ravel(), line_starts[row_lines] + label_lengths]))
    words = pc.ascii_split_whitespace(_strings(_words_alone(text), edges))
    encoded = words.values.dictionary_encode()
    word_ids, unit_starts = _values(encoded.indices), _values(words.offsets)
    keys, terms_by_word, first_keys = _terms_by_word(encoded.dictionary)
    words_by_unit = sparse.csr_array(
        (np.ones(len(word_ids), np.float32), word_ids, unit_starts), shape=(len(words), len(first_keys))
    )

    label_units = np.searchsorted(edges, line_starts[row_lines])
    row_periods, dated_units, periods = _periods(
        word_ids,
        unit_starts,
        first_keys,
        _months(encoded.dictionary, first_keys),
        label_units,
        header_ends[row_lines],
    )
    period_keys, period_columns = np.unique(periods + Dated.MENTION.value, return_inverse=True)
    periods_by_unit = sparse.csr_array(
        (np.ones(len(periods), np.float32), (dated_units, period_columns)),
        shape=(len(words), len(period_keys)),
    )
    unit_spans = np.searchsorted(edges, spans)
    units = _units_by_passage(unit_spans, len(words))
    counts = [
        Counts(keys, (units @ words_by_unit @ terms_by_word).tocsc()),
        Counts(period_keys, (units @ periods_by_unit).tocsc()),
    ]

    cell_units = np.minimum(label_units + 1, len(words) - 1)
    hashes = words_by_unit @ _scrambled(first_keys)
    has_figures = (words_by_unit @ (first_keys >= LOWEST_NUMBER_KEY).astype(np.float32))[cell_units] > 0
    fingerprints = hashes[cell_units] + np.where(row_periods > 0, row_periods, hashes[label_units])
    sums = np.append(0, hashes.astype(np.int64).cumsum())[unit_spans[:, 2:]]
    heads = (sums[:, 1::2] - sums[:, ::2]).sum(axis=1).astype(np.int32)
    kept = row_lines[has_figures]
    rows = Rows(
        kept,
        passage_of_line[kept].astype(np.int32),
        fingerprints[has_figures].astype(np.int64),
        row_periods[has_figures].astype(np.uint16),
        heads[passage_of_line[kept]],
    )
    return counts, rows, _contents(batch, counts[0])


def distinct(values: Numbers) -> Numbers:
    """The distinct values, sorted. This is several times quicker than `np.unique`, which hashes first."""
    values = np.sort(values)
    return np.append(values[:1], values[1:][values[1:] != values[:-1]])


def _contents(batch: Batch, counts: Counts) -> list[int]:
    """Finds tables of contents, among those that say "contents" or "page" or have a very short header."""
    named = counts.matrix[:, np.flatnonzero(np.isin(counts.keys, _CONTENTS_KEYS))].indices
    header_lengths = batch.spans[:, HEADER_END] - batch.spans[:, HEADER_START]
    possible = distinct(np.append(named, np.flatnonzero(header_lengths < _SHORT_HEADER_BYTES)))
    possible = possible[header_lengths[possible] > 0]
    return [each for each in possible.tolist() if is_contents(batch.text, Span(*batch.spans[each].tolist()))]


def _values(array: pa.Array) -> Numbers:
    """`to_numpy` would import pandas, where that is installed."""
    return np.from_dlpack(array)


def _flags(mask: pa.Array) -> Numbers:
    return _values(mask.cast(pa.uint8())).view(bool)


def _array(numbers: Numbers) -> pa.Array:
    """`pa.array` too would import pandas."""
    return pa.Array.from_buffers(pa.int64(), len(numbers), [None, pa.py_buffer(numbers.astype(np.int64))])


def _strings(text: bytes | bytearray, edges: Numbers) -> pa.Array:
    buffers = [None, pa.py_buffer(edges.astype(np.int32)), pa.py_buffer(text)]
    return pa.Array.from_buffers(pa.string(), len(edges) - 1, buffers)


def _scrambled(keys: Numbers) -> Numbers:
    """Hashes small enough for a row's sum of them to be exact in a float."""
    mixed = keys.view(np.uint64)
    for _ in range(2):
        mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed >> np.uint64(20)).astype(np.float64)


def _words_alone(text: bytes) -> bytearray:
    """Replaces punctuation and pandas's fillers with spaces, so that all offsets stay the same."""
    words = bytearray(text).translate(SEPARATORS)
    codes, blanked = np.frombuffer(text, np.uint8), np.frombuffer(words, np.uint8)
    for filler, (first, *others) in _FILLERS.items():
        places = np.flatnonzero(codes[first : first + max(len(codes) - len(filler) + 1, 0)] == filler[first])
        for step in others:
            places = places[codes[places + step] == filler[step]]
        blanked[np.add.outer(places, np.arange(len(filler)))] = ord(" ")
    return words


def _terms_by_word(words: pa.Array) -> tuple[Numbers, sparse.csr_array, Numbers]:
    """The sorted keys, which of them each word has, and the one key by which rows are compared.

    For that last purpose `r53` is 53 and 3.10 is 3.1, as they are in a table.
    """
    figure_mask = pc.match_substring_regex(words, f"^{FIGURE}$")
    figures, is_figure = words.filter(figure_mask), _flags(figure_mask)
    digits = pc.replace_substring(pc.ascii_trim(figures, f"{MARKS}.,"), ",", "")
    values = _values(digits.cast(pa.float64()))
    # Figures such as 3.10 and p53 may mean more than their value, so they are treated as words.
    is_special = _flags(pc.ends_with(digits, "0")) & (values != np.floor(values))
    is_special |= _flags(pc.match_substring_regex(figures, f"^[{MARKS}][0-9]+[{MARKS}.,]*$"))
    is_number = is_figure.copy()
    is_number[is_figure] = ~is_special
    other_terms = list(map(terms_of, words.take(_array(np.flatnonzero(~is_number))).to_pylist()))
    sizes = np.ones(len(words), np.int32)
    sizes[~is_number] = list(map(len, other_terms))
    keys = np.empty(sizes.sum(), np.int64)
    is_value = is_number.repeat(sizes)
    keys[is_value] = values[~is_special].view(np.int64)
    keys[~is_value] = np.fromiter(chain.from_iterable(other_terms), np.int64)
    starts = np.concatenate([[0], sizes.cumsum()], dtype=np.int32)
    first_keys = np.append(keys, 0)[starts[:-1]] * (sizes > 0)
    first_keys[is_figure] = values.view(np.int64)
    keys, columns = np.unique(keys, return_inverse=True)
    entries = np.ones(len(columns), np.float32), columns.astype(np.int32), starts
    return keys, sparse.csr_array(entries, (len(words), len(keys))), first_keys


def _units_by_passage(spans: Numbers, unit_count: int) -> sparse.csr_array:
    """Each piece of a table counts the table's title and header, once."""
    start, end, title_start, title_end, header_start, header_end = spans.T
    firsts = np.stack([np.minimum(np.maximum(start, header_end), end), title_start, header_start], 1).ravel()
    sizes = np.stack([end, title_end, header_end], 1).ravel() - firsts
    ends = sizes.cumsum()
    units = np.arange(ends[-1]) + (firsts - ends + sizes).repeat(sizes)
    weights = np.tile(np.array([1, _TITLE_WEIGHT, 1], np.float32), len(spans)).repeat(sizes)
    starts = np.concatenate([[0], ends[2::3]], dtype=np.int32)
    return sparse.csr_array((weights, units.astype(np.int32), starts), shape=(len(spans), unit_count))


def _months(words: pa.Array, first_keys: Numbers) -> Numbers:
    """The month that each word names, or -1. In lower case, "may" and "march" name none."""
    months = np.full(len(first_keys), -1, np.int8)
    for month, key in enumerate(_MONTH_KEYS):
        months[first_keys == key] = month
    named = np.flatnonzero(months >= 0)
    months[named[_flags(pc.starts_with(words.take(_array(named)), "ma"))]] = -1
    return months


def _periods(
    word_ids: Numbers,
    unit_starts: Numbers,
    first_keys: Numbers,
    month_of: Numbers,
    label_units: Numbers,
    tables: Numbers,
) -> tuple[Numbers, Numbers, Numbers]:
    """Returns each table row's period (or 0), the units that name a month of a year, and those months.

    Tables print the year once for a run of months, so a bare month takes the last year above it.
    """
    values = first_keys.view(np.float64)
    year_of = np.where((values >= FIRST_YEAR) & (values <= LAST_YEAR), values, 0).astype(np.int32)

    def year_at(places: Numbers, units: Numbers) -> Numbers:
        is_inside = (places >= unit_starts[units]) & (places < unit_starts[units + 1])
        years: Numbers = year_of[word_ids.take(places, mode="clip")] * is_inside
        return years

    places = np.flatnonzero((month_of >= 0)[word_ids])
    units = np.searchsorted(unit_starts, places.astype(np.int32), "right") - 1
    months = month_of[word_ids[places]]
    years = np.zeros(len(places), np.int32)
    for step in (1, 2, -1):  # "June 1953", "June 30, 1953", "1953-June"
        years = np.where(years > 0, years, year_at(places + step, units))

    # A label's first word is the empty one before its bar.
    label_years = np.zeros(len(unit_starts), np.int32)
    for step in (3, 2, 1):
        found = year_at(unit_starts[label_units] + step, label_units)
        label_years[label_units[found > 0]] = found[found > 0]
    label_years[units[years > 0]] = years[years > 0]
    row_years = label_years[label_units]
    above = np.maximum.accumulate(np.where(row_years > 0, np.arange(len(label_units)), 0))
    carried = np.zeros(len(unit_starts), np.int32)
    label_months = np.full(len(unit_starts), -1, np.int8)
    label_months[units] = months
    is_sure = _keeps_order(row_years[above], label_months[label_units], above, tables)
    carried[label_units] = row_years[above] * ((tables[above] == tables) & is_sure)
    years = np.where(years > 0, years, carried[units])

    is_dated = years > 0
    units, periods = units[is_dated], (years * PER_YEAR + months)[is_dated]
    by_unit = np.where(label_years > 0, label_years * PER_YEAR + WHOLE_YEAR, 0)
    by_unit[units] = periods
    return by_unit[label_units], units, periods.astype(np.int64)


def _keeps_order(years: Numbers, months: Numbers, runs: Numbers, tables: Numbers) -> Numbers:
    """For each row, whether the year above it fits the order of the rows. `runs` names the row that has it.

    Where January follows December and the year does not rise by one, a year is wrong or was left out.
    """
    after = np.flatnonzero((months[:-1] == 11) & (months[1:] == 0) & (tables[:-1] == tables[1:])) + 1
    after = after[years[after] != years[after - 1] + 1]
    is_stated = runs[after] == after
    # Between two printed years, either may be the wrong one. A year that was left out spoils the rest.
    doubted_from = np.full(len(runs), len(runs))
    np.minimum.at(doubted_from, runs[after], after)
    doubted_from[runs[after[is_stated] - 1]] = 0
    is_sure: Numbers = np.arange(len(runs)) < doubted_from[runs]
    return is_sure
