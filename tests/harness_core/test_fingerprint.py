"""Which edits to a user's code make its results new."""

import importlib
import sys

import pytest

from harness_core.errors import BadInput

HELPERS = """
def shorten(text):
    return text[:100]

def unused():
    return 1
"""
HARNESS = '''
"""A harness."""
import functools
import re
import string
from pathlib import Path

import helpers
import harnessgrid as hg

PROMPT = Path(__file__).with_name("prompt.md").read_text()
STYLES = {"short": "Be brief."}
NUMBER = re.compile("[0-9]+")
TEMPLATE = string.Template("Hello $name")
seen = []
calls = 0

class Look(hg.Arguments):
    """Look a word up."""
    word: str = "x"

@functools.cache
def twice(text):
    return text * 2

class Mine(hg.Harness):
    """Its idea."""
    checks: int = 1

    async def run(self, episode):
        """Runs it."""
        global calls
        from later import finish
        calls += 1
        seen.append(episode.task.id)  # For debugging.
        text = helpers.shorten(twice(PROMPT + STYLES["short"] + TEMPLATE.template))
        hg.Tool("look", Look, lambda arguments: "found")
        return hg.Answer(finish(NUMBER.findall(text)))

    def warnings(self):
        return ["untested"]

class Lenient(hg.Grader):
    def grade(self, submission):
        return hg.Grade({"accuracy": 1})
'''
FILES = {"mine.py": HARNESS, "helpers.py": HELPERS, "later.py": "finish = min\n", "prompt.md": "Answer."}


@pytest.fixture
def load(tmp_path_factory, monkeypatch):
    def forget():
        for name in ("mine", "helpers", "later"):
            sys.modules.pop(name, None)

    def edited(old="", new=""):
        assert sum(text.count(old) for text in FILES.values()) == 1 or not old
        folder = tmp_path_factory.mktemp("code")
        for name, text in FILES.items():
            (folder / name).write_text(text.replace(old, new))
        forget()
        monkeypatch.syspath_prepend(folder)
        return importlib.import_module("mine")

    yield edited
    forget()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("text[:100]", "text[:200]"),
        ("text * 2", "text * 3"),
        ("Answer.", "Think."),
        ("Be brief.", "Be long."),
        ("[0-9]+", "[1-9]+"),
        ("Hello $name", "Hi $name"),
        ("Look a word up.", "Find a word."),
        ("word: str", "word: int"),
        ('"x"', '"y"'),
        ("checks: int = 1", "checks: int = 2"),
        ('"found"', '"lost"'),
        ("finish = min", "finish = max"),
    ],
)
def test_all_that_the_harness_reaches_counts(load, old, new):
    assert load().Mine().identity() != load(old, new).Mine().identity()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", ""),
        ("  # For debugging.", "\n\n        # Another comment."),
        ("A harness.", "My harness."),
        ("Its idea.", "A better idea."),
        ("Runs it.", "Runs."),
        ('STYLES["short"]', "STYLES[\n'short'\n]"),
        ("return 1", "return 2"),
        ("untested", "tested"),
        ('{"accuracy": 1}', '{"accuracy": 0}'),
    ],
)
def test_comments_layout_and_the_rest_of_the_file_do_not(load, old, new):
    assert load().Mine().identity() == load(old, new).Mine().identity()


def test_what_a_run_leaves_in_variables_does_not_count(load):
    mine = load()
    before = mine.Mine().identity()
    mine.seen.append("q1")
    mine.calls += 1
    assert mine.Mine().identity() == before


def test_a_graders_code_counts_for_the_grader_alone(load):
    before = load().Lenient().identity()
    assert load('{"accuracy": 1}', '{"accuracy": 0}').Lenient().identity() != before
    assert load("text * 2", "text * 3").Lenient().identity() == before


def test_an_edit_that_python_has_not_loaded_is_refused(load):
    mine = load()
    with open(mine.__file__, "w") as file:  # noqa: PTH123
        file.write(HARNESS.replace("text * 2", "text * 30"))
    with pytest.raises(BadInput, match="Reload the module"):
        mine.Mine().identity()
