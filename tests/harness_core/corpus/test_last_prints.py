"""A last print is claimed only where it is true, in corpora that are no Treasury Bulletins."""

import pytest

from harness_core.corpus.results.rows import has_changed
from harness_core.corpus.retrievers.bm25.periods import series_of_name
from tests.harness_core.corpus.test_results import shown, table
from tests.support.corpora import corpus_of

OTHER_STATES = ("Utah | 4321", "Iowa | 8765", "Maine | 2468")


def sales(figure):
    return table("Table 1. Sales", "Month | Units", f"May 2020 | {figure}")


def taxes(ohio):
    return table("Table 1. Tax", "State | Dollars", f"Ohio | {ohio}", *OTHER_STATES)


@pytest.mark.parametrize(
    ("name", "other", "is_same"),
    [
        ("report_1950_04.md", "report_1951_01.md", True),
        ("minutes-2021-03-05.md", "minutes-2021-04-19.md", True),
        ("20210305 minutes.md", "20210419 minutes.md", True),
        ("2021/03/report.md", "2022/01/report.md", True),
        ("Report March 2021.pdf", "Report Sept 2021.pdf", True),
        ("3M_2018_10K.pdf", "3M_2019_10K.pdf", True),
        ("ACME_2022Q2_10Q.pdf", "ACME_2023Q1_10Q.pdf", True),
        ("ACME_2022_10Q.pdf", "ACME_2023_10K.pdf", False),
        ("region_a_2021.md", "region_b_2021.md", False),
        ("shop_12_2021.md", "shop_13_2022.md", False),
        ("15-03-2021.md", "02-04-2021.md", False),
    ],
)
def test_the_names_of_a_series_differ_only_in_their_date(name, other, is_same):
    assert (series_of_name(name) == series_of_name(other)) == is_same


def test_one_shop_does_not_revise_another(tmp_path):
    corpus = corpus_of(tmp_path, {"shop_1_2020_06.md": sales(1100), "shop_2_2020_06.md": sales(2200)})
    assert "Last print" not in shown(corpus, "sales May 2020")


def test_a_row_is_followed_past_the_documents_of_other_series(tmp_path):
    files = {
        f"shop_{n}_2020_{month:02}.md": sales(1000 * n + month) for n in range(1, 9) for month in (6, 7, 8)
    }
    text = shown(corpus_of(tmp_path, files), "sales May 2020", "shop_2_2020_06.md")
    assert text.endswith("Last print: shop_2_2020_08.md line 5, changed: | May 2020 | 2008 |")


def test_one_table_does_not_revise_another_of_the_same_title(tmp_path):
    files = {
        f"farm_2020_{month}.md": f"# Wool\n\n{sales(wool)}\n# Salt\n\n{sales(salt)}"
        for month, wool, salt in [("06", 1100, 7700), ("07", 1150, 7750)]
    }
    text = shown(corpus_of(tmp_path, files), "sales May 2020", "*06.md")
    assert "| 1100 |" in text
    assert "| 1100 |\nLast print: farm_2020_07.md line 15" not in text


@pytest.mark.parametrize(("first", "revised"), [(1234, 1950), (12, 19)])
def test_a_named_row_is_followed_when_its_only_figure_is_revised(tmp_path, first, revised):
    files = {"tax_1990.md": taxes(first), "tax_1991.md": taxes(first), "tax_1992.md": taxes(revised)}
    corpus = corpus_of(tmp_path, files)
    for name in ("tax_1990.md", "tax_1991.md"):
        assert shown(corpus, "Ohio", name).endswith(f"tax_1992.md line 5, changed: | Ohio | {revised} |")


def test_a_row_is_not_called_the_last_where_a_document_of_another_name_prints_its_table(tmp_path):
    files = {"tax_1989.md": taxes(1234), "tax_1990.md": taxes(1234), "tax_1991_corrected.md": taxes(1950)}
    assert "last print" not in shown(corpus_of(tmp_path, files), "Ohio", "tax_1990.md")


@pytest.mark.parametrize(
    ("cells", "later", "is_changed"),
    [
        ("5 | 5 | 7", "5 | 7 | 7", True),
        ("500 | nan", "nan | 500", False),
        ("500 | approved", "500 | rejected", True),
        ("1,500 | n.a. | 3.10", "1500r | - | 3.1 2/", False),
        ("1,500 | 1,500 | 20", "1500 | 20", False),
    ],
)
def test_a_change_is_one_of_meaning(cells, later, is_changed):
    assert has_changed(f"| May | {cells} |", f"| May | {later} |") == is_changed
