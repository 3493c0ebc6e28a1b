"""An edit of a corpus leaves no old index behind, unless a run still uses it."""

import subprocess
import sys

import pytest

from harness_core.corpus.index_cache import cached_index
from harness_core.corpus.source import CorpusSource
from tests.support.cli import harnessgrid
from tests.support.sweeps import write_benchmark

HOLDER = """
import sys
from pathlib import Path
from harness_core.corpus.index_cache import cached_index
from harness_core.corpus.source import CorpusSource
source = CorpusSource.of_folder(Path(sys.argv[1]))
print(cached_index(source, source.digest, lambda folder: None), flush=True)
sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESSGRID_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def index(folder, text):
    folder.mkdir(exist_ok=True)
    (folder / "a.txt").write_text(text)
    source = CorpusSource.of_folder(folder)
    return cached_index(source, source.digest, lambda folder: None)


def test_edits_leave_one_index(tmp_path, cache):
    benchmark = write_benchmark(tmp_path, 2)
    for edit in range(3):
        (tmp_path / "corpus" / f"note{edit}.txt").write_text(f"Edit number {edit}.")
        assert f"note{edit}.txt" in harnessgrid("search", "edit", *benchmark, here=True).stdout
    assert sum(path.is_dir() for path in (cache / "indexes").iterdir()) == 1


def test_an_index_stays_while_another_corpus_has_its_content(tmp_path):
    shared = index(tmp_path / "one", "same")
    assert index(tmp_path / "other", "same") == shared
    index(tmp_path / "one", "edited")
    assert shared.exists()


def test_an_index_stays_while_another_run_uses_it(tmp_path):
    old = index(tmp_path / "corpus", "first")
    command = [sys.executable, "-c", HOLDER, tmp_path / "corpus"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as other_run:
        assert other_run.stdout.readline().strip() == str(old)
        index(tmp_path / "corpus", "second")
        assert old.exists()
    index(tmp_path / "corpus", "second")
    assert not old.exists()
