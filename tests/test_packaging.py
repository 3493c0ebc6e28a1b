"""The built wheel works away from the checkout, whatever the working directory holds."""

import subprocess
import sysconfig
import venv
import zipfile
from importlib.metadata import PathDistribution
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from tests.support import manual
from tests.support.machine import ROOT
from tests.support.network import in_own_network
from tests.support.sweeps import rows, solver, write_benchmark

PACKAGES = ("conf", "evaluators", "harness_core", "harnessgrid", "runner")
NAMESAKES = ("runner.py", "evaluators/__init__.py", "harness_core.py", "conf/harnessgrid.yaml", "yaml.py")


@pytest.fixture
def wheel(tmp_path):
    (path,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path / "dist"), versions=["standard"])
    with zipfile.ZipFile(path) as archive:
        yield archive


def install(wheel, folder):
    """Into an environment that borrows this one's dependencies, but not its path to the checkout."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    wheel.extractall(packages)
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    (entry,) = PathDistribution(next(packages.glob("*.dist-info"))).entry_points
    command = folder / "bin" / entry.name
    command.write_text(f"from {entry.module} import {entry.attr}\nraise SystemExit({entry.attr}())\n")
    return [folder / "bin" / "python", command]


def test_the_wheel_holds_every_file_of_the_packages_and_no_other(wheel):
    files = {
        ("runner/" if package == "conf" else "") + path.relative_to(ROOT).as_posix()
        for package in PACKAGES
        for path in (ROOT / package).rglob("*")
        if path.is_file() and not {"__pycache__", ".DS_Store"} & set(path.parts)
    }
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == files


@in_own_network
def test_it_runs_a_users_harness_on_ray_among_files_with_the_names_of_ours(wheel, tmp_path, endpoint):
    command = install(wheel, tmp_path / "environment")
    work = tmp_path / "work"
    files = dict.fromkeys(NAMESAKES, "raise SystemExit('a namesake was loaded')")
    for name, text in (files | manual.example_files("docs/extending.md")).items():
        (work / name).parent.mkdir(parents=True, exist_ok=True)
        (work / name).write_text(text)
    endpoint.script = solver
    overrides = [*endpoint.overrides, *write_benchmark(tmp_path, 2), "executor=ray", "executor.workers=1"]

    done = subprocess.run(
        [*command, "run", "--config-dir=mine", "harness=second_look,longharness", *overrides],
        cwd=work,
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stderr
    answers = {(row["harness"], row["answer"]) for row in rows(work / "outputs" / "store")}
    assert answers == {(name, text) for name in ("second_look", "longharness") for text in ("7", "101")}
