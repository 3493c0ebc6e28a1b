import re
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness_core.corpus.retrievers.bm25.layout import passages
from harness_core.corpus.retrievers.bm25.periods import PER_YEAR, date_of_name, periods_in
from harness_core.corpus.tokens import (
    MOST_BYTES_PER_TOKEN,
    Encoder,
    _encoding,
    count_tokens,
    extra_digit_tokens,
)
from harness_core.tools import Refused
from tests.support.corpora import corpus_of

HEAD = "Table 3.- Receipts\n\n(In millions of dollars)\n\n| Month | Customs |\n| --- | --- |\n"
ROWS = "".join(f"| {year}-Jan. | {year * 7} |\n| Feb. | {year * 9} |\n" for year in range(1750, 2050))
ONE_LINE = " ".join(f"wörd{number} 国债" for number in range(4000))
FILES = {
    "reports/table.txt": f"{HEAD}{ROWS}\n| Month | Excise |\n| --- | --- |\n| 1990 | 5 |\n\nThe end.\n",
    "line.txt": f"first\n{ONE_LINE}\nlast",
}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return corpus_of(tmp_path_factory.mktemp("corpus"), FILES)


def test_tokens_are_those_of_cl100k_base():
    assert count_tokens("tiktoken is great!") == 6
    assert count_tokens("<|endoftext|>") > 1
    assert count_tokens(" " * 2_000_000 + "x") > 0
    assert extra_digit_tokens("1234567 and 8") == 4


def test_a_read_gives_the_lines_and_counts_all_that_it_shows(corpus):
    excerpt = corpus.read("reports/table.txt", 1, 3, 100)
    assert (
        excerpt.text == "reports/table.txt, lines 1-3 of 612\nTable 3.- Receipts\n\n(In millions of dollars)"
    )
    assert (excerpt.start_line, excerpt.end_line, excerpt.tokens) == (1, 3, count_tokens(excerpt.text))


def test_a_read_inside_a_table_carries_its_title_unit_header_and_year(corpus):
    assert corpus.read("table", 508, 508, 500).text.splitlines()[1:] == [
        "[The table begins further up:]",
        "Table 3.- Receipts",
        "(In millions of dollars)",
        "| Month | Customs |",
        "(The next row is of 2000.)",
        "[Line 508:]",
        "| Feb. | 18000 |",
    ]


def test_a_block_that_continues_a_table_has_its_title_and_prose_has_none(corpus):
    assert "(In millions of dollars)\n| Month | Excise |\n" in corpus.read("table.txt", 610, 610, 500).text
    assert corpus.read("table.txt", 612, 9999, 500).text.splitlines()[1:] == ["The end."]


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("most_tokens", [301, 2500])
def test_following_the_notes_reads_everything_once_within_the_limit(corpus, name, most_tokens):
    seen, line, offset = "", 1, 0
    while True:
        excerpt = corpus.read(name, line, None, most_tokens, offset)
        assert excerpt.tokens == count_tokens(excerpt.text) <= most_tokens
        body = re.sub(r"(?s)^.*?\[Line \d+:\]\n", "", excerpt.text.partition("\n")[2])
        body, _, note = body.partition("\n[Cut to fit.")
        seen += body if "offset" in note else f"{body}\n"
        if not note:
            break
        line, offset = [*map(int, re.findall(r"\d+", note)), 0][:2]
    assert seen == corpus.text(name) == FILES[name].removesuffix("\n") + "\n"


