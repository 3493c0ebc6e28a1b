"""Retrieval on text that is not a statistical bulletin."""

import pytest

from harness_core.corpus.retrievers.bm25.periods import period_name, periods_in
from tests.support.corpora import corpus_of

WORDS = {
    "gene": "The p53 protein.",
    "count": "The 53 patients.",
    "new": "Python 3.10 is out.",
    "old": "Python 3.1 is out.",
    "bread": "We ate nan.\n\n| Dish | Price |\n| --- | --- |\n| Rice | nan |\n",
    "empty": "| Dish | Price |\n| --- | --- |\n| nan | nan |\n",
    "source": "Unnamed officials said so.",
}


@pytest.mark.parametrize(
    ("query", "documents"),
    [
        ("p53", ["gene"]),
        ("P53", ["gene"]),
        ("53", ["count"]),
        ("3.10", ["new", "old"]),
        ("3.1", ["old", "new"]),
        ('"3.10"', ["new"]),
        ('"3.1"', ["old"]),
        ('"p53 protein"', ["gene"]),
        ("nan", ["bread"]),
        ("unnamed", ["source"]),
    ],
)
def test_a_word_is_not_taken_for_a_figure_or_an_empty_cell(tmp_path, query, documents):
    assert [hit.document for hit in corpus_of(tmp_path, WORDS).search(query)] == documents


def filing(company, year):
    """Its statement names neither the company nor, more than last year's does, the year."""
    rows = "".join(f"| Line {n} of stock | {year}{n} | {len(company)}{n}7 |\n" for n in range(20))
    pages = [
        f"Annual report of {company} for the year ended June 30, {year}",
        *(f"{company} grew in 2020 and 2021, as part {n} of its story tells." for n in range(6)),
        f"Balance Sheet\n\n|  | 2021 | 2020 |\n| --- | --- | --- |\n{rows}",
    ]
    return "".join(f"--- PAGE {n} ---\n\nTable of Contents\n\n{page}\n\n" for n, page in enumerate(pages, 1))


@pytest.mark.parametrize("hidden", [False, True])
def test_a_query_finds_the_statement_of_its_company_and_year(tmp_path, hidden):
    companies = ["Best Mart", "Acme", "Zenith", "Orbital", "Northwind Air", "Quill", "Vandelay", "Initech"]
    names = {
        (company, year): f"{n}{year % 2}.txt"
        if hidden
        else f"{company.replace(' ', '').upper()}_{year}_10K.txt"
        for n, company in enumerate(companies)
        for year in (2020, 2021)
    }
    corpus = corpus_of(tmp_path, {name: filing(*key) for key, name in names.items()})
    for (company, year), name in names.items():
        hits = corpus.search(f"What stock does the balance sheet of {company} show for FY{year % 100}?")
        assert (name, [8]) in [(hit.document, hit.pages) for hit in hits]
        assert hits[0].document == name


def test_no_passage_crosses_a_page_and_a_running_head_is_no_title(tmp_path):
    corpus = corpus_of(tmp_path, {"a.txt": filing("Acme", 2021), "b.txt": "--- PAGE 0 ---\nAcme\n"})
    assert sorted(hit.pages for hit in corpus.search("Acme", "a.txt")) == [[page] for page in range(1, 8)]
    assert corpus.describe(corpus.search("line", top=1)).splitlines()[1] == "Balance Sheet"
    assert corpus.search("Acme", "b.txt")[0].pages == [1]


def test_an_untitled_list_of_page_numbers_is_a_table_of_contents(tmp_path):
    contents = "WOOL\n| 0 | 1 |\n| --- | --- |\n| Wool exports | 4 |\n| Wool exports by port | 5 |\n"
    table = "Table 1. Goods\n| Goods | Tonnes |\n| --- | --- |\n| Wool exports | 4095 |\n"
    hits = corpus_of(tmp_path, {"a.txt": contents, "b.txt": table}).search("wool exports")
    assert [hit.document for hit in hits] == ["b.txt", "a.txt"]


@pytest.mark.parametrize(
    ("query", "periods"),
    [
        ("From 2010 to 2020, inclusive growth rose", "2010, 2020"),
        ("From 2010 to 2012 inclusive, what was the mean?", "2010, 2011, 2012"),
        ("The mean for 2010 to 2012 inclusive of refunds", "2010, 2011, 2012"),
        ("What may 2023 bring?", "2023"),
        ("reserve assets may 1980", "May 1980"),
        ("Who will march to 1600 Pennsylvania Avenue in 2020?", "2020"),
        ("as of March 31st, 2020", "March 2020"),
        ("the June Bulletin of 1968", "June 1968"),
        ("the fiscal 2008-09 budget", "2008"),
        ("the 2010-11 season", "2010"),
        ("imports 2008-09", "September 2008"),
        ("a dividend of $2000 in March 2021", "March 2021"),
    ],
)
def test_only_dates_are_read_as_dates(query, periods):
    assert ", ".join(map(period_name, periods_in(query))) == periods
