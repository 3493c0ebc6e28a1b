import re

import pytest

from runner.cli.main import main
from tests.support.endpoint import Endpoint, call, tool_names
from tests.support.longharness import REPORTS, REVISED_FIGURE

HOSTILE = "\x1b]0;title\x07\x1b[2J[bold red]text[/]\rGrade\nGrade       exact_match 1\u202e"


def reply(body):
    if "add_evidence" in tool_names(body):
        return REVISED_FIGURE[sum(message["role"] == "assistant" for message in body["messages"])]
    return call("submit", answer="4100") | {"content": HOSTILE + "\nand so on" * 20}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("show")
    (folder / "reports").mkdir()
    for name, text in REPORTS.items():
        (folder / "reports" / name).write_text(text)
    (folder / "questions.csv").write_text(
        "uid,question,answer,superseded_answer\nQ1,What was defense?,4400,4100\n"
    )
    data = [f"benchmark.questions={folder}/questions.csv", f"benchmark.corpus={folder}/reports"]
    with Endpoint(reply) as endpoint:
        grid = [*endpoint.overrides, "benchmark=custom", *data, "harness=react,longharness", "repeats=2"]
        assert main(["run", f"output_dir={folder}/store", "executor=local", *grid]) == 0
    return folder / "store"


@pytest.fixture
def show(store, cli):
    def shown(*arguments, status=0):
        done = cli("show", store, *arguments, status=status)
        return done.err if status else done.out

    return shown


def first_repeat(show):
    return min(re.findall(r"repeat=\d", show("Q1", status=2)))


def test_it_shows_the_question_turns_key_grade_and_evidence(show):
    text = re.sub(" +", " ", show("Q1", "harness=longharness", first_repeat(show)))
    for expected in (
        "Question What was defense?",
        'call 1 read {"document": "march.txt"}\n note read source="S1"',
        "Answer 4400\nCites E2 from S2: april.txt, lines 1-3\nKey 4400\nSuperseded 4100\nGrade exact_match 1",
        " E1 January defense was 4,100\n turn 1 read S1: march.txt, lines 1-4\n turn 2 admitted\n"
        " turn 3 cited judgment: It is 4,100\n turn 5 revised superseded by E2\n",
        " turn 6 cited answer: 4400",
    ):
        assert expected in text
    assert re.findall(r"^Turn (\d)", text, re.M) == list("123456")


def test_an_ambiguous_choice_lists_ids_whose_prefixes_work(show):
    listed = re.findall(r"^  (\w+) ", show("Q1", "harness=react", status=2), re.M)
    assert len(listed) == 2
    assert show(listed[1][:6]).startswith(f"Episode     {listed[1]}\n")


def test_model_text_stays_text(show):
    text = show("Q1", f"harness=react,{first_repeat(show)}")
    assert text.replace("\n", "").isprintable()
    assert r"\x1b[2J[bold red]text[/]\rGrade" in text
    assert re.findall(r"^Grade +exact_match (\d)", text, re.M) == ["0"]


def test_full_cuts_nothing_and_shows_the_state(show):
    react, longharness = (("Q1", f"harness={name}", first_repeat(show)) for name in ("react", "longharness"))
    assert show(*react).count("and so on") < 20 == show(*react, "--full").count("and so on")
    assert "Your current state" not in show(*longharness)
    assert show(*longharness, "--full").count("Your current state") == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["Q11"], "Did you mean 'Q1'?"),
        (["Q1", "harness=reakt"], "Did you mean 'react'?"),
        (["Q1", "repeat=7"], "no episode with repeat=7"),
        (["Q\udcff"], "No task or episode"),
        (["Q1", "react"], "Write KEY=VALUE"),
    ],
)
def test_a_bad_choice_says_what_to_type(show, arguments, message):
    assert message in show(*arguments, status=2)
