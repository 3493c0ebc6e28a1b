"""Results are never reused after an edit to a file that the user's code read as it ran."""

import shutil
from pathlib import Path

import pytest

from tests.support.cli import harnessgrid, leaderboard
from tests.support.network import in_own_network
from tests.support.sweeps import solver, write_benchmark

MINE = """
import asyncio, importlib.metadata, importlib.util, linecache, logging, os, sqlite3, tempfile
from pathlib import Path
from typing import ClassVar
import jinja2
import harnessgrid as hg
HERE = Path(__file__).parent

class Reader(hg.Harness):
    style: str = "terse"
    async def run(self, episode):
        {harness}
        return hg.Answer("100")

class Keyed(hg.Backbone):
    model: str = "keyed"
    async def complete(self, messages, tools, connection):
        return {{"choices": [{{"message": {{"content": open("key").read()}}, "finish_reason": "stop"}}]}}

class Picky(hg.Grader):
    def grade(self, submission):
        {grader}
        return hg.Grade({{"accuracy": 1}})

class Prepared(hg.Benchmark):
    def load(self):
        return hg.Dataset([hg.Item(hg.Task("q", "How much?"), hg.Key("100"))])
    def make_grader(self):
        return Picky()
    async def prepare(self, item, episode, phase):
        {benchmark}
"""
READ = "(HERE / 'styles' / ('ter' + 'se.txt')).read_text()"


@pytest.fixture
def project(tmp_path, monkeypatch, cli, endpoint):
    """Writes the user's code, and returns a function that runs it in the working directory."""

    endpoint.script = solver

    def write(harness="pass", grader="pass", benchmark=None):
        folder = tmp_path / "project"
        (folder / "styles").mkdir(parents=True)
        (folder / "styles/terse.txt").write_text("Be brief.")
        code = MINE.format(harness=harness, grader=grader, benchmark=benchmark or "pass")
        (folder / "watched.py").write_text(code)
        monkeypatch.chdir(folder)
        data = [*write_benchmark(tmp_path, 2), "benchmark.grader=watched.Picky"]
        overrides = ["harness=watched.Reader", "executor=local", "output_dir=store"]
        overrides += ["benchmark=watched.Prepared"] if benchmark else data

        def run(*more, command="run", status=0, backbone=endpoint.overrides):
            return cli(command, *overrides, *backbone, *more, status=status)

        return run

    return write


@pytest.mark.parametrize(
    "code",
    [
        {"harness": "open(f'styles/{self.style}.txt').read()"},
        {"harness": "print(open('styles/terse.txt').read(), file=open('notes.txt', 'a'))"},
        {"harness": "await asyncio.to_thread((HERE / 'styles' / f'{self.style}.txt').read_text)"},
        {"harness": "jinja2.FileSystemLoader('styles').get_source(None, self.style + '.txt')"},
        {"grader": READ},
        {"benchmark": READ},
    ],
    ids=["built name", "code that writes", "thread", "library", "grader", "benchmark"],
)
def test_an_edit_is_refused_until_it_is_undone(project, code):
    run = project(**code)
    run()
    Path("styles/terse.txt").write_text("Be long.")
    assert "styles/terse.txt has changed" in run(status=2).err
    Path("styles/terse.txt").write_text("Be brief.")
    assert " 0 new" in run().err


@in_own_network
def test_workers_on_ray_record_what_they_read(project, tmp_path, endpoint):
    run = project(harness=READ)
    sweep = ["harness=watched.Reader", "benchmark=watched.Prepared", "output_dir=store", *endpoint.overrides]
    harnessgrid("run", *sweep, "executor=ray", "executor.workers=1")
    Path("styles/terse.txt").write_text("Be long.")
    assert "styles/terse.txt has changed" in run(status=2).err


def test_both_ways_on_that_the_message_offers_work(project):
    run = project(harness=READ)
    run()
    Path("styles/terse.txt").write_text("Be brief!")
    pattern = Path(run(command="plan", status=2).err.split()[-1])
    for record in pattern.parent.glob(pattern.name):
        record.unlink()
    assert " 0 new" in run().err

    run("repeats=2")
    Path("styles/terse.txt").unlink()
    run(status=2)
    Path("styles/terse.txt").write_text("Be long.")
    source = Path("watched.py")
    source.write_text(source.read_text().replace("    style:", "    version: ClassVar[int] = 2\n    style:"))
    run()
    assert len(leaderboard(Path("store").absolute())) == 2


def test_a_new_file_in_a_folder_that_the_code_lists_is_a_change(project):
    run = project(harness="Path('styles').mkdir(exist_ok=True); list(Path('styles').glob('*'))")
    run()
    Path("styles/long.txt").touch()
    assert "styles has changed" in run(status=2).err


@pytest.mark.parametrize(
    "change",
    ["os.mkdir(new)", "os.symlink('elsewhere', new)", "os.rmdir(old)", "os.rename(old, Path(old).name)"],
)
def test_a_folder_that_the_code_itself_changes_is_no_input(project, change):
    names = "name = min(os.listdir('work')); old, new = f'work/{name}', f'work/{os.urandom(4).hex()}'"
    run = project(harness=f"{names}; {change}")
    for name in "abc":
        Path("work", name).mkdir(parents=True)
    run()
    assert " 0 new" in run().err


