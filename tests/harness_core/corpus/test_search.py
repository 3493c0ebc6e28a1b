import csv
import json
import random
import tarfile
from concurrent.futures import ThreadPoolExecutor

import bm25s
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness_core.corpus.corpus import Corpus
from harness_core.corpus.documents import conversion
from harness_core.corpus.retrievers.bm25 import outline, scores
from harness_core.corpus.retrievers.bm25.index import Arrays
from harness_core.corpus.retrievers.bm25.retriever import BM25
from harness_core.corpus.retrievers.bm25.terms import terms_of
from harness_core.corpus.source import CorpusSource
from harness_core.tools import Refused
from tests.support.corpora import corpus_of, periodical, write_files
from tests.support.machine import shared_data

GOLD = """Some remarks on the weather.

Table 2.- Monetary Stocks of Gold

(In millions of dollars)

| End of month > Unnamed: 0_level_1 | Gold | Ratio |
| --- | --- | --- |
| 1951-Nov. | 22,382 | nan |
| Dec. | 22,691r | 4,962.46 |
| 1952-Jan. | 22951.0 | 7 |
| Feb. | 23190 | 8 |
"""
FILES = {
    "tables/gold.txt": GOLD,
    "notes [draft].md": "The public\ndebt was growing. Series E paid 122691 and 22691.5 at the café.\n",
    "other.txt": "The debt of the public, and its gold. 4962 and 46. MCDONALD paid 8,120¹.\n",
    "code.py": "def parseHttpHeader(raw_bytes):\n    pass\n",
    "chinese.txt": "今年的国债发行规模继续扩大。\n",
    "empty.txt": "",
}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return corpus_of(tmp_path_factory.mktemp("corpus"), FILES)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return corpus_of(tmp_path_factory.mktemp("corpus"), FILES, plain=True)


def found(corpus, *arguments):
    return [hit.document for hit in corpus.search(*arguments)]


@pytest.mark.parametrize(
    ("query", "document"),
    [
        *((query, "tables/gold.txt") for query in ("22691", '"22691"', '"22,691r"', "22,951", '"22951"')),
        *((query, "tables/gold.txt") for query in ("4962.46", "7", "February", "stock")),
        *((query, "notes [draft].md") for query in ('"Public debt"', "“public debt”", "grow", "cafe", "E")),
        *((query, "code.py") for query in ("parseHttpHeader", "http headers", "raw_bytes", "bytes")),
        *((query, "chinese.txt") for query in ("国债规模", '"发行规模"', "债")),
        *((query, "other.txt") for query in ('gold "debt of the"', '"McDonald"', "8120")),
    ],
)
def test_words_numbers_and_phrases_find_just_their_document(corpus, query, document):
    assert found(corpus, query) == [document]


@pytest.mark.parametrize(
    "query",
    ["", "  ", "the of and", "zyzzyva", '""', '"', "|||", '"gold debt"', '"22,691p"', "\ud800", "nan"],
)
def test_a_query_with_nothing_to_find_gives_no_hits(corpus, plain, query):
    assert corpus.search(query) == []
    assert plain.search(query.replace("nan", "")) == []
    assert "Nothing was found" in corpus.describe([])


def test_asking_for_more_hits_than_there_are_pads_nothing(corpus, plain):
    for each in (corpus, plain):
        assert sorted(found(each, "gold", None, 10**9)) == ["other.txt", "tables/gold.txt"]


@pytest.mark.parametrize("content", ["a", "- - -", "| a |\n| --- |", "the"])
@pytest.mark.parametrize("is_plain", [False, True])
def test_a_corpus_with_hardly_a_word_can_be_searched(tmp_path, content, is_plain):
    assert corpus_of(tmp_path, {"a.txt": content}, plain=is_plain).search("gold 1953") == []


@settings(max_examples=150)
@given(st.text(st.sampled_from('"gold 195,.2-|\\(*[国ßİ\n'), max_size=25) | st.text(max_size=10))
def test_no_query_fails(corpus, query):
    hits = corpus.search(query)
    assert all(hit.document in corpus.describe(hits) for hit in hits)


def test_a_hit_shows_its_title_header_and_the_row_of_the_month_with_its_year(corpus):
    assert corpus.describe(corpus.search("gold stock December 1951", top=1)).splitlines() == [
        "tables/gold.txt, lines 3-12",
        "Table 2.- Monetary Stocks of Gold (In millions of dollars)",
        "| End of month | Gold | Ratio |",
        "10 (1951): | Dec. | 22,691r | 4,962.46 |",
    ]


@pytest.mark.parametrize("glob", ["*GOLD*", "gold.txt", "tables/*", "tables/gold.txt", "gol"])
def test_a_glob_or_a_name_narrows_the_search(corpus, glob):
    assert found(corpus, "gold", glob) == ["tables/gold.txt"]


