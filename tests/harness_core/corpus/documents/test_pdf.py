import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness_core.corpus.documents import conversion
from harness_core.corpus.documents.converted import Unreadable
from harness_core.corpus.documents.pages import page_starts
from harness_core.corpus.documents.pdf.layout import page_text
from harness_core.corpus.documents.pdf.lines import Piece
from harness_core.corpus.documents.pdf.reader import read_pdf
from harness_core.corpus.source import CorpusSource
from harness_core.errors import BadInput
from tests.support.corpora import write_files
from tests.support.pdfs import PICTURE, drawn, pdf_of

ROWS = [["Port", "2022", "2023"], ["Oslo", "1,200", "(5.0)"], ["Bergen", "", "310"], ["Bodø", "7", "8"]]
TABLE = """\
| Port | 2022 | 2023 |
| --- | --- | --- |
| Oslo | 1,200 | (5.0) |
| Bergen |  | 310 |
| Bodø | 7 | 8 |"""


def first_page(*commands, **options):
    return read_pdf(pdf_of("".join(commands), **options)).text.removeprefix("--- PAGE 1 ---\n\n")


@pytest.mark.parametrize("order", ["rows", "columns", "shuffled"])
@pytest.mark.parametrize("turned", [False, True])
def test_a_table_keeps_its_cells_in_whatever_order_they_were_drawn(order, turned):
    places = [(row, column) for row in range(4) for column in range(3)]
    if order == "columns":
        places.sort(key=lambda place: place[1])
    elif order == "shuffled":
        random.Random(1).shuffle(places)
    commands = [
        drawn(ROWS[row][column], 100 + 14 * row, 72 + 120 * column, turned=True)
        if turned
        else drawn(ROWS[row][column], 72 + 120 * column, 700 - 14 * row)
        for row, column in places
    ]
    assert first_page(*commands) == TABLE


@pytest.mark.parametrize("figure_drop", [0, 6, 12])
def test_a_wrapped_cell_stays_in_its_row(figure_drop):
    commands = [drawn("Item", y=700), drawn("Price", 300, 700)]
    for y, (first, second, price) in [
        (680, ("Long Spring", "Kit", "45")),
        (648, ("Blue Lid", "Holder", "7")),
    ]:
        commands += [drawn(first, y=y), drawn(second, y=y - 12), drawn(price, 300, y - figure_drop)]
    expected = "| Item | Price |\n| --- | --- |\n| Long Spring Kit | 45 |\n| Blue Lid Holder | 7 |"
    assert first_page(*commands) == expected


def test_tall_text_beside_two_rows_does_not_run_their_figures_together():
    rows = [Piece("1,200", 0, 25, 0, 8), Piece("Title", 200, 260, 1, 15), Piece("345", 10, 25, 9, 8)]
    assert page_text(rows).split() == ["1,200", "Title", "345"]


def test_narrow_columns_stay_apart():
    commands = [drawn("Name"), drawn("City", 110), drawn("Anna", y=682), drawn("Oslo", 110, 682)]
    assert first_page(*commands) == "| Name | City |\n| --- | --- |\n| Anna | Oslo |"


def test_a_currency_sign_joins_its_own_figure():
    header = drawn("2022", 300) + drawn("2023", 370)
    row = [drawn(text, x, 686) for text, x in [("Sales", 72), ("$", 270), ("5,363 $", 300), ("4,869", 370)]]
    assert first_page(header, *row) == "|  | 2022 | 2023 |\n| --- | --- | --- |\n| Sales | $5,363 | $4,869 |"


def test_columns_of_prose_are_read_one_after_the_other():
    lines = {side: [f"the {side} column goes on in line {n}" for n in "abcde"] for side in ("west", "east")}
    commands = [
        drawn(lines[side][n], x, 700 - 12 * n) for n in range(5) for side, x in [("west", 72), ("east", 320)]
    ]
    assert first_page(*commands).split("\n") == [*lines["west"], "", *lines["east"]]


def test_a_hyphen_at_a_lines_end_stays_only_in_a_compound():
    lines = ["A long wait for the depre-", "ciation of long-", "term assets."]
    text = first_page(*(drawn(line, y=700 - 12 * number) for number, line in enumerate(lines)))
    assert text == "A long wait for the depreciation\nof long-term\nassets."