def test_a_project_can_move_and_is_checked_in_its_new_place(project, tmp_path, monkeypatch):
    run = project(harness=READ)
    run()
    monkeypatch.chdir(shutil.copytree(Path.cwd(), tmp_path / "copy"))
    assert " 0 new" in run().err
    Path("styles/terse.txt").write_text("Be long.")
    assert "copy/styles/terse.txt has changed" in run(status=2).err


@pytest.mark.parametrize(
    "line",
    [
        f"(HERE / 'styles' / ('ter' + 'se.txt')).write_text({READ} + 'more')",
        f"Path('draft').write_text({READ} + 'more'); os.replace('draft', 'styles/ter' + 'se.txt')",
        "Path('.env').read_text(); import lazy",
        "linecache.updatecache(str(HERE / 'lazy.py'))",
        "importlib.metadata.entry_points(group='plugins')",
        "spec = importlib.util.spec_from_file_location('library', 'site-packages/library.py')"
        "; spec.loader.exec_module(importlib.util.module_from_spec(spec))",
        "os.system('touch made'); os.utime('made', (0, 0)); open('made').read(); os.remove('made')",
        "os.system('sleep 0.1; date >>made'); open('made').read()",
        "logging.FileHandler('notes').close(); open('notes').read()",
        "sqlite3.connect('base').execute('create table if not exists notes (text)').close()",
        "folder = tempfile.mkdtemp(); os.system(f'cp -p lazy.py {folder}'); open(f'{folder}/lazy.py').read()"
        "; os.system(f'rm -r {folder}')",
        "open('/proc/self/stat').read()",
    ],
    ids=lambda line: line[:30],
)
def test_files_that_are_no_input_stop_nothing(project, line, monkeypatch):
    run = project(harness=line)
    monkeypatch.setattr("tempfile.tempdir", str(Path.cwd()))  # As for a project that lies in /tmp itself.
    for folder in ("site-packages", "mine.egg-info"):
        Path(folder).mkdir()
    Path("site-packages/library.py").write_text("open('setup.cfg').close()")
    edited = [Path(name) for name in (".env", "lazy.py", "setup.cfg", "mine.egg-info/entry_points.txt")]
    for path in edited:
        path.touch()
    run()
    for path in edited:
        path.write_text("# A comment")
    assert " 0 new" in run().err


def test_a_key_file_that_a_model_call_reads_can_be_renewed(project):
    run = project(harness="await episode.ask_model([hg.Message('user', 'Hello')])")
    Path("key").write_text("old")
    run(backbone=["backbone=watched.Keyed"])
    Path("key").write_text("new")
    assert " 0 new" in run(backbone=["backbone=watched.Keyed"]).err


@pytest.mark.parametrize("harness", ["react", "watched.Reader"])
def test_the_corpus_and_our_own_files_leave_no_records(project, harness):
    project(harness="return await hg.React().run(episode)")(f"harness={harness}")
    assert Path("store/episodes").exists()
    assert not Path("store/files_read").exists()


def test_score_refuses_a_graders_edited_file(project, cli):
    project(grader=READ)()
    Path("styles/terse.txt").write_text("Be long.")
    assert "give Picky a new" in cli("score", "store", status=2).err


def test_a_merged_store_keeps_the_records_and_an_export_has_none(project, cli):
    run = project(harness=f"{READ}; open('sh' + 'ots').read()")
    Path("shots").touch()
    run("output_dir=first")
    run("harness=direct")
    shutil.copytree("first", "store", dirs_exist_ok=True)
    assert " 0 new" in run().err
    cli("export", "store", "--output", "public")
    exported = [path.read_bytes() for path in Path("public").rglob("*") if path.is_file()]
    assert exported
    assert not any(b"terse.txt" in content for content in exported)
    for name in ("shots", "styles/terse.txt"):
        Path(name).write_text("Be long.")
    assert "2 files, such as" in run(status=2).err


def test_a_file_that_only_crashed_episodes_read_can_be_mended(project):
    run = project(harness=f"int({READ})")
    run(status=1)
    Path("styles/terse.txt").write_text("1")
    run()
    assert " 0 new" in run().err


def test_a_table_of_two_stores_says_that_they_read_different_versions(project, cli):
    run = project(harness=READ)
    run()
    run("output_dir=same")
    Path("styles/terse.txt").write_text("Be long.")
    run("output_dir=other")
    note = "read different versions of styles/terse.txt"
    assert note in " ".join(cli("leaderboard", "store", "other").out.split())
    assert "versions" not in cli("leaderboard", "store", "same").out


def test_a_bundle_names_the_files_that_were_read_and_that_it_lacks(project, cli, tmp_path):
    run = project(harness=READ, grader="open('ke' + 'y.txt').read()")
    Path("key.txt").touch()
    run()
    assert "not bundled: key.txt, styles/terse.txt." in cli("bundle", "store", tmp_path / "bundle").out
