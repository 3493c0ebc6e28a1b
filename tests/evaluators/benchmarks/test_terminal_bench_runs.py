"""Terminal tasks through the command line."""

import json
import shutil
from functools import partial
from pathlib import Path

import pytest

from evaluators.benchmarks.harbor.benchmark import TerminalMini
from evaluators.store import Store
from tests.support import cli
from tests.support.endpoint import call, tool_names, tool_results
from tests.support.longhorizon import execute
from tests.support.machine import require_program
from tests.support.sandboxes import WRECK

TASKS = TerminalMini(name="mini").data_dir
run = partial(cli.run, here=True)


@pytest.fixture(autouse=True)
def bubblewrap():
    require_program("bwrap")


def test_react_is_graded_on_the_state_that_it_left_and_exported(tmp_path, endpoint):
    endpoint.script = [
        call("shell", command="seq 100000; exit 2"),
        call("shell", command="echo waiting; sleep 60", seconds=2),
        call("shell", command=(TASKS / "restore-backup/solution/solve.sh").read_text()),
        call("shell", command="sleep 60"),
    ]
    overrides = [
        "benchmark=terminal_mini",
        "harness=react",
        "tasks=[restore-backup]",
        "budget.task_seconds=15",
    ]
    assert "budget.task_seconds" in run(tmp_path, endpoint, *overrides).stdout
    assert tool_names(endpoint.requests[0]) == ["shell", "submit"]
    flood, stopped, _ = tool_results(endpoint.requests[-1])
    assert flood.startswith("1\n2\n") and flood.endswith("100000\n[exit code 2]") and len(flood) < 17_000
    assert stopped.startswith("waiting\n[stopped after 2 s")

    document = json.loads(Path(cli.harnessgrid("export", tmp_path, here=True).stdout.strip()).read_text())
    assert (document["extra"]["outcome"], document["extra"]["metrics"]) == ("timeout", {"success": 1})
    assert document["steps"][2]["observation"]["results"][0]["content"] == flood


def test_a_model_that_wrecks_its_sandbox_gets_0_and_no_second_try(tmp_path, endpoint):
    def model(body):
        if "decide" in tool_names(body):
            return execute(requirements=["Restore the site."])
        return call("shell", command=WRECK)

    endpoint.script = model
    run(tmp_path, endpoint, "benchmark=terminal_mini", "harness=react,longhorizon", "tasks=[restore-backup]")
    assert [(row["scored"], row["success"]) for row in cli.leaderboard(tmp_path)] == [(1, 0)] * 2
    for episode in Store(tmp_path).table("episodes").to_pylist():
        assert episode["outcome"] == "no_answer" and "wrecked the sandbox" in episode["reason"]


def test_the_oracle_runs_again_when_a_solution_changes(tmp_path, endpoint):
    task, store = shutil.copytree(TASKS / "restore-backup", tmp_path / "task"), tmp_path / "store"
    overrides = ["benchmark=terminal_mini", f"benchmark.data_dir={task}", "harness=oracle"]
    run(store, endpoint, *overrides)
    (task / "solution/solve.sh").write_text("true")
    run(store, endpoint, *overrides)
    assert sorted(row["success"] for row in cli.leaderboard(store)) == [0, 1]
    assert not endpoint.requests


def test_nothing_is_spent_on_a_task_that_could_not_be_scored(tmp_path, endpoint):
    task, store = shutil.copytree(TASKS / "restore-backup", tmp_path / "task"), tmp_path / "store"
    (task / "environment/Dockerfile").write_text("FROM an-image\n")
    (task / "tests/test.sh").write_bytes(b"#!/bin/bash\r\n")
    overrides = ["benchmark=terminal_mini", f"benchmark.data_dir={task}", "harness=react"]
    assert "does not fit sandbox bubblewrap" in run(store, endpoint, *overrides, status=2).stderr
    assert "line endings" in run(store, endpoint, *overrides, "sandbox=bubblewrap", status=2).stderr
    assert not endpoint.requests and not Store(store).table("episodes")
