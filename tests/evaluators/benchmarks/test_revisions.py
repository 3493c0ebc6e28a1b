"""Keys are checked against a reading of the documents that shares no code with the generator."""

import re
import statistics
from collections import defaultdict

import pytest
from pydantic import ValidationError

from evaluators.benchmarks.revisions.benchmark import Revisions
from harness_core.errors import BadInput

KINDS = ["lookup", "revised_lookup", "difference", "sum", "mean", "geometric_mean"]


def load(**settings):
    return Revisions(name="revisions", **settings).load().items


def printed_figures(corpus):
    """By series and month, every (document, value, is marked) in the order of the issues."""
    figures = defaultdict(lambda: defaultdict(list))
    for name, path in corpus.files:
        for title, table in re.findall(r"Table \d+\. (.+)\n\n.+\n\n((?:\|.+\n)+)", path.read_text()):
            head, _, *rows = (line.strip("| ").split(" | ") for line in table.splitlines())
            for month, *cells in rows:
                for good, cell in zip(head[1:], cells, strict=True):
                    value = int(cell.removesuffix(" r").replace(",", ""))
                    figures[f"{good} {title}".lower()][month].append((name, value, cell.endswith("r")))
    return figures


def solve(question, figures, which_print):
    series = figures[re.search(r"\w+ \w+s of \w+(?= in | from )", question)[0].lower()]
    named, calendar = re.findall(r"[A-Z]\w+ \d{4}", question), list(series)
    months = (
        calendar[calendar.index(named[0]) : calendar.index(named[-1]) + 1] if "from" in question else named
    )
    values = [series[month][which_print][1] for month in months]
    if "exceed" in question:
        return str(values[0] - values[1])
    if "mean" in question:
        return f"{(statistics.geometric_mean if 'geometric' in question else statistics.mean)(values):.2f}"
    return str(sum(values))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"seed": 1, "documents": 3, "months": 2, "columns": 12, "questions": 6, "kinds": KINDS},
        {
            "seed": 2,
            "documents": 60,
            "tables": 9,
            "columns": 5,
            "months": 13,
            "questions": 300,
            "kinds": KINDS,
        },
    ],
)
def test_keys_follow_from_the_documents(settings):
    items = load(**settings)
    figures, files = printed_figures(items[0].corpus), dict(items[0].corpus.files)
    assert len({item.task.question for item in items}) == settings.get("questions", 4)
    for item in items:
        question, key, kind = item.task.question, item.key, item.categories["kind"]
        assert key.answer == solve(question, figures, -1)
        assert (key.superseded_answer or key.answer) == solve(question, figures, 0)
        assert (key.superseded_answer is None) == (kind == "lookup")
        assert key.superseded_answer != key.answer
        assert all(quote in files[document].read_text().splitlines() for document, quote in key.evidence)
        assert set(key.sources) == {document for document, _ in key.evidence}
        assert len(key.sources) > 1 or kind.endswith("lookup")


def test_a_figure_is_marked_exactly_where_it_changes():
    figures = printed_figures(load(documents=30, tables=3, months=6)[0].corpus)
    changes = [
        (value != prints[max(index - 1, 0)][1], is_marked)
        for series in figures.values()
        for prints in series.values()
        for index, (_, value, is_marked) in enumerate(prints)
    ]
    assert set(changes) == {(True, True), (False, False)}


def test_the_seed_alone_decides_and_more_questions_keep_the_earlier_ones():
    assert load(questions=8)[:4] == load()
    assert load(seed=1)[0].corpus.digest != load()[0].corpus.digest
    assert [item.key.answer for item in load()] == ["25905", "29553", "31451", "1992"]


def test_impossible_sizes_are_refused():
    with pytest.raises(BadInput, match=r"Lower benchmark\.questions"):
        load(questions=500)
    with pytest.raises(ValidationError, match="the limit is"):
        load(documents=1800, tables=1200, columns=12, months=60)
    with pytest.raises(ValidationError, match="more than months"):
        load(documents=2)
