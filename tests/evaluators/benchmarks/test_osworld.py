"""The adapter against a stand-in for a checkout, with tasks of our own, and a stand-in for the VM."""

import json
import re
import shutil
import sys
from functools import partial
from pathlib import Path

import pandas
import pytest

from evaluators.benchmarks.osworld.benchmark import OSWorld
from harness_core.errors import BadInput
from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes.desktop_vm.backend import DesktopVm
from tests.support.cli import harnessgrid, leaderboard, run
from tests.support.desktops import StandInVm, judged_by, screen_backend
from tests.support.endpoint import Endpoint, Error, call, say, tool_results
from tests.support.episodes import backbone_at, open_episode

STAND_IN = Path(__file__).with_name("osworld_stand_in")


def osworld(folder=STAND_IN):
    return OSWorld(name="osworld", data_dir=folder, python=sys.executable, settle_seconds=0)


@pytest.fixture(scope="module")
def vm():
    with StandInVm("osworld-public-evaluation") as served:
        yield served


@pytest.fixture(scope="module")
def items():
    return {item.task.id: item for item in osworld().load().items}


@pytest.fixture
def attempt(vm, items, tmp_path, endpoint):
    async def run_phases(name, *commands):
        """One command a phase, in place of a harness. Returns the phases' scores."""
        benchmark, item, data = osworld(), items[name], {}
        async with benchmark.open_sandbox(item, DesktopVm(name="vm", url=vm.url), []) as sandbox:
            with open_episode(tmp_path, backbone_at(endpoint), sandbox=sandbox) as episode:
                for phase, command in enumerate(commands):
                    await benchmark.prepare(item, episode, phase)
                    assert (await sandbox.run(command)).exit_code == 0
                    collected = await benchmark.collect(item, episode, phase, data, tmp_path)
                    assert collected.has_next_phase == (phase + 1 < len(commands))
                    data = collected.data
        return [phase["score"] for phase in data["phases"]]

    return run_phases


def test_tasks_are_described_by_the_checkout(items):
    assert items["002"].task.question == "Rename /tmp/one to /tmp/one.done."
    assert "2026-03-01" in items["001"].task.answer_format
    assert [items[name].environment.machine.disk_gb for name in ("001", "003")] == [32, 80]
    assert "WEBSITE_HOST_SUFFIX" in items["005"].problem


def test_a_checkout_of_unknown_origin_is_unofficial():
    assert "not confirmed for its code" in osworld().load().departures[0]


def test_tasks_that_lack_their_proxy_make_the_score_unofficial(tmp_path):
    copy = shutil.copytree(STAND_IN, tmp_path / "copy")
    with (copy / "evaluation_examples/task_class/task_001.py").open("a") as file:
        file.write("\n    proxy = True\n")
    without, with_proxy = osworld(copy), osworld(copy).model_copy(update={"proxy": True})
    assert "benchmark.proxy is off, although 1 of" in without.load().departures[-1]
    assert "proxy" not in str(with_proxy.load().departures)


def test_a_task_is_new_when_its_code_or_the_evaluators_change(items, tmp_path):
    def contents():
        return [item.content == items[item.task.id].content for item in osworld(copy).load().items[:2]]

    copy = shutil.copytree(STAND_IN, tmp_path / "copy")
    with (copy / "evaluation_examples/task_class/task_001.py").open("a") as file:
        file.write("# changed\n")
    assert contents() == [False, True]
    (copy / "desktop_env/more.py").touch()
    assert contents() == [False, False]


async def test_gates_stop_the_phases(attempt):
    assert await attempt("002", "true") == [0]
    assert await attempt("002", "mv /tmp/one{,.done}", "true") == [0.1, 0]


async def test_giving_up_is_right_on_an_impossible_task(attempt):
    assert await attempt("003", "touch /tmp/task-is-impossible") == [1]
    assert await attempt("003", "test -e /tmp/volume-expanded") == [0]


@pytest.mark.parametrize(
    ("name", "command", "cause"),
    [("004", "true", "could not be downloaded"), ("001", "echo nan >/tmp/colour", "NaN")],
)
async def test_a_failed_setup_or_evaluator_is_missing_data(attempt, name, command, cause):
    with pytest.raises(Ended, match=cause) as ended:
        await attempt(name, command)
    assert ended.value.outcome == Outcome.SANDBOX_ERROR


