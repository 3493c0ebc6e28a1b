import io
import json
import os
import pickle
import subprocess
import sys

import pytest
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from harness_core.corpus import source as sources
from harness_core.corpus.corpus import Corpus
from harness_core.corpus.documents.html_text import html_to_text
from harness_core.corpus.retrievers.bm25.retriever import BM25
from harness_core.corpus.source import CorpusSource
from harness_core.errors import BadInput
from tests.support.corpora import corpus_of, write_files

RETRIEVER = BM25(name="bm25")
TABLE = (
    '<table><tr><th rowspan="2">Year</th><th colspan="2">Receipts</th></tr><tr><th>Customs</th><th>Other</th>'
    '</tr><tr><td rowspan="2">1939</td><td>1,200<sup>1</sup></td><td>007<br>a|b</td></tr>'
    "<tr><td></td><td>(5.0)</td></tr></table>"
)
TABLE_AS_TEXT = (
    "| Year | Receipts > Customs | Receipts > Other |\n| --- | --- | --- |\n"
    "| 1939 | 1,200^1 | 007 a\\|b |\n| 1939 |  | (5.0) |"
)


def pdf(*pages):
    content = io.BytesIO()
    with PdfPages(content) as document:
        for text in pages:
            figure = Figure()
            figure.text(0.1, 0.5, text)
            document.savefig(figure)
    return content.getvalue()


@pytest.mark.parametrize("content", ["é 1\nb\n", "\ufeffé 1\r\nb\r\n", "é 1\rb"])
def test_text_is_the_same_however_it_was_saved(tmp_path, content):
    assert corpus_of(tmp_path, {"a.TXT": content}).text("a.TXT") == "é 1\nb\n"


def test_a_stray_nul_does_not_make_a_text_binary(tmp_path):
    assert corpus_of(tmp_path, {"a.txt": "taken from a\0 PDF\n"}).text("a.txt") == "taken from a PDF\n"


def test_a_table_that_goes_on_over_a_page_keeps_its_title(tmp_path):
    elements = [
        {"content": content, "bbox": [{"page_id": page}]}
        for content, page in [("Customs by port", 1), (TABLE, 1), (TABLE.replace("007", "4711"), 2)]
    ]
    corpus = corpus_of(tmp_path, {"a.json": json.dumps({"document": {"elements": elements}})})
    assert corpus.describe(corpus.search("4711")).splitlines()[1] == "Customs by port"


def test_html_keeps_what_a_reader_sees(tmp_path):
    page = (
        "<html><head><style>p {}</style><script>x</script></head><body><h2>Café &amp;\n co</h2><!-- no -->"
        f"<p>One <b>t</b>wo<br>three</p>loose{TABLE}<pre>a\n  b</pre></body></html>"
    )
    expected = f"## Café & co\n\nOne two\nthree\n\nloose\n\n{TABLE_AS_TEXT}\n\na\n  b\n"
    declared = f'<meta charset="windows-1252">{page}'.encode("cp1252")
    corpus = corpus_of(tmp_path, {"a.html": page, "b.HTM": declared})
    assert corpus.text("a.html") == corpus.text("b.HTM") == expected


@pytest.mark.parametrize(
    "html",
    [
        "<table><tr><td>one</td></tr><tr><td><table><tr><td>two</td></tr></table>three</td></tr></table>",
        "<table>one<tr><td>two</td></tr><tr><td colspan=x>three</td></tr></table>",
        "<table><tr><p>one</p><td>two</td></tr><tr><td rowspan=0>three</table>",
        "<body>one</body></html><p>two</p>three",
        "<div>" * 500 + "one two three",
        "<h1><div>one</div></h1><ul><li>two<li>three",
    ],
)
def test_untidy_html_loses_no_text(html):
    assert all(word in html_to_text(html) for word in ("one", "two", "three"))


def test_an_officeqa_parse_keeps_its_cells_and_pages(tmp_path):
    elements = [
        {"type": "title", "content": " Receipts ", "bbox": [{"page_id": 0}]},
        {"type": "figure", "content": None, "bbox": [{"page_id": 1}]},
        {"type": "text", "content": "a < b"},
        {"type": "table", "content": TABLE, "bbox": [{"page_id": 2}, {"page_id": 3}]},
    ]
    files = {"a.json": json.dumps({"document": {"elements": elements}}), "other.json": '{"a": 1}\n'}
    corpus = corpus_of(tmp_path, files)
    assert (
        corpus.text("a.json") == f"--- PAGE 0 ---\n\nReceipts\n\na < b\n\n--- PAGE 2 ---\n\n{TABLE_AS_TEXT}\n"
    )
    assert corpus.text("other.json") == files["other.json"]


def test_a_pdf_is_read_page_by_page(tmp_path):
    corpus = corpus_of(tmp_path, {"a.pdf": pdf("Gold 22,691", "Silver")})
    assert corpus.text("a.pdf") == "--- PAGE 1 ---\n\nGold 22,691\n\n--- PAGE 2 ---\n\nSilver\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_is_read_as_notepad_saves_it(tmp_path, encoding):
    assert corpus_of(tmp_path, {"a.txt": "café\r\n12".encode(encoding)}).text("a.txt") == "café\n12\n"


