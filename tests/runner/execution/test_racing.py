import asyncio
import json
import threading
from collections import Counter

import numpy as np
import pytest

from harness_core.digests import digest
from perf.race import draw_sweeps, race
from tests.support.endpoint import Error, say
from tests.support.sweeps import question_number, start, wait_until, write_benchmark

TASKS, ROUNDS = 24, 8
MODELS = ["good", "fair", "poor"]
# By task, in the order of the run, and model.
RIGHT = draw_sweeps(np.array([0.85, 0.5, 0.1]), 1, TASKS, repeats=1)[0, :, :, 0]
ORDER = sorted(range(TASKS), key=lambda number: digest(f"q{number}"))
SIMULATED = dict(zip(MODELS, race(RIGHT[None] * 1.0, 0.2, ROUNDS)[0].tolist(), strict=True))


def answer(body):
    number = question_number(body)
    return say(str(100 + number) if RIGHT[ORDER.index(number), MODELS.index(body["model"])] else "7")


@pytest.fixture
def overrides(tmp_path, store, endpoint):
    endpoint.script = answer
    return [
        *(f"output_dir={store}", "executor=local", "harness=direct", f"race_rounds={ROUNDS}"),
        "race_error_rate=0.2",
        *(override for override in endpoint.overrides if "backbone.model" not in override),
        f"backbone.model={','.join(MODELS)}",
        *write_benchmark(tmp_path, TASKS),
    ]


def calls(endpoint):
    return Counter(body["model"] for body in endpoint.requests)


def board(cli, store, *more):
    rows = json.loads(cli("leaderboard", store, "--format", "json", *more).out)
    return {row["backbone"]: row for row in rows}


def test_a_race_makes_the_simulated_calls_and_a_plain_run_makes_the_rest(sweep, cli, store, endpoint):
    done = sweep("race=true")
    assert calls(endpoint) == SIMULATED and SIMULATED["poor"] < SIMULATED["fair"] < SIMULATED["good"] == TASKS
    assert "Eliminated poor / direct on custom after round" in done.err and "unfinished" not in done.err
    assert "eliminated" in done.out and "incomplete" not in done.out.lower()

    good, _, poor = board(cli, store, "--baseline", "backbone=good").values()
    assert (good["eliminated"], good["status"], good["elimination"]) == (False, "complete", None)
    assert (poor["eliminated"], poor["status"], poor["failed"]) == (True, "eliminated", 0)
    assert poor["complete"] and poor["scored"] < poor["planned"]
    why, ran = poor["elimination"], SIMULATED["poor"]
    assert (why["tasks"], why["leader"]) == (ran, "good / direct")
    assert why["leader_score"] == pytest.approx(RIGHT[:ran, 0].mean())
    assert poor["exact_match"] == pytest.approx(RIGHT[:ran, 2].mean())
    assert (
        poor["exact_match_low"] is poor["exact_match_p_value"] is poor["exact_match_difference_low"] is None
    )
    compared = json.loads(cli("compare", store, "backbone=good", "backbone=poor", "--format", "json").out)[0]
    assert compared["difference"] > 0 and compared["low"] is compared["p_value"] is compared["p_holm"] is None
    assert (compared["complete"], compared["status"]) == (True, "eliminated")
    assert "B was eliminated after round" in cli("compare", store, "backbone=good", "backbone=poor").out

    assert ", 0 new." in sweep("race=true", command="plan").out
    assert sweep("race=true").out == done.out and calls(endpoint) == SIMULATED

    sweep("max_cost_usd=0", "backbone.price.input=1", "backbone.price.output=1", status=1)
    assert board(cli, store)["poor"]["status"] == "incomplete"
    sweep()
    assert calls(endpoint) == dict.fromkeys(MODELS, TASKS)
    assert all(row["complete"] and row["exact_match_low"] is not None for row in board(cli, store).values())


def test_a_killed_race_goes_on_to_the_same_end(sweep, overrides, tmp_path, endpoint):
    whole_rounds, let_go = SIMULATED["poor"] * 3, threading.Event()

    async def hang_in_the_next_round(body):
        while len(endpoint.requests) > whole_rounds + 2 and not let_go.is_set():
            await asyncio.sleep(0.01)
        return answer(body)

    endpoint.script = hang_in_the_next_round
    with start("run", *overrides, "race=true", log=tmp_path / "log") as process:
        try:
            wait_until(lambda: len(endpoint.requests) > whole_rounds + 2)
        finally:
            process.kill()
    let_go.set()
    sweep("race=true")
    asked = Counter((body["model"], question_number(body)) for body in endpoint.requests)
    assert Counter(model for model, _ in asked) == SIMULATED
    # Only a call of the round that the kill cut short can have been lost.
    cut_short = ORDER[SIMULATED["poor"] :][: TASKS // ROUNDS]
    assert all(count == 1 for (_, number), count in asked.items() if number not in cut_short)


def test_failures_never_eliminate_a_cell(sweep, cli, store, endpoint):
    lost = ORDER[1:12:2]
    endpoint.script = lambda body: (
        Error(422) if body["model"] == "good" and question_number(body) in lost else answer(body)
    )
    sweep("race=true", status=1)
    assert board(cli, store)["good"]["status"] == "incomplete"
    endpoint.script = answer
    sweep("race=true")
    assert [row["status"] for row in board(cli, store).values()] == ["complete", "eliminated", "eliminated"]


def test_a_round_waits_for_its_verdicts(sweep, endpoint):
    def answer_or_judge(body):
        if body["model"] != "judge":
            return say("wrong-answer") if answer(body)["content"] == "7" else answer(body)
        return say("INCORRECT" if "wrong-answer" in str(body["messages"]) else "CORRECT")

    endpoint.script = answer_or_judge
    judge = [
        override.replace("backbone", "judge").replace("scripted", "judge") for override in endpoint.overrides
    ]
    sweep("race=true", "benchmark.grader=judge", *judge)
    assert {model: calls(endpoint)[model] for model in MODELS} == SIMULATED


def test_a_race_that_met_its_cap_goes_on_to_the_same_end(sweep, endpoint):
    prices = ["backbone.price.input=1", "backbone.price.output=1", "backbone.max_output_tokens=100"]
    sweep("race=true", *prices, "max_cost_usd=0.008", status=1)
    assert 0 < len(endpoint.requests) < sum(SIMULATED.values())
    sweep("race=true", *prices)
    assert calls(endpoint) == SIMULATED


def test_clusters_are_raced_whole(sweep, tmp_path, endpoint):
    lines = "".join(f"q{n},What is figure {n}?,{100 + n},c{n % 12}\n" for n in range(TASKS))
    (tmp_path / "questions.csv").write_text(f"id,question,answer,cluster\n{lines}")
    sweep("race=true")
    asked = [question_number(body) for body in endpoint.requests if body["model"] == "poor"]
    assert len(asked) < TASKS and set(Counter(number % 12 for number in asked).values()) == {2}


def test_cells_of_other_backbones_can_be_kept_apart(sweep, endpoint):
    sweep("race=true", "race_within=backbone", "limit=9")
    assert calls(endpoint) == dict.fromkeys(MODELS, 9)


@pytest.mark.parametrize("mistake", ["race_metric=accuracy", "race_error_rate=5", "race_within=harness"])
def test_a_mistaken_setting_is_refused(sweep, endpoint, mistake):
    assert mistake.partition("=")[0] in sweep("race=true", mistake, status=2).err
    assert not endpoint.requests
