import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import harnessgrid
from runner.bundling.definitions import needed_statements
from runner.config.source import ConfigSource
from runner.planning.grid import compose_grid
from runner.planning.plan import make_plan
from runner.storage.writer import writing
from tests.support.endpoint import say
from tests.support.sweeps import rows

KEY = "a-key-of-this-test-0123456789"
MINE = {
    "terse.py": """
from harnessgrid import Answer, Harness, Message, Prompt, question_message
from terse_parts.words import STYLE

PROMPT = Prompt(__file__, "terse.md")


class Terse(Harness):
    note: str = ""

    async def run(self, episode):
        system = Message("system", PROMPT.render(style=STYLE))
        return Answer((await episode.ask_model([system, question_message(episode)])).message.text)
""",
    "terse.md": "Be {{ style }}.",
    "terse_parts/__init__.py": "from . import unused",
    "terse_parts/unused.py": "import yaml",
    "terse_parts/words.py": "STYLE = 'brief'",
    "harness/terse.yaml": "_target_: terse.Terse\nnote: 'costs \\${price}, or 1e3'",
    "private.py": "NOTHING_IMPORTS_THIS = True",
}


@pytest.fixture
def mine(tmp_path, endpoint, overrides):
    endpoint.script = lambda body: say("100")
    for name, text in MINE.items():
        (tmp_path / "mine" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "mine" / name).write_text(text)
    return ["--config-dir", tmp_path / "mine"]


@pytest.fixture
def bundled(cli, store, tmp_path, monkeypatch):
    """Bundles the store, takes away all else that the user had, and gives the ids that the bundle plans."""

    def plan_from_bundle(*where):
        folder = tmp_path / "bundle"
        shutil.rmtree(tmp_path / "mine", ignore_errors=True)
        printed = cli("bundle", store, folder, *where).out
        for file in filter(Path.is_file, folder.rglob("*")):
            assert not any(text in file.read_text() for text in (str(tmp_path), KEY, "What is figure")), file
        (folder / "data").mkdir()
        for name in ("corpus", "questions.csv"):
            shutil.move(tmp_path / name, folder / "data")
        monkeypatch.chdir(folder)
        ids = {}
        for path in (folder / "experiment").iterdir():
            plan = make_plan(compose_grid(ConfigSource((f"+experiment={path.stem}",), folder)))
            ids[path.stem] = {episode.id for cell in plan.cells for episode in cell.episodes}
        return printed, ids

    return plan_from_bundle


def planned(store):
    return {row["episode_id"] for row in rows(store, "planned")}


