import datetime
import io
import json
import zipfile
from email.message import EmailMessage

import docx
import openpyxl
import pptx
import pytest

from harness_core.corpus.documents import sheets
from harness_core.corpus.documents.conversion import reading_report
from harness_core.corpus.documents.converted import Unreadable
from harness_core.corpus.documents.formats import convert
from harness_core.corpus.retrievers.bm25.retriever import BM25
from harness_core.corpus.source import CorpusSource
from harness_core.errors import BadInput
from tests.support.corpora import corpus_of, write_files
from tests.support.pdfs import drawn, pdf_of

ROWS = [["Port", "Tonnes"], ["Oslo", "1,200"], ["Bodø", "310"]]
TABLE = "| Port | Tonnes |\n| --- | --- |\n| Oslo | 1,200 |\n| Bodø | 310 |"


def saved(document):
    content = io.BytesIO()
    document.save(content)
    return content.getvalue()


def fill(table):
    for row, cells in enumerate(ROWS):
        for column, text in enumerate(cells):
            table.cell(row, column).text = text


def test_a_word_file_keeps_its_headings_numbering_footnote_marks_and_tables():
    document = docx.Document()
    document.add_heading("Harbours")
    document.add_paragraph("Dues are 40", style="List Number").add_run("1").font.superscript = True
    document.add_paragraph("Pay <b> at once", style="List Number")
    fill(document.add_table(3, 2))
    expected = f"# Harbours\n\n1. Dues are 40^1\n\n2. Pay <b> at once\n\n{TABLE}"
    assert convert(saved(document), ".docx").text == expected


def test_a_word_file_keeps_the_shape_of_an_equation_and_marks_what_is_struck_out():
    document = docx.Document()
    document.add_paragraph("Fee 5 ").add_run("4").font.strike = True
    one, two, x = (f"<m:r><m:t>{text}</m:t></m:r>" for text in "12x")
    half = f"<m:f><m:num>{one}</m:num><m:den>{two}</m:den></m:f>"
    square = f"<m:sSup><m:e>{x}</m:e><m:sup>{two}</m:sup></m:sSup>"
    equation = f"<m:oMath {docx.oxml.ns.nsdecls('m')}>{half}{square}</m:oMath>"
    document.add_paragraph()._p.append(docx.oxml.parse_xml(equation))
    assert convert(saved(document), ".docx").text == "Fee 5 ~~4~~\n\n(1)/(2)x^(2)"


def test_text_beside_the_main_text_is_kept():
    book = openpyxl.Workbook()
    book.active["B2"].comment = openpyxl.comments.Comment("Restated", "Ann")
    assert convert(saved(book), ".xlsx").text == "# Comments\n\nB2: Restated"
    box = rb"{\shp{\*\shpinst{\sp{\sn fFlipH}{\sv 0}}{\shptxt Draft }}{\shprslt Draft}}"
    assert convert(rb"{\rtf1 %sFee{\footnote Net}}" % box, ".rtf").text == "Draft Fee [note] Net"
    assert convert(b'Fee<input value="5"><input type="hidden" value="x">', ".html").text == "Fee 5"
    message = EmailMessage()
    message.set_content("See the table.")
    message.add_alternative("<img src=a.png>", subtype="html")
    message.add_attachment("Port,Tonnes\nOslo,4", subtype="csv")
    text = convert(message.as_bytes(), ".eml").text
    assert text.startswith("See the table.")
    assert text.endswith("| Oslo | 4 |")


def test_a_slide_is_a_page_with_its_table_and_notes():
    deck = pptx.Presentation()
    first, _, third = (deck.slides.add_slide(deck.slide_layouts[layout]) for layout in (5, 6, 5))
    first.shapes.title.text, third.shapes.title.text = "Harbours", "Freight"
    fill(third.shapes.add_table(3, 2, 0, 2_000_000, 4_000_000, 1_000_000).table)
    third.notes_slide.notes_text_frame.text = "Figures are final"
    expected = (
        f"--- PAGE 1 ---\n\n## Harbours\n\n--- PAGE 3 ---\n\n## Freight\n\n{TABLE}\n\nFigures are final"
    )
    assert convert(saved(deck), ".pptx").text == expected


