"""A real sweep against an endpoint whose accuracies are known, from `run` to the report."""

import base64
import gzip
import json
import random
from collections import Counter

import pytest

from evaluators.benchmarks.revisions.benchmark import Revisions
from runner.cli.main import main
from tests.support.cli import run
from tests.support.endpoint import Endpoint, Error, call, say, tool_names

TASKS = 20
ACCURACY = {
    "strong": {"direct": 0.1, "react": 0.55, "longharness": 0.95},
    "weak": {"direct": 0.0, "react": 0.45, "longharness": 0.9},
}
# The mark only lets the endpoint draw its luck apart from react's, whatever the order of the requests.
TWIN = """
from dataclasses import replace
from harness_core.harnesses.react import React

class Twin(React):
    async def run(self, episode):
        episode.task = replace(episode.task, question=episode.task.question + " (again)")
        return await super().run(episode)
"""


def planted(answers):
    asked = Counter()

    def script(body):
        prompt = "\n".join(message["content"] for message in body["messages"] if message["role"] == "user")
        if not (question := next((question for question in answers if question in prompt), None)):
            return Error(401, "an unknown question")  # Unlike a crash, this is not tried again.
        tools = tool_names(body)
        harness = "longharness" if "add_evidence" in tools else "react" if tools else "direct"
        who = body["model"], harness, question, "(again)" in prompt
        asked[who] += 1
        is_right = random.Random(f"{who} {asked[who]}").random() < ACCURACY[body["model"]][harness]
        answer = answers[question] if is_right else "987654321"
        if harness == "longharness":
            return call("submit", answer=answer, evidence=[])
        return call("submit", answer=answer) if tools else say(answer)

    return script


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    (folder / "conf/harness").mkdir(parents=True)
    (folder / "conf/twin.py").write_text(TWIN)
    (folder / "conf/harness/twin.yaml").write_text("_target_: twin.Twin\n")
    (folder / "own/corpus").mkdir(parents=True)
    (folder / "own/corpus/towns.txt").write_text("A list of towns.\n")
    own = {f"How many live in town {number}?": str(1000 + number) for number in range(TASKS)}
    rows = (json.dumps({"question": question, "answer": answer}) for question, answer in own.items())
    (folder / "own/questions.jsonl").write_text("\n".join(rows))
    (folder / "conf/benchmark").mkdir()
    (folder / "conf/benchmark/towns.yaml").write_text(
        "defaults: [custom, _self_]\nname: towns\nquestions: own/questions.jsonl\ncorpus: own/corpus\n"
    )
    (folder / "conf/benchmark/reports.yaml").write_text(
        f"defaults: [revisions, _self_]\nname: reports\ndocuments: 24\nquestions: {TASKS}\n"
    )
    items = Revisions(name="reports", documents=24, questions=TASKS).load().items
    with Endpoint(planted(own | {item.task.question: item.key.answer for item in items})) as endpoint:
        sweep = [
            "backbone.model=strong,weak",
            "harness=direct,react,twin,longharness",
            "benchmark=reports,towns",
        ]
        prices = ["backbone.price.input=1", "backbone.price.output=2"]
        run(folder / "store", endpoint, *sweep, *prices, "repeats=3", "--config-dir", "conf", cwd=folder)
    return folder / "store"


@pytest.fixture
def records(store, command):
    return lambda name, *arguments: command.records(name, store, *arguments)


def test_intervals_hold_the_planted_accuracies(records):
    rows = records("leaderboard")
    assert [(row["planned"], row["scored"]) for row in rows] == [(3 * TASKS, 3 * TASKS)] * 16
    truths = [ACCURACY[row["backbone"]][row["harness"].replace("twin", "react")] for row in rows]
    held = [
        row["exact_match_low"] <= truth <= row["exact_match_high"]
        for row, truth in zip(rows, truths, strict=True)
    ]
    assert sum(held) >= 15


@pytest.mark.parametrize(("better", "worse"), [("longharness", "react"), ("react", "direct")])
def test_planted_differences_are_recovered(records, better, worse):
    rows = records("compare", f"harness={better}", f"harness={worse}", "--metric", "exact_match")
    assert len(rows) == 4
    for row in rows:
        planted = ACCURACY[row["a_backbone"]][better] - ACCURACY[row["b_backbone"]][worse]
        assert row["p_holm"] < 0.05
        assert row["difference"] == pytest.approx(planted, abs=0.2)


def test_identical_harnesses_show_no_difference(records):
    rows = records("leaderboard", "--baseline", "harness=react")
    significant = Counter(row["harness"] for row in rows if (row["exact_match_p_holm"] or 1) < 0.05)
    assert significant == {"direct": 4, "longharness": 4}
    assert all(row["p_holm"] > 0.05 for row in records("compare", "harness=twin", "harness=react"))


def test_terms_tell_what_was_enforced(records):
    direct, react = records("leaderboard", "--table", "terms", "--where", "backbone=weak,benchmark=reports")[
        :2
    ]
    assert (react["turns_limit"], react["turns_enforced"], react["turns_most"]) == (10, True, 1)
    assert (direct["searches_limit"], direct["searches_enforced"], direct["searches_most"]) == (
        5,
        False,
        None,
    )


def test_every_wrong_episode_has_a_kind(records):
    scores, failures = records("leaderboard"), records("leaderboard", "--table", "failures")
    for score, row in zip(scores, failures, strict=True):
        assert row["wrong"] == round(row["scored"] * (1 - score["exact_match"]))
        if row["harness"] == "react":
            assert row["never_retrieved" if row["benchmark"] == "reports" else "unknown"] == row["wrong"]


def test_the_report_has_every_episodes_trace(store, tmp_path):
    assert main(["report", str(store), "--output", str(tmp_path), "--where", "benchmark=towns"]) == 0
    page = (tmp_path / "report.html").read_text()
    batches = json.loads(page.partition('id="packed">')[2].partition("</script>")[0])["batches"].values()
    episodes = [
        each for batch in batches for each in json.loads(gzip.decompress(base64.b64decode(batch))).values()
    ]
    assert sum(bool(each["blocks"]) for each in episodes) == 8 * 3 * TASKS
