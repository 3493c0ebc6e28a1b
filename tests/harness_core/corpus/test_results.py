"""What a model is shown of its hits."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness_core.corpus.results.rows import figures_of
from tests.support.corpora import MONTHS, corpus_of, periodical


def shown(corpus, query, document=None):
    return corpus.describe(corpus.search(query, document))


def table(title, header, *rows):
    return "\n".join([title, "", f"| {header} |", "| --- | --- |", *(f"| {row} |" for row in rows)]) + "\n"


@pytest.mark.parametrize("window", [2, 3, 6])
def test_every_print_of_a_row_leads_to_the_last_and_says_whether_it_changed(tmp_path, window):
    last = 4 + window
    corpus = corpus_of(tmp_path, periodical(revised_in=6, window=window))
    place = f"Last print: bulletin_1960_{last:02}.txt line 5"
    for issue in range(5, last + 1):
        ending = shown(corpus, "wool May 1960", f"*_{issue:02}.txt").splitlines()[-1]
        if issue == 5:
            assert ending == f"{place}, changed: | May 1960 | 4,400 r |"
        else:
            assert ending == ("This is the row's last print." if issue == last else f"{place}, unchanged.")


def test_a_row_is_followed_within_its_section_and_its_periodical(tmp_path):
    def issue(wool):
        rows = [
            f"{month} 1960 | {base + n} | 777" for base in (1100, 2200) for n, month in enumerate(MONTHS[:4])
        ]
        return table(
            "Table 1. Exports", "Month | A | B", "Salt:", *rows[:4], "Wool:", f"Jan 1960 | {wool}", *rows[5:]
        )

    files = {"port_1960_05.md": "2200 | 555", "port_1960_06.md": "2,250r | 555", "town_1960_07.md": "9 | 555"}
    corpus = corpus_of(tmp_path, {name: issue(wool) for name, wool in files.items()})
    assert shown(corpus, "exports January 1960", "port_1960_05.md").splitlines()[-3::2] == [
        "Last print: port_1960_06.md line 6, unchanged.",
        "Last print: port_1960_06.md line 11, changed: | Jan 1960 | 2,250r | 555 |",
    ]


def test_a_row_with_a_name_is_followed_and_undated_documents_have_no_last(tmp_path):
    texts = [
        table("Table 1. Tax", "State | A | B", f"Ohio | 1234 | {b}", "Utah | 4321 | 8765") for b in (567, 568)
    ]
    dated = corpus_of(tmp_path / "a", dict(zip(["tax_1990.md", "tax_1991.md"], texts, strict=True)))
    assert "Last print: tax_1991.md line 5, changed: | Ohio | 1234 | 568 |" in shown(dated, "Ohio")
    assert "print" not in shown(corpus_of(tmp_path / "b", dict(zip("ab", texts, strict=True))), "Ohio")


def test_a_table_of_another_date_revises_nothing(tmp_path):
    def holdings(date, banks):
        return table(
            f"Table 1. Holdings, {date}", "Bond | All | Banks", f"Long | 2244 | {banks}", "Short | 999 | 111"
        )

    files = {
        "survey_1965_05.md": holdings("March 1965", 307),
        "survey_1965_06.md": holdings("April 1965", 316),
    }
    assert "Last print" not in shown(corpus_of(tmp_path, files), "long bond")


def test_a_row_is_followed_into_a_table_where_most_figures_were_revised_a_little(tmp_path):
    files = {
        "bulletin_2009_12.md": table(
            "Table 1. Sums", "Month | A", "Dec 2008 | 237811 | 46772 | 289566 | -6507"
        ),
        "bulletin_2010_03.md": table(
            "Table 7. Totals", "Date | B", "2008-Dec | 237786 | 46772 | 289540 | -6507"
        ),
    }
    assert "Last print: bulletin_2010_03.md line 5, changed" in shown(
        corpus_of(tmp_path, files), "December 2008", "*2009*"
    )


@pytest.mark.parametrize(
    ("cells", "figures"),
    [
        ("r 36,222 | 1,980 4/ | 22951.0r | 3.10 | 100", ["36222", "1980", "22951", "3.1", "100"]),
        ("(1,204) | \u201349 | -$5 | nan | 0.500", ["-1204", "-49", "-5", "0.5"]),
    ],
)
def test_the_figures_of_a_row_do_not_depend_on_how_they_are_printed(cells, figures):
    assert list(figures_of(f"| May 1960 | {cells} |")) == figures


def test_the_row_that_the_query_names_is_shown_whatever_else_matches(tmp_path):
    totals = [f"Total internal revenue collections, region {n} | {n}000" for n in range(1, 6)]
    text = table("Table 5. Total internal revenue collections", "State | 2020", *totals, "California | 467")
    assert "| California | 467 |" in shown(
        corpus_of(tmp_path, {"a.md": text}), "total internal revenue collections California"
    )


def test_a_long_header_shows_the_wanted_column_wherever_it_is(tmp_path):
    header = " | ".join(
        ["Month", *(f"Department of Subject {n}" for n in range(20)), "Department of Defense"]
    )
    corpus = corpus_of(tmp_path, {"a.md": table("Table 3. Outlays", header, "Oct 2004 | 300")})
    assert "Of 22 columns, 22: Department of Defense\n" in shown(corpus, "Department of Defense outlays")


@pytest.mark.parametrize("rule", ["", "| --- | --- |\n"])
def test_a_table_that_is_joined_to_another_has_its_own_header(tmp_path, rule):
    text = table("Table 2. Receipts", "Fiscal year | Income tax", "1955 | 5105", "1956 | 6014")
    corpus = corpus_of(
        tmp_path, {"a.md": f"{text}| Fiscal year | Customs |\n{rule}| 1955 | 606 |\n| 1956 | 705 |\n"}
    )
    first = shown(corpus, "receipts 705").split("\n\n")[0].splitlines()
    assert first[1:3] == ["Table 2. Receipts", "| Fiscal year | Customs |"]
    assert first[3].endswith(": | 1956 | 705 |")
    assert "Income tax" not in corpus.read("a.md", int(first[3].partition(":")[0]), None, 200).text


@pytest.mark.parametrize(
    ("labels", "years"),
    [
        (["2006 - Nov.", "Dec", "2007 - Jan", "Feb"], ["2006", "2007"]),
        (["2007 - Nov.", "Dec", "2007 - Jan", "Feb"], ["", ""]),
        (["2006 - Nov.", "Dec", "Jan", "Feb"], ["2006", ""]),
    ],
)
def test_a_year_is_inferred_only_where_it_keeps_the_order(tmp_path, labels, years):
    rows = [f"{label} | {5001 + place}" for place, label in enumerate(labels)]
    corpus = corpus_of(tmp_path, {"a.md": table("Table 1. Sums", "Month | Sum", *rows)})
    assert re.findall(r"^\d+(?: \((\d+)\))?:", shown(corpus, "5002 5004"), re.MULTILINE) == years
    assert ("next row is of" in corpus.read("a.md", 8, None, 200).text) == bool(years[1])


def test_copies_of_a_footnote_make_way_but_a_correction_does_not(tmp_path):
    note = (
        "{}/ Reserve assets include an increase of {} million resulting from changes within the gold price.\n"
    )
    files = {f"{n:02}.txt": note.format(n, "1,016") for n in range(12)}
    files |= {"later.txt": note.format(1, "1,061"), "other.txt": "The gold lies in a vault. " + "word " * 99}
    corpus = corpus_of(tmp_path, files)
    assert [hit.document for hit in corpus.search("gold price")][:3] == ["00.txt", "later.txt", "other.txt"]
    assert shown(corpus, "gold price").count("1,016") == 1


def test_no_line_with_the_quoted_text_is_left_out_in_silence(tmp_path):
    notice = "Notice {}: the figure printed earlier for wool exports in April 1961 should read {}.\n"
    files = {f"{n:02}.txt": "Notice. Notice. Notice.\nApril 1961, April 1961.\n" for n in range(12)}
    files["many.txt"] = "".join(notice.format(n, 4000 + n) for n in range(10))
    files["one.txt"] = notice.format(1, 5000) + "word " * 300
    corpus = corpus_of(tmp_path, files)
    many, one, *_, ending = shown(corpus, '"Notice" "April 1961"').split("\n\n")
    assert many.count("should read") == 8 and many.endswith("The quoted text is also on lines 9, 10.")
    assert "should read 5000" in one
    assert ending.startswith("More passages hold")
    assert "More passages" not in shown(corpus, '"should read"')


def test_a_row_loses_its_filler_and_a_weaker_hit_keeps_the_date_of_its_title(tmp_path):
    title = (
        "Table 4. Summary of Collections by States and Other Areas of the Country and Abroad, Fiscal Year {}"
    )
    files = {
        f"{n}.md": table(
            title.format(1980 + n), "State | A", f"Ohio........ | Ohio, north | Ohio, north | nan | {n}99"
        )
        for n in range(4)
    }
    text = shown(corpus_of(tmp_path, files), "Ohio collections 1980")
    assert "5: | Ohio | Ohio, north | | 099 |" in text
    assert all(f"Fiscal Year {1980 + n}\n" in text for n in range(4))


PARTS = [
    "--- PAGE 1 ---\n",
    "Table 1\n",
    "| Month | b |\n",
    "| --- | --- |\n",
    "| Dec | 1234 | 777 |\n",
    "\n",
]
PARTS += ["| 1960-Jan | 5678 | 777 |\n", "| nan | nan |\n", "|\n", "gold may\n", "| Month | gold |\n"]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.sampled_from(PARTS), max_size=14).map("".join), min_size=2, max_size=2))
def test_each_line_that_is_shown_has_its_own_number(tmp_path_factory, texts):
    files = {f"issue_196{n}.md": f"{text}gold\n" for n, text in enumerate(texts)}
    corpus = corpus_of(tmp_path_factory.mktemp("corpus"), files)
    for block in shown(corpus, "gold January 1960 1234").split("\n\n"):
        lines = files[block.partition(",")[0]].splitlines()
        for number, text in re.findall(r"^(\d+)(?: \(\d+\))?: (.*)", block, re.MULTILINE):
            assert text == lines[int(number) - 1].replace("nan ", "")