@pytest.fixture
def sweep(vm, endpoint, tmp_path):
    benchmark = (
        f"benchmark.data_dir={STAND_IN}",
        f"benchmark.python={sys.executable}",
        "benchmark.settle_seconds=0",
    )
    common = "benchmark=osworld", *benchmark, "harness=react", "sandbox=desktop_vm", f"sandbox.url={vm.url}"
    return partial(run, tmp_path, endpoint, *common, here=True)


def test_a_run_goes_through_every_phase_and_asks_the_user(sweep, endpoint, tmp_path):
    def agent(body):
        task, results = body["messages"][1]["content"], tool_results(body)
        if renamed := re.search(r"Rename (\S+)", task):
            steps = [call("shell", command=f"mv {renamed[1]} {renamed[1]}.done")]
        else:
            steps = [
                call("ask", question="Which colour?"),
                call("shell", command=f"echo {results[:1]} >/tmp/colour"),
            ]
        return [*steps, call("submit", answer="Done.")][len(results)]

    endpoint.script = agent
    sweep("tasks=[001,002]", "budget.turns=3")

    (row,) = leaderboard(tmp_path)
    assert (row["binary"], row["partial"]) == (0.5, (0.25 + 1) / 2)
    assert "fresh virtual machine" in json.dumps(row)
    assert ["teal"] in map(tool_results, endpoint.requests)
    assert sorted(pandas.read_parquet(tmp_path / "episodes")["turns"]) == [3, 6]


def test_the_checkouts_model_calls_go_to_the_judge_and_its_outage_is_no_zero(sweep, endpoint, tmp_path):
    steps = [
        call("ask", question="Which animal?"),
        call("computer", action="save_screenshot", path="/tmp/animal.png"),
        call("submit", answer="Done."),
    ]
    endpoint.script = lambda body: steps[len(tool_results(body))]
    assert "judge=" in sweep("tasks=[006]", status=2).stderr and not endpoint.requests

    with Endpoint([say("A cat."), Error(400), say("A cat."), say("YES")]) as judge:
        prices = [
            f"{who}.price.{way}={int(who == 'judge')}"
            for who in ("judge", "backbone")
            for way in ("input", "output")
        ]
        sweep("tasks=[006]", *judged_by(judge), *prices, status=1)
        assert [(row["failed"], row["partial"]) for row in leaderboard(tmp_path)] == [(1, None)]
        sweep("tasks=[006]", *judged_by(judge), *prices)
    (row,) = leaderboard(tmp_path)
    assert row["partial"] == 1
    assert row["cost_usd"] == pytest.approx((judge.input_tokens + judge.output_tokens) / 1e6)
    assert tool_results(endpoint.requests[-1])[0] == "A cat." and "data:image/png" in str(judge.requests[-1])


def test_what_a_checkout_lacks_is_named_at_once(tmp_path):
    with pytest.raises(BadInput, match=r"benchmark\.data_dir.*v2026\.06\.24.*HF_TOKEN"):
        OSWorld(name="osworld").check_machine()
    copy = shutil.copytree(STAND_IN, tmp_path / "copy", ignore=shutil.ignore_patterns("task_0*"))
    with pytest.raises(BadInput, match=r"(?s)uv sync.*holds no tasks.*xlangai/osworld_v2_tasks"):
        OSWorld(name="osworld", data_dir=copy).check_machine()
    with pytest.raises(BadInput, match="sandbox=desktop_vm"):
        osworld().check_sandbox(screen_backend())


def test_doctor_lists_all_that_a_faithful_run_needs(endpoint, fake_docker, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fake_docker("*) exit 1;;")
    benchmarks = ["benchmark=osworld", "harness=react"]
    said = harnessgrid("doctor", *benchmarks, *endpoint.overrides, status=1, here=True).stdout
    for need in ("Docker", "docker pull", "Disk space", "VM disk", "xlangai/v2-image", "HF_TOKEN"):
        assert need in said
