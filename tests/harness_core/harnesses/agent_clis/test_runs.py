"""Whole runs with the real CLIs, as a user makes them."""

import os
import signal
import subprocess
import time
import uuid

import psutil
import pytest

from tests.support.agent_clis import require_clis, shell_call
from tests.support.cli import COMMAND, harnessgrid, leaderboard, run
from tests.support.endpoint import Error, call, calls, say, tool_names, tool_results
from tests.support.machine import ROOT, require_program
from tests.support.processes import started_with, wait_until_ended

CLIS = "harness=codex,claude_code"
# Every place but the system's programs. The brackets keep the command from finding itself.
SEARCH = (
    "rg -uuu -a 'HIDDE[N]-|Revenue wa[s]' /proc/[0-9]*/environ /proc/[0-9]*/cmdline "
    "$(ls -d /* | grep -vxE '/(proc|dev|sys|usr|s?bin|lib.*|opt)') 2>/dev/null; true"
)


@pytest.fixture(autouse=True)
def programs():
    require_clis()
    require_program("bwrap")


@pytest.fixture
def question(tmp_path):
    (tmp_path / "documents").mkdir()
    (tmp_path / "documents/report.txt").write_text("Revenue was 4,400.\n")
    (tmp_path / "questions.csv").write_text(
        "question,answer\nWhat was the revenue?,4400\nAnd the word?,HIDDEN-1\n"
    )
    paths = f"benchmark.questions={tmp_path}/questions.csv", f"benchmark.corpus={tmp_path}/documents"
    return "benchmark=custom", "benchmark.grader=text", *paths


def running(command):
    """A model that runs the command if it has a shell, and then answers."""

    def script(body):
        offered = tool_names(body)
        if {"exec_command", "Bash"} & set(offered) and not tool_results(body):
            return calls(shell_call(offered, command))
        return call("submit", answer="4400") if offered else say("4400")

    return script


def test_one_grid_one_meter_and_no_key_in_reach(tmp_path, endpoint, question):
    endpoint.script = running(SEARCH)
    harnesses = "harness=direct,react,longharness,codex,claude_code"
    keyed = os.environ | {"PROVIDER_KEY": "HIDDEN-2"}  # Too short to be redacted on its way out.
    run(tmp_path / "store", endpoint, harnesses, "backbone.api_key_env=PROVIDER_KEY", *question, env=keyed)

    rows = leaderboard(tmp_path / "store")
    assert [(row["scored"], row["accuracy"]) for row in rows] == [(2, 0.5)] * 5
    assert sum(row["input_tokens"] for row in rows) == endpoint.input_tokens
    assert sum(row["output_tokens"] for row in rows) == endpoint.output_tokens
    assert {headers["Authorization"] for headers in endpoint.headers} == {"Bearer HIDDEN-2"}
    searches = [result for body in endpoint.requests for result in tool_results(body)]
    assert sum("/documents/report.txt:Revenue was" in result for result in searches) == 4
    assert "HIDDEN-" not in str(endpoint.requests)


def test_a_terminal_task_and_an_outage_in_the_middle_of_it(tmp_path, endpoint):
    solution = ROOT / "evaluators/benchmarks/harbor/terminal-mini/restore-backup/solution/solve.sh"
    solve = running(f"bash <<'END'\n{solution.read_text()}END")
    overrides = CLIS, "benchmark=terminal_mini", "tasks=[restore-backup]", "backbone.tries=1"

    endpoint.script = lambda body: Error(503) if tool_results(body) else solve(body)
    run(tmp_path, endpoint, *overrides, "backbone.outage_seconds=0", status=1, here=True)
    assert [(row["failed"], row["success"]) for row in leaderboard(tmp_path)] == [(1, None)] * 2

    endpoint.script = solve
    run(tmp_path, endpoint, *overrides, here=True)
    assert [(row["failed"], row["success"]) for row in leaderboard(tmp_path)] == [(0, 1.0)] * 2


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_a_stopped_run_leaves_no_process(tmp_path, endpoint, question, stop, status):
    mark = f"600.{uuid.uuid4().int}"
    endpoint.script = running(f"setsid -f sleep {mark}; sleep 600")
    overrides = f"output_dir={tmp_path}/store", "executor=local", CLIS, "limit=1", *question
    with subprocess.Popen([COMMAND, "run", *endpoint.overrides, *overrides]) as process:
        try:
            while len(endpoint.requests) < 2 or not started_with(mark, below=process.pid):
                assert process.poll() is None
                time.sleep(0.1)
            tree = psutil.Process(process.pid).children(recursive=True)
        finally:
            process.send_signal(stop)
    assert process.returncode == status
    wait_until_ended(tree)


def test_the_terms_say_whose_tools_an_agent_had_and_what_was_denied(tmp_path, endpoint, question):
    def script(body):
        if "Write" in tool_names(body) and not tool_results(body):
            return call("Write", file_path="/app/.git/config", content="x")
        return call("submit", answer="4400")

    endpoint.script = script
    settings = "harness.tools=own,ours", "harness.permission_mode=dontAsk", "limit=1"
    run(tmp_path / "store", endpoint, "harness=react,claude_code", *settings, *question, here=True)
    terms = leaderboard(tmp_path / "store", "--table", "terms")
    assert {(row["harness"], row["tools"], row["denied_calls"]) for row in terms} == {
        ("react", "ours", None),
        ("claude_code", "its own", 1),
        ("claude_code", "ours", 0),
    }
    table = harnessgrid("leaderboard", tmp_path / "store", "--table", "terms", here=True).stdout
    assert "denied calls" in table and "its own" in table
