import json

import pytest

from runner.cli.main import main
from tests.support.corpora import write_files


@pytest.fixture
def custom(tmp_path):
    files = {
        "questions.csv": "question,answer\nHow much gold?,22691\n",
        "a/gold.txt": "Notes\n\nTable 1. Gold\n\n| Year | Stock |\n| --- | --- |\n| 1951 | 22,691r |\n",
        "silver.txt": "Silver \x1b[2J is no gold.\n",
    }
    write_files(tmp_path, files)
    return [
        "benchmark=custom",
        f"benchmark.questions={tmp_path}/questions.csv",
        f"benchmark.corpus={tmp_path}",
    ]


def test_json_rows_give_lines_from_one_and_never_the_questions_file(custom, capsys):
    assert main(["search", "22691", *custom, "--top", "50", "--format", "json"]) == 0
    [row] = json.loads(capsys.readouterr().out)
    assert (row["document"], row["start_line"], row["end_line"]) == ("a/gold.txt", 3, 7)


def test_a_document_cannot_drive_the_terminal(custom, capsys):
    assert main(["search", "silver", *custom, "retriever=bm25_plain"]) == 0
    shown = capsys.readouterr().out
    assert shown.startswith("silver.txt, lines 1-1\n1: Silver")
    assert "\x1b" not in shown


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [(["--top=0"], "1 or more"), (["--document=x*"], "No document"), (["retriever=glob(*)"], "swept")],
)
def test_bad_arguments_are_refused(custom, capsys, arguments, advice):
    assert main(["search", "gold", *custom, *arguments]) == 2
    assert advice in capsys.readouterr().err