def test_a_workbook_gives_each_sheet_as_a_table_under_its_title():
    book = openpyxl.Workbook()
    for row in [["Freight in 2023"], [], ["Port", "Tonnes"], ["Oslo", 1200], ["Bodø", 310.0]]:
        book.active.append(row)
    book.active["B4"].number_format = "#,##0"
    book.create_sheet("Empty")
    assert convert(saved(book), ".xlsx").text == f"# Sheet\n\nFreight in 2023\n\n{TABLE}"


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (0.125, "0.0%", "12.5%"),
        (0.07, "0%", "7%"),
        (0.1 + 0.2, "General", "0.3"),
        (1234567890123, "General", "1234567890123"),
        (1e-7, "0.00E+00", "0.0000001"),
        (2.675, "0.00", "2.68"),
        (7, "000", "007"),
        (-1234.5, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\)', "-$1,234.50"),
        (5, "#,##0\\ [$€-407]", "€5"),
        (5, "[$-409]0", "5"),
        (5, '0" kg"', "5 kg"),
        (2.5, "0.0#", "2.5"),
        (1234567, '#,##0,"K"', "1234567"),
        (datetime.date(2023, 5, 1), "dd/mm/yy", "2023-05-01"),
        (datetime.time(14, 30), "h:mm", "14:30:00"),
    ],
)
def test_a_cell_is_read_as_it_is_shown(value, number_format, shown):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A1"].number_format = value, number_format
    assert sheets.read_sheets(saved(book))[0].rows == [[shown]]


@pytest.mark.parametrize("suffix", [".docx", ".xlsx", ".pptx"])
def test_an_office_file_that_is_damaged_or_too_large_is_refused(suffix, monkeypatch):
    content = saved(openpyxl.Workbook() if suffix != ".xlsx" else docx.Document())
    for damaged in (content, content[:500]):
        with pytest.raises(Unreadable, match="damaged"):
            convert(damaged, suffix)
    monkeypatch.setattr(sheets, "_LARGEST_UNPACKED_BYTES", 100)
    with pytest.raises(Unreadable, match="over the limit"):
        convert(content, suffix)


@pytest.mark.parametrize(
    "content",
    [
        'Port,Tonnes\nOslo,"1,200"\nBodø,310\n'.encode(),
        "\ufeffPort;Tonnes\r\nOslo;1,200\r\n;\r\nBodø;310".encode(),
        "Port\tTonnes\nOslo\t1,200\nBodø\t310\n".encode("utf-16"),
    ],
)
def test_a_csv_file_is_a_table(content):
    assert convert(content, ".csv").text == TABLE


def test_a_header_of_two_rows_is_joined():
    content = b"Exported by,Ann\n,Tonnes,,Value,\nPort,2022,2023,2022,2023\nOslo,1,2,3,4\nBergen,5,6,7,8\n"
    header = "| Port | Tonnes > 2022 | 2023 | Value > 2022 | 2023 |"
    assert convert(content, ".csv").text.startswith(f"Exported by Ann\n\n{header}\n")


def test_a_hit_deep_in_a_csv_file_has_its_header(tmp_path):
    rows = "".join(f"harbour{number},{number}\n" for number in range(2000))
    corpus = corpus_of(tmp_path, {"a.csv": f"Port,Tonnes\n{rows}Zanzibar,77\n"})
    hits = corpus.search("Zanzibar")
    assert hits[0].start_line > 1000
    assert "Tonnes" in corpus.describe(hits)
    assert "| Port | Tonnes |" in hits[0].text


@pytest.mark.parametrize("suffix", [".rtf", ".doc"])
def test_rtf_is_read_with_its_table(suffix):
    rows = "".join(rf"\trowd\intbl {port}\cell {tonnes}\cell\row " for port, tonnes in ROWS).replace(
        "ø", r"\'f8"
    )
    content = r"{\rtf1\ansi\ansicpg1252{\fonttbl{\f0 Arial;}}Caf\'e9 \u8364?5\par " + rows + "}"
    assert convert(content.encode(), suffix).text.strip() == f"Café €5\n\n{TABLE}"


@pytest.mark.parametrize("suffix", [".eml", ".txt", ""])
def test_mail_is_decoded_with_its_attachments(suffix):
    message = EmailMessage()
    message["Subject"] = "Bodø"
    message.set_content("The fee is 5 €.", cte="base64")
    message.add_attachment(pdf_of(drawn("Invoice 77")), "application", "pdf", filename="bill.pdf")
    message.add_attachment(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(99), "image", "png", filename="logo.png")
    text, note = convert(message.as_bytes(), suffix)
    assert text.startswith("Subject: Bodø\n\nThe fee is 5 €.\n\n# Attachment: bill.pdf")
    assert "Invoice 77" in text
    assert note.startswith("attachment logo.png: left out, because it is binary")