def test_filled_form_fields_are_read():
    fields = [
        "/FT/Tx/T(f1)/TU(Net income)/V(48,210)",
        "/FT/Tx/T(unfilled)",
        "/FT/Btn/T(Married)/V/Yes/AS/Yes/AP<</N<</Yes 4 0 R>>>>",
        "/FT/Btn/T(Blind)/V/Off/AS/Off/AP<</N<</Yes 4 0 R>>>>",
    ]
    assert first_page(drawn("Tax return"), fields=fields).endswith("\n\nNet income: 48,210\nMarried: Yes")


@pytest.mark.parametrize(
    "pages",
    [
        [drawn("Annual report of the harbour board"), PICTURE, PICTURE],
        [drawn("Receipts"), *[PICTURE.replace("792", "300")] * 2],
        [PICTURE + drawn(f"Scanned with ScanApp, page {number}", y=20) for number in range(3)],
    ],
)
def test_a_pdf_that_is_mostly_scans_is_refused(pages):
    with pytest.raises(Unreadable, match="of its 3 pages are scans"):
        read_pdf(pdf_of(*pages))


def test_one_page_with_a_background_is_a_scan_only_if_it_says_next_to_nothing():
    notice = "The harbour board meets on Monday to set next year's dues for all vessels"
    assert first_page(PICTURE, drawn(notice)) == notice
    with pytest.raises(Unreadable, match="scans"):
        first_page(PICTURE, drawn("Scanned with ScanApp"))


def test_a_few_scans_are_marked_and_noted_and_slides_with_a_background_are_none():
    slides = [PICTURE + drawn(title) for title in ("Sales rose sharply", "Costs fell again", "Next steps")]
    text, note = read_pdf(pdf_of(*slides, PICTURE, ""))
    assert note == "no text layer on 1 of its 5 pages"
    assert "--- PAGE 4 ---\n\n[This page is a picture" in text


def test_no_page_is_dropped_from_a_long_pdf():
    text = read_pdf(pdf_of(*(drawn(f"Sheet {number}") for number in range(1, 1003)))).text.encode()
    offset, page = page_starts(text)[-1]
    assert (page, text[offset:]) == (1002, b"--- PAGE 1002 ---\n\nSheet 1002")


def test_pdfs_convert_in_other_processes_and_each_bad_one_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(conversion, "_WORTH_PROCESSES_BYTES", 0)
    monkeypatch.setattr(conversion, "convert", None)
    monkeypatch.setenv("HARNESSGRID_CACHE", str(tmp_path / "cache"))
    files = {name: pdf_of(drawn(name)) for name in ("a.pdf", "b.pdf")}
    source = CorpusSource.of_files(write_files(tmp_path, files | {"cut.pdf": b"%PDF-1.4"}))
    texts = conversion.read_documents(source, ["b.pdf", "a.pdf", "cut.pdf"])
    assert [next(texts).split()[4], next(texts).split()[4]] == [b"b.pdf", b"a.pdf"]
    with pytest.raises(BadInput, match=r"cut\.pdf: it is damaged"):
        next(texts)


def test_corpora_of_one_pdf_each_convert_together(tmp_path, monkeypatch):
    monkeypatch.setattr(conversion, "_WORTH_PROCESSES_BYTES", 0)
    monkeypatch.setattr(conversion, "convert", None)
    monkeypatch.setenv("HARNESSGRID_CACHE", str(tmp_path / "cache"))
    files = write_files(tmp_path, {name: pdf_of(drawn(name)) for name in ("a.pdf", "b.pdf")})
    sources = [CorpusSource.of_files({name: path}) for name, path in files.items()]
    conversion.convert_together(sources)
    assert [next(conversion.read_documents(each, each.names)).split()[4] for each in sources] == [
        b"a.pdf",
        b"b.pdf",
    ]


PLACE = st.integers(0, 300)
WORDS = st.sampled_from(["12", "(3.5)", "$", "%", "2021", "Total", "•", "and so on it goes here", "7 $ 8"])


@given(st.lists(st.tuples(WORDS, PLACE, PLACE, st.sampled_from([0, 6, 10, 20])), max_size=30))
def test_no_layout_loses_a_character(placed):
    pieces = [Piece(text, x, x + 5 * len(text), y // 3, height) for text, x, y, height in placed]
    given_characters = Counter("".join(text for text, *_ in placed).replace(" ", ""))
    assert not given_characters - Counter(page_text(pieces))