def test_a_name_with_brackets_is_no_glob_and_a_wrong_name_is_refused(corpus):
    assert found(corpus, "debt", "notes [draft].md") == ["notes [draft].md"]
    with pytest.raises(Refused, match=r"Did you mean 'other\.txt'"):
        corpus.search("debt", "othre.txt")


def test_reprints_are_listed_in_order_and_only_a_revision_gets_a_hit_of_its_own(tmp_path):
    corpus = corpus_of(tmp_path, periodical())
    hits = corpus.search("wool exports May 1960")
    assert {hit.document for hit in hits[:2]} == {"bulletin_1960_05.txt", "bulletin_1960_08.txt"}
    assert not {"bulletin_1960_06.txt", "bulletin_1960_07.txt"} & {hit.document for hit in hits}
    [first] = [hit for hit in hits if hit.document == "bulletin_1960_05.txt"]
    assert [int(name[14:16]) for name, _ in corpus.reprints(first)] == [1, 2, 3, 4, 6, 7, 8]
    assert len(corpus.search("wool exports", top=1000)) == 12


def test_a_long_table_lists_the_short_one_that_reprints_part_of_it(tmp_path):
    head, rows = "| Port | Duty |\n| --- | --- |\n", [f"| port{n} | {n * 77} |\n" for n in range(100, 130)]
    corpus = corpus_of(tmp_path, {"a.txt": head + "".join(rows), "b.txt": head + "".join(rows[:3])})
    assert corpus.reprints(corpus.search("port129")[0]) == [("b.txt", 1)]


def test_an_issue_that_the_query_names_comes_first(tmp_path):
    query = "According to the October 1960 Bulletin, what were wool exports in June 1960?"
    assert found(corpus_of(tmp_path, periodical()), query)[0] == "bulletin_1960_10.txt"


def random_documents():
    chance = random.Random(0)
    words = [f"{chance.randrange(3000, 9000)}" for _ in range(200)] + ["gold", "debt", "debts", "bond"] * 20
    return {f"{name}.txt": " ".join(chance.choices(words, k=chance.randint(1, 300))) for name in range(60)}


def test_scores_are_those_that_bm25s_works_out(tmp_path, monkeypatch):
    monkeypatch.setattr(outline, "_BATCH_BYTES", 5000)
    monkeypatch.setattr(scores, "_POSTINGS_AT_ONCE", 700)
    files = random_documents()
    ours = Arrays.load(BM25(name="bm25").build(CorpusSource.of_files(write_files(tmp_path, files))).folder)
    stock = bm25s.BM25(k1=scores.K1, b=scores.B)
    terms = [[str(key) for word in text.split() for key in terms_of(word)] for text in files.values()]
    stock.index(terms, show_progress=False)
    assert len(ours.keys) == len({term for each in terms for term in each})
    for key, start, end in zip(ours.keys, ours.posting_starts, ours.posting_starts[1:], strict=False):
        column = np.bincount(ours.posting_passages[start:end], ours.posting_scores[start:end], len(files))
        assert column == pytest.approx(stock.get_scores([str(key)]), rel=1e-5)


def test_the_plain_retriever_ranks_as_bm25s_does(tmp_path):
    files = random_documents()
    stock = bm25s.BM25()
    stock.index(
        bm25s.tokenize(list(files.values()), stopwords="en", show_progress=False), show_progress=False
    )
    best = np.argsort(-stock.get_scores(["gold", "debts"]), kind="stable")[:10]
    assert found(corpus_of(tmp_path, files, plain=True), "the gold debts") == [f"{name}.txt" for name in best]


def test_counting_a_long_document_in_batches_changes_nothing(tmp_path, monkeypatch):
    text = (GOLD + "| Mar. | 1 | 2 |\n" * 500 + "\n" + "word " * 2000 + "\n\n") * 3
    whole = BM25(name="bm25").build(CorpusSource.of_files(write_files(tmp_path, {"whole.txt": text})))
    monkeypatch.setattr(outline, "_BATCH_BYTES", 500)
    split = BM25(name="bm25").build(CorpusSource.of_files(write_files(tmp_path, {"split.txt": text})))
    np.testing.assert_equal(vars(Arrays.load(whole.folder)), vars(Arrays.load(split.folder)))


def test_the_first_hits_of_many_passages_are_those_of_a_full_ranking(tmp_path):
    chance = random.Random(1)
    files = {
        f"{1950 + n % 9}_{n}.txt": "gold " * chance.randint(1, 9) + "x " * chance.randrange(99)
        for n in range(700)
    }
    corpus = corpus_of(tmp_path, files)
    assert corpus.search("gold 1953", top=2) == corpus.search("gold 1953", top=700)[:2]


def test_threads_get_what_one_thread_gets(corpus):
    queries = [f"gold debts growing{number} stocks" for number in range(200)]
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda query: corpus.describe(corpus.search(query)), queries)) == {
            corpus.describe(corpus.search(query)) for query in queries
        }