def test_each_message_of_a_mailbox_is_read():
    message = b"From a@b.example Mon May  1 10:00:00 2023\nContent-Transfer-Encoding: base64\n\n%s\n\n"
    assert convert(message % b"b25l" + message % b"dHdv", ".mbox").text == "one\n\ntwo"


@pytest.mark.parametrize("suffix", [".json", ".jsonl"])
def test_json_escapes_become_their_characters(suffix):
    record = {"city": "São Paulo 東京 🙂", "path": "C:\\users\\u0041", "control": "\x01"}
    assert convert(json.dumps(record).encode(), suffix).text == json.dumps(record, ensure_ascii=False)


@pytest.mark.parametrize("suffix", [".txt", ".pdf", ".csv"])
def test_a_git_lfs_pointer_is_refused(suffix):
    with pytest.raises(Unreadable, match="git lfs pull"):
        convert(b"version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 12\n", suffix)


def test_what_was_left_out_is_reported(tmp_path):
    assets = ["a.JPG", "page_files/app.js", "page_files/blank.html", "thumbs.db", "Icon\r"]
    documents = {"empty.docx": saved(docx.Document()), "page.html": "<p>Saved", "tax_files/2023.txt": "Kept"}
    write_files(tmp_path, dict.fromkeys(assets, b"\0") | documents)
    source = CorpusSource.of_folder(tmp_path)
    assert source.names == tuple(documents)
    BM25(name="bm25").build(source)
    assert reading_report([source]) == [
        "empty.docx: no text",
        "Left out of the corpus, as pictures or assets: 3 files "
        "(a.JPG, page_files/app.js, page_files/blank.html)",
    ]


@pytest.mark.parametrize("suffix", [".txt", ".csv", ".html", ".json", ".jsonl"])
@pytest.mark.parametrize(
    "content",
    [
        "Fees\n£5".encode("cp850"),
        "Fees\nCafé ".encode() + b"\x92",
        "Fees\n売上".encode()[:-1],
        "Fees\nCafé".encode("utf-16") + b"x",
    ],
)
def test_text_in_an_unknown_code_page_or_with_a_damaged_byte_is_refused(content, suffix):
    with pytest.raises(Unreadable, match=r"line 2 is not valid UTF.*Save the file as UTF-8"):
        convert(content, suffix)


@pytest.mark.parametrize(
    ("start", "end", "suffix"),
    [
        (b'<meta charset="windows-1251">', b"", ".html"),
        (b"Content-Type: text/plain; charset=windows-1251\n\n", b"", ".eml"),
        (b"{\\rtf1\\ansi\\ansicpg1251 ", b"}", ".rtf"),
    ],
)
def test_a_code_page_that_the_file_names_is_used(start, end, suffix):
    assert convert(start + "Выручка".encode("cp1251") + end, suffix) == ("Выручка", "")


@pytest.mark.parametrize(
    ("cell", "on_load", "shown"),
    [
        ("><f>1-1</f><v/>", "1", "=1-1"),
        ("><f>1-1</f>", "0", "=1-1"),
        ("><f>1-1</f><v>0</v>", "1", "=1-1"),
        ("><f>1-1</f><v>0</v>", "0", "0"),
        ("><f>1+1</f><v>2</v>", "1", "2"),
        (' t="str"><f>""</f><v></v>', "0", ""),
    ],
)
def test_a_formula_with_no_saved_result_is_given_as_written_and_named(cell, on_load, shown):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active.append([7, "Net"])
    with zipfile.ZipFile(io.BytesIO(saved(book))) as old, zipfile.ZipFile(content, "w") as new:
        for name in old.namelist():
            part = old.read(name).decode().replace(' t="n"><v>7</v>', cell)
            new.writestr(name, part.replace('OnLoad="1"', f'OnLoad="{on_load}"'))
    text, note = convert(content.getvalue(), ".xlsx")
    assert f"| {shown} | Net |" in text
    assert ("no saved result" in note) == shown.startswith("=")


def test_a_folder_of_pictures_alone_is_refused(tmp_path):
    write_files(tmp_path, {"scan.png": b"\0"})
    with pytest.raises(BadInput, match="only pictures"):
        CorpusSource.of_folder(tmp_path)