def test_every_unreadable_file_is_named_with_its_cause(tmp_path):
    causes = {
        "scan.pdf": (pdf(""), "no text layer"),
        "cut.pdf": (b"%PDF-1.4", "damaged"),
        "wide.txt": ("text".encode("utf-16-le"), "binary"),
        "app.html": ("<script>draw()</script>", "no text"),
        "empty.json": ("", "not valid JSON"),
        "sheet.xlsx": (b"PK\3\4\0", "damaged"),
        "all.zip": (b"PK\3\4\0\xff", "binary"),
        "cut.json": ('{"document": {"elements": [', "not valid JSON"),
        "odd.json": ('{"document": {"elements": [{"content": 5}]}}', "element 1"),
        "spans.html": ("<table><tr><td colspan=999 rowspan=9999>x" + "<tr>" * 9999, "merged cells"),
    }
    with pytest.raises(BadInput) as refused:
        corpus_of(tmp_path, {"good.txt": "fine"} | {name: content for name, (content, _) in causes.items()})
    lines = str(refused.value).splitlines()[1:]
    for line, (name, (_, cause)) in zip(lines, causes.items(), strict=True):
        assert name in line
        assert cause in line


def test_what_is_no_document_is_refused_without_being_read(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link.txt").symlink_to("nowhere")
    with (tmp_path / "huge.txt").open("wb") as file:
        file.truncate(sources.LARGEST_DOCUMENT_BYTES + 1)
    with pytest.raises(BadInput, match=r"(?s)huge.txt.*200 MB.*link.txt.*pipe"):
        RETRIEVER.build(CorpusSource.of_folder(tmp_path))


def test_a_corpus_without_text_and_a_name_that_leaves_it_are_refused(tmp_path):
    with pytest.raises(BadInput, match="no documents"):
        CorpusSource.of_folder(tmp_path)
    with pytest.raises(BadInput, match="no text"):
        corpus_of(tmp_path, {"a.txt": " \n", "b.md": ""})
    with pytest.raises(BadInput, match="cannot be the name"):
        CorpusSource.of_files({"../a.txt": tmp_path})


def test_a_folder_gives_its_documents_at_any_depth_but_no_litter_and_nothing_excluded(tmp_path):
    names = ["b.txt", "a/c/d.md", ".DS_Store", ".git/x", "~$lock.docx", "questions.csv", "store/x.parquet"]
    write_files(tmp_path, dict.fromkeys(names, "x"))
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    (tmp_path / "alias.csv").symlink_to("questions.csv")
    source = CorpusSource.of_folder(tmp_path, exclude=[tmp_path / "questions.csv", tmp_path / "store"])
    assert source.names == ("a/c/d.md", "b.txt")
    assert pickle.loads(pickle.dumps(source)) == source


def test_the_digest_is_of_names_order_and_content_alone(tmp_path):
    def digest(folder, files):
        return CorpusSource.of_files(write_files(tmp_path / folder, files)).digest

    first = digest("one", {"a": "1", "b": "2"})
    assert digest("two", {"a": "1", "b": "2"}) == first
    assert first not in (
        digest("one", each) for each in ({"b": "2", "a": "1"}, {"a": "1", "c": "2"}, {"a": "1", "b": "3"})
    )


def test_a_remembered_digest_notices_an_edit_that_keeps_size_and_time(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "_WORTH_REMEMBERING_BYTES", 0)
    monkeypatch.setattr(sources, "_CLOCK_TICK_SECONDS", 0)
    files = write_files(tmp_path, {"a.txt": "one"})
    before, state = CorpusSource.of_files(files).digest, files["a.txt"].stat()
    with monkeypatch.context() as patch:
        patch.setattr(sources, "file_checksum", None)
        assert CorpusSource.of_files(files).digest == before
    while files["a.txt"].stat().st_ctime_ns == state.st_ctime_ns:
        files["a.txt"].write_text("two")
        os.utime(files["a.txt"], ns=(state.st_atime_ns, state.st_mtime_ns))
    assert CorpusSource.of_files(files).digest != before


def test_an_edit_reaches_neither_a_built_index_nor_one_that_is_planned(tmp_path):
    files = write_files(tmp_path, {"edited.txt": "before"})
    source = CorpusSource.of_files(files)
    folder = RETRIEVER.build(source)
    files["edited.txt"].write_text("after")
    assert Corpus.open(folder).text("edited.txt") == "before\n"
    with pytest.raises(BadInput, match="changed"):
        BM25(name="plain", plain=True).build(source)


def test_the_text_folder_holds_the_documents_alone(tmp_path):
    files = {"a/b.md": "one", "c.html": "<p>two", "d.html": "<p>three", "d.html.txt": "four"}
    folder = corpus_of(tmp_path, files).text_folder()
    held = {
        path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*") if path.is_file()
    }
    assert held == {"a/b.md": "one\n", "c.html.txt": "two\n", "d.html": "three\n", "d.html.txt": "four\n"}


def test_runs_that_start_together_get_one_whole_index(tmp_path):
    write_files(tmp_path, {f"{number}.txt": f"together {number}" for number in range(100, 150)})
    script = (
        "import pathlib, sys\nfrom harness_core.corpus.retrievers.bm25.retriever import BM25\n"
        "from harness_core.corpus.source import CorpusSource\n"
        "print(BM25(name='bm25').build(CorpusSource.of_folder(pathlib.Path(sys.argv[1]))).folder)"
    )
    run = subprocess.Popen([sys.executable, "-c", script, tmp_path], stdout=subprocess.PIPE, text=True)
    indexed = RETRIEVER.build(CorpusSource.of_folder(tmp_path))
    assert run.communicate()[0].strip() == str(indexed.folder)
    assert [hit.document for hit in Corpus.open(indexed).search("120")] == ["120.txt"]