def test_a_hit_deep_in_one_long_line_can_be_seen_and_read(corpus):
    [hit] = corpus.search('"wörd3456"')
    assert (hit.start_line, hit.end_line) == (2, 2)
    assert f"offset {hit.offset}" in corpus.describe([hit])
    assert "wörd3456" in corpus.describe([hit])
    assert "wörd3456" in corpus.read("line.txt", 2, 2, 2500, hit.offset).text


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (("lime.txt", 1, 2, 99), "Did you mean 'line.txt'"),
        (("../index.json", 1, 2, 99), "no document"),
        (("line.txt", 4, None, 99), "lines 1 to 3"),
        (("line.txt", -1, None, 99), "lines 1 to 3"),
        (("line.txt", 3, 2, 99), "lines 1 to 3"),
        (("line.txt", 1, 1, 99, 6), "no offset 6"),
        (("line.txt", 1, 1, 99, 10**30), "no offset"),
        (("line.txt", 1, 1, 5), "too few"),
    ],
)
def test_a_read_that_cannot_be_made_says_what_can(corpus, arguments, advice):
    with pytest.raises(Refused, match=advice):
        corpus.read(*arguments)


PARTS = [
    "\n",
    "Table 1\n",
    "| a | b |\n| --- | --- |\n",
    "| 1 | 2 |\n" * 300,
    "国" * 1500,
    "word " * 500,
    "|",
]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(PARTS), max_size=12))
def test_passages_are_short_and_hold_all_the_text_once(parts):
    text = ("".join(parts) + "\n").encode()
    pieces = [text[span.start : span.end].decode() for span in passages(text)]
    assert "".join("".join(pieces).split()) == "".join(text.decode().split())
    assert all(0 < len(piece.encode()) <= 4100 for piece in pieces)


@pytest.mark.parametrize(
    ("text", "periods"),
    [
        ("April, May and June 1987", [(1987, 4), (1987, 5), (1987, 6)]),
        ("Sept. 30, 2017 and fiscal 1944", [(2017, 9), (1944, 13)]),
        ("2015 through 2017", [(2015, 13), (2016, 13), (2017, 13)]),
        ("from December 1950 to February 1951 inclusive", [(1950, 12), (1951, 1), (1951, 2)]),
        ("June through August 1950", [(1950, 6), (1950, 7), (1950, 8)]),
        ("from 1950 to 1960", [(1950, 13), (1960, 13)]),
        ("1953 June", [(1953, 6)]),
        ("2020-06", [(2020, 6)]),
        ("What risks may affect revenue in 2023?", [(2023, 13)]),
        ("revenue in 2023 may fall", [(2023, 13)]),
        ("Theresa May and the march on Rome, 1922", [(1922, 13)]),
        ("sales in may 2023 and in May of 2024", [(2023, 5), (2024, 5)]),
        ("1980-May", [(1980, 5)]),
        ("inclusive growth in 2010 and 2020", [(2010, 13), (2020, 13)]),
        ("in 2010 and 2020, inclusive growth", [(2010, 13), (2020, 13)]),
        ("between 2010 and 2012, inclusive", [(2010, 13), (2011, 13), (2012, 13)]),
        ("2010 sales through stores against 2020", [(2010, 13), (2020, 13)]),
        ("fiscal 2020 through fiscal year 2022", [(2020, 13), (2021, 13), (2022, 13)]),
        ("NIKE_2023_10K", [(2023, 13)]),
        ("it may cost 11953 or 0.1953", []),
    ],
)
def test_periods_in_a_query(text, periods):
    assert periods_in(text) == [year * PER_YEAR + month - 1 for year, month in periods]


@pytest.mark.parametrize(
    "name",
    ["bulletin_1953_06.txt", "June 1953.pdf", "19530630.txt", "1999/1953-06-30_a1999.md", "1953/06/a.md"],
)
def test_the_date_in_a_name(name):
    assert divmod(date_of_name(name), PER_YEAR) == (1953, 5)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.text("\n\n\r\t \u00a0|.'sa1é国", max_size=120), st.integers(0, 60))
def test_encoding_stretch_by_stretch_gives_the_same_tokens(text, count):
    whole = _encoding().encode_ordinary(text[: count * MOST_BYTES_PER_TOKEN])
    with mock.patch("harness_core.corpus.tokens._LINES_PER_STRETCH", 1):
        assert Encoder().leading(text, count) == whole[:count]
        assert Encoder().count(text) == count_tokens(text)