def test_recall_on_the_first_real_bulletins(tmp_path):
    with tarfile.open(shared_data("officeqa/bulletins.tar.xz"), "r|xz") as archive:
        for member in archive:
            if member.name > "treasury_bulletin_1947_06":
                break
            (tmp_path / member.name).write_bytes(archive.extractfile(member).read())
    corpus = Corpus.open(BM25(name="bm25").build(CorpusSource.of_folder(tmp_path)))
    with shared_data("officeqa/questions.csv").open(newline="", encoding="utf-8") as file:
        question = next(csv.DictReader(file))
    [evidence] = json.loads(question["evidence"])
    assert any(evidence["quote"] in hit.text for hit in corpus.search(question["question"]))


@pytest.mark.parametrize("phrase", ['"bytes"', '"public debt"'])
def test_quoted_words_are_found_beside_an_underscore(tmp_path, phrase):
    assert found(corpus_of(tmp_path, {"a.md": "raw_bytes of the _public debt_"}), phrase) == ["a.md"]


@pytest.mark.parametrize(("word", "name"), [("name", "file_name"), ("__module__", "module")])
def test_a_word_as_written_comes_before_a_name_that_shares_it(tmp_path, word, name):
    corpus = corpus_of(tmp_path, {"a.py": f"{name} {name}", "b.py": f"{word} and some more"})
    assert found(corpus, word) == ["b.py", "a.py"]


def test_a_number_weighs_as_much_as_a_word(tmp_path):
    corpus = corpus_of(tmp_path, {"a.txt": "gold and more", "b.txt": "4711 and more"})
    assert found(corpus, "gold 4711") == ["b.txt", "a.txt"]


@pytest.mark.parametrize(
    "head", ["CUMULATIVE TABLE OF CONTENTS\n| 0 | 1 |", "Contents\n| 0 | 1 |", "| Subject | Page number |"]
)
def test_a_table_of_contents_comes_after_the_table_that_it_names(tmp_path, head):
    contents = f"{head}\n| --- | --- |\n| Wool exports | 4 |\n| Wool exports by port | 5 |\n"
    table = "Table 1. Contents of ships\n| Goods | Tonnes |\n| --- | --- |\n| Wool exports | 4095 |\n"
    corpus = corpus_of(tmp_path, {"a.txt": contents, "b.txt": table})
    assert found(corpus, "wool exports") == ["b.txt", "a.txt"]


def test_one_shared_row_makes_a_near_copy_only_under_the_same_title(tmp_path):
    table = "Table 1. {}\n| Month | Tonnes |\n| --- | --- |\n| May 1960 | 4100 |\n| June 1960 | {} |\n"
    files = {"a.md": ("Wool", 11), "b.md": ("Wool", 22), "c.md": ("Salt", 33)}
    corpus = corpus_of(tmp_path, {name: table.format(*parts) for name, parts in files.items()})
    assert corpus.reprints(corpus.search("11")[0]) == [("b.md", 1)]


def test_a_header_is_read_without_filler_and_can_be_quoted_as_read(corpus):
    for start_line in (1, 10):
        assert "\n| End of month | Gold | Ratio |\n" in corpus.read("gold.txt", start_line, None, 500).text
    assert found(corpus, '"End of month | Gold"') == ["tables/gold.txt"]


def test_a_long_header_shows_the_columns_that_match(tmp_path):
    cells = [f"Receipts of the year > {tax}" for tax in ("Customs", "Customs fees", *["Excise"] * 9)]
    corpus = corpus_of(tmp_path, {"a.txt": f"| Year | {' | '.join(cells)} |\n| --- |\n| 1950 | 4 |\n"})
    shown = corpus.describe(corpus.search("customs"))
    assert "Of 12 columns, 2: Receipts of the year > Customs; 3: > Customs fees\n" in shown


def test_a_cache_inside_the_corpus_is_no_part_of_it_and_a_log_gets_no_bar(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HARNESSGRID_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(conversion, "_QUIET_SECONDS", 0)
    write_files(tmp_path, {"a.txt": "gold"})
    BM25(name="bm25").build(CorpusSource.of_folder(tmp_path))
    assert CorpusSource.of_folder(tmp_path).names == ("a.txt",)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("glob", ["**/*.py", "./code.py"])
def test_a_shell_style_glob_finds_a_document_at_the_top(corpus, glob):
    assert found(corpus, "bytes", glob) == ["code.py"]


@pytest.mark.parametrize("phrase", ['"bank\'s loss"', '"1951-52"', '"-7.5"', '"it\u2019s"'])
def test_a_quote_finds_other_forms_of_apostrophes_and_dashes(tmp_path, phrase):
    text = "The bank\u2019s loss in 1951\u201352: it's \u22127.5"
    assert found(corpus_of(tmp_path, {"a.txt": text}), phrase) == ["a.txt"]