def test_a_bundle_plans_the_same_episodes_from_the_store_alone(sweep, mine, bundled, store, cli, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", KEY)
    grid = [*mine, "budget.turns=7,9", "backbone.api_key_env=MY_API_KEY"]
    sweep(*grid, "harness=terse", "limit=2")
    sweep(*grid, "harness=terse", "repeats=2")
    sweep(*grid, "harness=direct,react", "repeats=2")
    printed, ids = bundled()
    assert ids == {"bundle": planned(store)} and "may differ" not in printed
    assert not Path("private.py").exists() and "PyYAML==" in Path("requirements.txt").read_text()
    assert "harnessgrid" not in Path("requirements.txt").read_text()
    assert len(json.loads(Path("bundle.json").read_text())["data"][0]["checksums"]["questions.csv"]) == 64

    again = ["--config-dir", ".", "+experiment=bundle", "executor=local", "output_dir=again"]
    done = cli("run", *again)
    assert "Each cell is as in the bundle" in done.err and "budget.turns is 7, not 200" in done.out
    Path("data/corpus/figures.txt").write_text("Other figures.")
    assert "is not as in the bundle: benchmark.content" in cli("plan", *again).out


def test_runs_that_make_no_one_grid_become_several_experiments(sweep, mine, bundled, store):
    sweep("harness=direct", "repeats=2", "tasks=[q1,q2]")
    sweep("harness=direct,react", "race=true")
    _, ids = bundled()
    assert ids["bundle"] | ids["bundle_2"] == planned(store)
    assert "race: true" in Path("experiment/bundle.yaml").read_text()


def test_only_the_latest_version_of_a_harness_is_bundled(sweep, mine, bundled, store, tmp_path):
    sweep(*mine, "harness=terse")
    before = planned(store)
    (tmp_path / "mine/terse_parts/words.py").write_text("STYLE = 'very brief'")
    sweep(*mine, "harness=terse")
    printed, ids = bundled()
    assert ids == {"bundle": planned(store) - before} and "older versions" in printed


def test_a_key_or_a_path_in_the_users_code_is_taken_out(sweep, mine, bundled, store, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", KEY)
    other_key = "sk-" + "a1" * 12
    (tmp_path / "mine/terse_parts/unused.py").write_text(f"A = {KEY!r}, {other_key!r}, '{tmp_path}/corpus'")
    sweep(*mine, "harness=terse", f"harness.note={other_key}")
    printed, _ = bundled()
    assert not any(other_key in file.read_text() for file in Path().rglob("*.*") if file.suffix != ".pyc")
    assert "unused.py held a key" in printed and "unused.py named a path" in printed
    assert not any(b"sk-a1" in file.read_bytes() for file in (store / "sources").iterdir())


def test_a_server_of_the_users_own_is_left_for_the_reader_to_fill_in(overrides, mine, bundled, store, cli):
    url = "https://gpu.lab.example/v1"
    (mine[1] / "terse_parts/unused.py").write_text(f"SERVER = {url!r}")
    grid = (*overrides, "harness=terse", f"backbone.base_url={url}")
    plan = make_plan(compose_grid(ConfigSource(grid, mine[1])))
    with writing(store) as writer:
        writer.record_plan(plan)
    with pytest.raises(harnessgrid.BadInput, match=r"backbone\.base_url"):
        bundled()
    assert not any(b"lab.example" in file.read_bytes() for file in filter(Path.is_file, Path().rglob("*")))
    assert "unused.py named a server" in Path("README.md").read_text()
    again = ["--config-dir", ".", "+experiment=bundle"]
    assert "Each cell is as in the bundle" in cli("plan", *again, f"backbone.base_url={url}").out


def test_a_prompt_that_quotes_a_gated_question_is_refused(sweep, mine, cli, store, tmp_path):
    question = "What is figure 1? Give it in millions of dollars."
    (tmp_path / "questions.csv").write_text(f"id,question,answer\nq1,{question},101\n")
    (tmp_path / "mine/terse.md").write_text("An example: " + question.replace("? ", "?\n"))
    sweep(*mine, "harness=terse")
    (file,) = (store / "cells").iterdir()
    cells = pq.read_table(file)
    pq.write_table(cells.drop_columns("gated").append_column("gated", pa.array([True])), file)
    assert "terse.md quotes task q1" in cli("bundle", store, tmp_path / "out", status=2).err
    assert not (tmp_path / "out").exists()


def test_a_folder_in_use_is_left_alone(sweep, store):
    sweep("limit=1")
    with pytest.raises(harnessgrid.BadInput, match="not empty"):
        harnessgrid.load(store).bundle(store)


def test_a_store_of_the_first_release_is_bundled_with_a_warning(cli, tmp_path):
    printed = cli("bundle", Path(__file__).parents[2] / "fixtures/format-1", tmp_path).out
    assert "run with harnessgrid 0.1.0" in printed and "data/questions.csv" in printed
    assert not any("/example" in file.read_text() for file in tmp_path.rglob("*.*"))
    assert compose_grid(ConfigSource(("+experiment=bundle",), tmp_path)).cells


SCRIPT = """
import sys
import collections
import harnessgrid as hg
ANSWERS = collections.deque(["7"])
ANSWERS.append("100")
class Fixed(hg.Harness):
    async def run(self, episode):
        results = ANSWERS[-1]
        return hg.Answer(results)
results = hg.run(*sys.argv[1:], harness=Fixed)
"""
AS_A_NOTEBOOK = f"""
from IPython.core.interactiveshell import InteractiveShell
InteractiveShell.instance().run_cell({SCRIPT!r}, store_history=True).raise_error()
"""


@pytest.mark.parametrize("program", [SCRIPT, AS_A_NOTEBOOK], ids=["script", "notebook"])
def test_a_class_of_the_main_program_becomes_a_module(
    program, overrides, bundled, store, tmp_path, monkeypatch
):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    (tmp_path / "program.py").write_text(program)
    arguments = [each for each in overrides if not each.startswith("harness")]
    subprocess.run([sys.executable, "program.py", *arguments], cwd=tmp_path, check=True)
    assert bundled()[1] == {"bundle": planned(store)}
    assert "hg.run" not in Path("own_definitions_fixed.py").read_text()


def test_only_the_last_definition_of_each_name_is_kept():
    cells = [
        "a = broken()",
        "%magic",
        "a = 1\nb = 2",
        "def f(): return 0",
        "a += 1\ndef f(): return a\nprint(f())",
    ]
    assert needed_statements(cells, ["f"]).split("\n\n") == ["a = 1", "a += 1", "def f(): return a\n"]


@pytest.mark.parametrize(
    "grid",
    [
        ["backbone=glm_5_3_flash,qwen3_8_flash", "harness=glob(longharness*)", "retriever=bm25,bm25_plain"],
        ["backbone=qwen3_7_plus", "harness=longhorizon,react,oracle", "benchmark=terminal_mini,revisions"],
        ["backbone=glm_5_3_flash", "harness=react", "harness.mcp_servers={own:{command:python server.py}}"],
    ],
)
def test_our_own_options_come_through_a_bundle_unchanged(grid, store, tmp_path, monkeypatch):
    def episodes(*overrides, folder=None):
        plan = make_plan(compose_grid(ConfigSource((*overrides, f"output_dir={store}"), folder)))
        return plan, {(episode.id, *cell.unofficial) for cell in plan.cells for episode in cell.episodes}

    monkeypatch.chdir(tmp_path)
    Path("server.py").write_text("print()")
    plan, expected = episodes(*grid)
    with writing(store) as writer:
        writer.record_plan(plan)
    assert not any("differ" in note for note in harnessgrid.load(store).bundle("bundle"))
    monkeypatch.chdir("bundle")
    experiments = [f"+experiment={path.stem}" for path in Path("experiment").iterdir()]
    assert set().union(*(episodes(each, folder=Path.cwd())[1] for each in experiments)) == expected
    assert not any(
        re.search(r"(?m)[ '\"]/(tmp|home|root)/", file.read_text()) for file in Path().rglob("*.*")
    )


@pytest.mark.parametrize("limit", ["null", "2"])
def test_a_bundle_leaves_out_the_tasks_that_the_run_excluded(sweep, bundled, store, limit):
    sweep("harness=direct", 'exclude_tasks=["q[12]"]', f"limit={limit}")
    assert bundled()[1] == {"bundle": planned(store)}
