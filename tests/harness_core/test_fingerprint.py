"""Which edits to a user's code make its results new."""

import importlib
import linecache
import sys
from types import ModuleType

import pytest

from harness_core.errors import BadInput

HELPERS = """
import jinja2
SHARED = jinja2.Template("From a helper")

def shorten(text):
    return text[:100]

def unused():
    return 1
"""
HARNESS = '''
"""A harness."""
import argparse
import dataclasses
import functools
import logging
import os
import re
import string
from pathlib import Path
from typing import ClassVar
from unittest.mock import Mock

import helpers
import jinja2
import harnessgrid as hg
from helpers import SHARED

PROMPT = Path(__file__).with_name("prompt.md").read_text()
STYLES = {"short": "Be brief."}
NUMBER = re.compile("[0-9]+")
TEMPLATE = string.Template("Hello $name")
seen = []
calls = 0
HERE = os.path.dirname(__file__)
OPTIONS = argparse.Namespace(tone="dry", output_dir="first")
PAIRS = {("left", "right")}
log = logging.getLogger("mine")
log.setLevel("INFO")
agent = Mock(instructions="Be kind.")
agent.add_step("plan")
agent.describe("to look at it")
if calls == 0:
    GREETING = jinja2.Template("In a block")

def as_a_librarys_tool(function):
    return Mock(side_effect=function)

@as_a_librarys_tool
def define(word):
    return "a definition"

@agent.tool
def spell(word):
    return "letters"

def renderer(template):
    return lambda: template.render()

render = renderer(jinja2.Template("In a closure"))

@dataclasses.dataclass
class Notes:
    lines: list = dataclasses.field(default_factory=lambda: ["No notes yet"])

class Look(hg.Arguments):
    """Look a word up."""
    word: str = "x"

@functools.cache
def twice(text):
    return text * 2

class Mine(hg.Harness):
    """Its idea."""
    checks: int = 1
    opening: ClassVar = jinja2.Template("In the class")
    _closing = "Private text"

    def instructions(self):
        return "From a method"

    async def run(self, episode):
        """Runs it."""
        global calls
        from later import finish
        calls += 1
        seen.append(episode.task.id)  # For debugging.
        text = helpers.shorten(twice(PROMPT + STYLES["short"] + TEMPLATE.template))
        log.info(HERE, OPTIONS.tone, PAIRS, GREETING, SHARED, agent, define, render, Notes)
        episode.instructions = self.instructions()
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
        *((text, "other") for text in ["dry", "left", "Be kind.", "plan", "a definition", "letters"]),
        *((text, "other") for text in ["In a block", "In a closure", "In the class", "From a helper"]),
        *((text, "other") for text in ["No notes yet", "Private text", "From a method"]),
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
        ('"first"', '"second"'),
        ("INFO", "DEBUG"),
        ("to look at it", "to see it"),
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


CELL = """
import jinja2
import harnessgrid as hg
PROMPT = jinja2.Template("Be brief.")
class Mine(hg.Harness):
    async def run(self, episode):
        return hg.Answer(PROMPT.render())
"""


@pytest.fixture
def identity_after(monkeypatch):
    def run(*cells):
        notebook = ModuleType("__main__")
        notebook._ih = []
        monkeypatch.setitem(sys.modules, "__main__", notebook)
        for number, cell in enumerate(cells):
            notebook._ih.append(cell)
            name = f"<cell {number}>"
            monkeypatch.setitem(linecache.cache, name, (len(cell), None, cell.splitlines(True), name))
            exec(compile(cell, name, "exec"), vars(notebook))
        return notebook.Mine().identity()

    return run


def test_a_librarys_object_counts_in_a_notebook_as_in_a_file(identity_after, monkeypatch, tmp_path):
    edited, first = CELL.replace("brief", "long"), identity_after(CELL)
    assert identity_after(CELL, edited) != first
    assert identity_after(CELL, edited, CELL, "PROMPT.render()") == first
    twice = f"{CELL}before = Mine().identity()\nPROMPT = jinja2.Template('Be long.')\n"
    assert identity_after(twice) != sys.modules["__main__"].before == first
    (tmp_path / "saved.py").write_text(CELL)
    monkeypatch.syspath_prepend(tmp_path)
    assert importlib.import_module("saved").Mine().identity() == first


@pytest.mark.parametrize(
    "cell",
    [
        "for name in ['first', 'last']:\n PROMPT.globals.update({name: 1})",
        "for PROMPT in [jinja2.Template('first')]:\n pass",
        "def configure(prompt):\n prompt.name = 'first'\nconfigure(PROMPT)",
        "import contextlib\nwith contextlib.nullcontext(jinja2.Template('first')) as PROMPT:\n pass",
        "class Mine(Mine):\n async def run(self, episode, own=jinja2.Template('first')): pass",
        "class Mine(Mine):\n version = 1\nMine.version = jinja2.Template('first')",
    ],
)
def test_loops_blocks_and_helpers_that_build_a_librarys_object_count(identity_after, cell):
    assert identity_after(CELL, cell) != identity_after(CELL, cell.replace("first", "other"))


def test_a_loop_over_prompts_gives_each_its_own_lasting_id(identity_after):
    def identities(*lists):
        loop = "ids = []\nfor text in {}:\n PROMPT = jinja2.Template(text)\n ids.append(Mine().identity())"
        identity_after(CELL, *map(loop.format, lists))
        return sys.modules["__main__"].ids

    first, second = identities(["a", "b"])
    assert first != second
    assert identities(["a", "b"], ["b", "c", "a"])[::2] == [second, first]


@pytest.mark.parametrize(
    "cell",
    [
        "for PROMPT in [jinja2.Template('a')]:\n Mine().identity()",
        "def choose(text):\n global PROMPT\n PROMPT = jinja2.Template(text)\nchoose('a')",
        "def rename(text):\n PROMPT.name = text\nrename('a')",
        "def make(own):\n class Made(Mine):\n  async def run(self, episode): own\n return Made\n"
        "Mine = make(PROMPT.environment)",
    ],
)
def test_a_librarys_object_whose_origin_cannot_be_seen_is_refused(identity_after, cell):
    with pytest.raises(BadInput, match="comes from a function or a loop"):
        identity_after(CELL, cell)


def test_an_object_that_the_harness_builds_when_first_needed_keeps_its_id(identity_after):
    lazy = CELL.replace("PROMPT.render()", "prompt().render()") + (
        "def prompt():\n global PROMPT\n PROMPT = PROMPT or jinja2.Template('a')\n return PROMPT"
    )
    assert identity_after(lazy) == identity_after(lazy, "prompt()")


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


READER = """
from pathlib import Path
import harnessgrid as hg
HERE = Path(__file__).parent
STYLE = HERE / "style.txt"
class Reader(hg.Harness):
    examples: Path | None = None
    async def run(self, episode):
        {line}
"""


@pytest.mark.parametrize(
    ("line", "file", "counts"),
    [
        ("open('system.md').read()", "system.md", True),
        ("STYLE.read_text()", "style.txt", True),
        ("open('shots.csv').read()", "shots.csv", True),
        ("open('shots.jsonl').read()", "shots.jsonl", True),
        ("episode.table.to_csv('shots.csv')", "shots.csv", False),
        ("self.examples.read_text()", "shots.json", True),
        ("(HERE / 'prompts' / 'a.md').read_text()", "prompts/a.md", True),
        ("(HERE / 'prompts' / 'a.md').read_text()", "prompts/b.md", False),
        ("open(f'prompts/{episode.role}.md').read()", "prompts/b.md", True),
        ("print(open('prompts/a.md').read(), file=open('system.md', 'a'))", "prompts/a.md", True),
        ("print(open('prompts/a.md').read(), file=open('system.md', 'a'))", "system.md", False),
        ("STYLE.write_text('x' * 9999)", "style.txt", False),
        (f"print({'long ' * 999 + 'prompt.md'!r}, '\\0.md')", "system.md", False),
        ("episode.table.to_csv('style.txt')", "style.txt", False),
        ("episode.library.remember('my_cache.json')", "my_cache.json", False),
        ("print(episode.task, file=open('prompt_log.txt', 'a'))", "prompt_log.txt", False),
    ],
    ids=lambda value: ascii(value)[:60],
)
def test_a_file_that_a_harness_reads_as_it_runs_counts(tmp_path_factory, monkeypatch, line, file, counts):
    folder = tmp_path_factory.mktemp("code")
    (folder / "prompts").mkdir()
    for name in ("system.md", "style.txt", "shots.json", "prompts/a.md", "prompts/b.md"):
        (folder / name).write_text(name)
    (folder / "reader.py").write_text(READER.format(line=line))
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)
    reader = importlib.import_module("reader").Reader
    before = reader(examples="shots.json").identity()
    (folder / file).write_text("edited")
    after = reader(examples="shots.json").identity()
    del sys.modules["reader"]
    assert (before != after) == counts
    assert (before["behaviour"] != after["behaviour"]) == (counts and file != "shots.json")


GRADER = """
import os
import harnessgrid as hg
class Reader(hg.Grader):
    async def grade(self, submission):
        return open('rubric.md').read(), os.getenv('STRICTNESS'), os.environ['MY_API_KEY'], os.getenv('HOME')
"""


def test_a_graders_files_and_variables_count_but_not_keys_or_the_machine(tmp_path, monkeypatch):
    (tmp_path / "rubric_reader.py").write_text(GRADER)
    monkeypatch.syspath_prepend(tmp_path)
    reader = importlib.import_module("rubric_reader").Reader
    del sys.modules["rubric_reader"]

    def identity(rubric="lenient", **variables):
        (tmp_path / "rubric.md").write_text(rubric)
        for name, value in ({"STRICTNESS": "1"} | variables).items():
            monkeypatch.setenv(name, value)
        return reader().identity()

    assert identity() == identity(MY_API_KEY="another", HOME=str(tmp_path))
    assert identity() != identity("strict")
    assert identity() != identity(STRICTNESS="2")
