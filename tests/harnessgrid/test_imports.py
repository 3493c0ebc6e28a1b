"""What users import, and what happens when their own files have the names of ours."""

import ast
import os
import subprocess
import sys
from collections import defaultdict

import pytest

import harnessgrid
from tests.support.cli import COMMAND
from tests.support.machine import ROOT
from tests.support.sweeps import solver, write_benchmark


def python(code, folder):
    return subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)


def test_importing_it_loads_nothing_heavy(tmp_path):
    code = "import harnessgrid, sys; print({'pydantic', 'pyarrow', 'runner'} & set(sys.modules))"
    assert python(code, tmp_path).stdout == "set()\n"


def test_the_harness_of_the_first_releases_manual_runs_unchanged(tmp_path, endpoint):
    endpoint.script = solver
    overrides = [*endpoint.overrides, *write_benchmark(tmp_path, 4), "harness=second_look", "executor=local"]
    mine = ROOT / "tests/fixtures/released-manual/mine"
    results = harnessgrid.run(
        *overrides, "harness.checks=1,2", config_dir=mine, output_dir=tmp_path / "store"
    )
    assert results.leaderboard().select(["harness.checks", "exact_match", "median_turns"]).to_pylist() == [
        {"harness.checks": 1, "exact_match": 0.75, "median_turns": 8},
        {"harness.checks": 2, "exact_match": 0.75, "median_turns": 12},
    ]


@pytest.mark.parametrize("name", ["runner.py", "evaluators/__init__.py"])
def test_a_file_that_hides_one_of_our_packages_is_named(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).touch()
    sentence = f"Your {tmp_path / name} hides harnessgrid's own package"
    assert sentence in python("import harnessgrid; harnessgrid.run()", tmp_path).stderr.splitlines()[-1]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run([COMMAND, "list"], env=environment, capture_output=True, text=True)
    assert (done.returncode, sentence in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_a_file_that_one_of_our_packages_hides_is_named(cli, tmp_path):
    (tmp_path / "runner.py").write_text("class Mine: ...")
    done = cli("plan", "--config-dir", tmp_path, "harness=runner.Mine", status=2)
    assert f"Your {tmp_path / 'runner.py'} has the name of an installed module" in done.err


def test_a_class_has_one_meaning():
    """The arguments of a tool aside, which a variant of a harness may extend under the same name."""
    files = defaultdict(list)
    for package in ("evaluators", "harness_core", "harnessgrid", "runner"):
        for path in (ROOT / package).rglob("*.py"):
            for node in ast.parse(path.read_text()).body:
                if isinstance(node, ast.ClassDef) and node.name[0] != "_" and path.name != "calls.py":
                    files[node.name].append(path.name)
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}
