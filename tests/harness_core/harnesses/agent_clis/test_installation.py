"""Install lines, with a stand-in for micromamba that makes an empty environment."""

import os
import subprocess
import sys

import psutil
import pytest

from harnessgrid import BadInput, Command
from tests.support.cli import harnessgrid
from tests.support.processes import wait_until_ended
from tests.support.sweeps import wait_until


@pytest.fixture
def micromamba(tmp_path, monkeypatch):
    (program := tmp_path / "micromamba").write_text(
        '#!/bin/sh\nwhile [ "$1" != --prefix ]; do shift; done; mkdir -p "$2/bin"\n'
    )
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("HARNESSGRID_CACHE", str(tmp_path / "cache"))


def test_an_edit_to_a_file_that_only_the_script_names_is_installed(tmp_path, micromamba):
    (script := tmp_path / "install.sh").write_text("cp agent $PREFIX/bin")
    for text in ("first", "second"):
        (agent := tmp_path / "agent").write_text(text)
        harness = Command(command="agent", install="bash install.sh", files=[script, agent])
        assert (harness.program_mounts()[-1].source / "bin/agent").read_text() == text


@pytest.mark.parametrize(
    ("arguments", "is_new"),
    [("-q 'a[b]>=1.2' c==3", False), (".", True), ("-r list.txt", True), ("a && sh b", True), ("main", True)],
)
def test_an_edit_installs_again_unless_the_line_names_only_packages(tmp_path, arguments, is_new):
    places = set()
    for text in ("first", "second"):
        (file := tmp_path / "main").write_text(text)
        harness = Command(command="a", install=f"pip install {arguments}", files=[file], cli_version="1")
        places.update(harness.spare_pythons)
    assert len(places) == 1 + is_new


def test_what_a_line_leaves_running_is_ended(tmp_path, micromamba):
    Command(command="agent", install=f"sleep 600 & echo $! >{tmp_path}/pid")
    pid = int((tmp_path / "pid").read_text())
    wait_until_ended([each for each in psutil.process_iter() if each.pid == pid])


def test_micromamba_is_needed_only_to_install(micromamba, monkeypatch):
    Command(command="agent", install="true")
    monkeypatch.setenv("PATH", "")
    Command(command="agent").check_machine()
    Command(command="agent", install="true").check_machine()
    with pytest.raises(BadInput, match="install -c conda-forge micromamba"):
        Command(command="agent", install="pip install agent==1").check_machine()


def test_doctor_fails_on_a_failed_install(tmp_path, endpoint, micromamba):
    (questions := tmp_path / "questions.csv").write_text("question,answer\nOne and one?,2\n")
    agent = "harness=command", "harness.command=agent", "harness.install='echo No such package; false'"
    data = "benchmark=custom", f"benchmark.questions={questions}", f"output_dir={tmp_path}/store"
    found = harnessgrid("doctor", *endpoint.overrides, *agent, *data, status=1, here=True).stdout
    (line,) = [line for line in found.splitlines() if "No such package" in line]
    assert line.startswith("FAIL  harness command")


def test_an_installer_ends_with_a_run_that_is_killed_outright(tmp_path, micromamba):
    line = f"sleep 600 & echo $! >{tmp_path}/draft; mv {tmp_path}/draft {tmp_path}/pid; wait"
    program = f"import harnessgrid; harnessgrid.Command(command='agent', install={line!r})"
    with subprocess.Popen([sys.executable, "-c", program]) as run:
        wait_until((tmp_path / "pid").exists)
        sleeper = psutil.Process(int((tmp_path / "pid").read_text()))
        run.kill()
    wait_until_ended([sleeper])
