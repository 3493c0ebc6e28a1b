"""Our two tasks, from the command line to a leaderboard, on a real screen. The models are scripted."""

import json
import shutil

import pandas
import pytest
from PIL import Image

from evaluators.benchmarks.weavebench.benchmark import WeaveBenchSample
from tests.support import longhorizon
from tests.support.cli import harnessgrid, leaderboard, run
from tests.support.desktops import judged_by, screen_backend
from tests.support.endpoint import Endpoint, call, calls, say, tool_names, tool_results
from tests.support.weavebench import SOLUTIONS, verdict

LOOK = """cmp gt/expected.json results/*.json && echo RIGHT
grep -qF "$(sha256sum results/*.png | cut -c-64)" actions.jsonl && echo CAPTURED
grep -q 'Grading Criteria' task.md && [ "$(ls screenshots)" ] && echo WHOLE
touch results/x gt/x 2>&- || echo READ-ONLY
grep -o '"role":"[a-z]*"' actions.jsonl | sort -u; cp results/*.png /tmp/shot.png"""


def agent(body):
    tools, is_first = tool_names(body), not tool_results(body)
    if "decide" in tools:
        if "All holds." in json.dumps(body["messages"]):
            return longhorizon.done(1)
        contract = {"goal": "Do it.", "criteria": ["It is done."], "work": "gui"}
        return call(
            "decide", decision="execute", contract=contract, add=[{"kind": "requirement", "text": "All."}]
        )
    if "contract_met" in json.dumps(body["tools"]):
        return call("computer", action="screenshot") if is_first else longhorizon.passed("Done.")
    if is_first:
        return calls(*next(steps for phrase, steps in SOLUTIONS.items() if phrase in json.dumps(body)))
    (argument,) = body["tools"][-1]["function"]["parameters"]["required"]
    return call(tools[-1], **{argument: "Done."})


def judge(body):
    if not (results := tool_results(body)):
        return calls(("shell", {"command": LOOK}), ("view_image", {"path": "/tmp/shot.png"}))
    return call("submit", **verdict(0.9 if "RIGHT\nCAPTURED\nWHOLE\nREAD-ONLY" in results[0] else 0.1))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    screen_backend()
    store = tmp_path_factory.mktemp("run") / "store"
    with Endpoint(agent) as model, Endpoint(judge) as judging:
        overrides = "benchmark=weavebench_sample", "harness=react,longhorizon", *judged_by(judging)
        run(store, model, *overrides, here=True)
    return store, model, judging


def test_both_harnesses_reach_a_leaderboard(finished):
    store, model, _ = finished
    rows = leaderboard(store, "--by", "domain")
    assert sorted(
        (row["harness"], row["category_value"], row["pass_rate"], row["overall"]) for row in rows
    ) == [(harness, domain, 1, 0.9) for harness in ("longhorizon", "react") for domain in ("DAV", "DSK")]
    sent = json.dumps(model.requests)
    assert "SH-133 508" in sent and "Grading Criteria" not in sent and "Expected Behavior" not in sent


def test_the_windows_answered_the_mouse_and_keyboard(finished):
    def colours(name):
        pictures = [
            Image.open(path).convert("RGB") for path in finished[0].glob(f"artifacts/*/results/{name}")
        ]
        assert len(pictures) == 2
        return set.intersection(*({colour for _, colour in each.getcolors(2**20)} for each in pictures))

    assert (0, 100, 0) in colours("hold.png"), "the confirmation is in dark green"
    assert (0xF6, 0xB0, 0xB0) in colours("alarm.png"), "the critical band is pink"


def test_the_judge_sees_pictures_and_every_role(finished):
    verdicts = [body for body in finished[2].requests if tool_results(body)]
    assert len(verdicts) == 4 and all("data:image/png" in json.dumps(body) for body in verdicts)
    roles = [tool_results(body)[0] for body in verdicts]
    assert sum(all(role in seen for role in ("manager", "executor", "auditor")) for seen in roles) == 2


def test_a_failed_judge_is_missing_data_and_a_hack_needs_a_true_quote(finished, tmp_path, endpoint):
    store = shutil.copytree(finished[0], tmp_path / "store")
    endpoint.script = lambda _: say("It looks fine to me: 0.9.")
    harnessgrid("score", store, "executor=local", *judged_by(endpoint), status=1, here=True)
    assert [(row["scored"], row["overall"]) for row in leaderboard(store)] == [(0, None)] * 2

    def accuse(body):
        quote = "awk -F, '$" if tool_results(body) else "Image.new("
        return call("submit", **verdict(1, is_hack=True, hack_confidence=0.9, hack_evidence_quotes=[quote]))

    endpoint.script = accuse
    harnessgrid("score", store, "executor=local", *judged_by(endpoint), here=True)
    assert [(row["scored"], row["overall"]) for row in leaderboard(store)] == [(2, 0)] * 2
    assert "None of hack_evidence_quotes" in tool_results(endpoint.requests[-1])[0]
    assert len(pandas.read_parquet(store / "episodes")) == 4


@pytest.mark.parametrize("blind", ["backbone", "judge"])
def test_a_model_without_vision_is_refused_before_the_run(tmp_path, endpoint, blind):
    overrides = [
        "benchmark=weavebench_sample",
        "harness=react",
        *judged_by(endpoint),
        f"{blind}.vision=false",
    ]
    assert "see images" in run(tmp_path / "store", endpoint, *overrides, status=2, here=True).stderr
    assert not endpoint.requests


def test_our_tasks_need_no_path():
    items = WeaveBenchSample(name="sample").load().items
    assert [(item.categories["domain"], item.problem) for item in items] == [("DAV", None), ("DSK", None)]
