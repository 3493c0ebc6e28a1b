import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from evaluators.benchmarks.weavebench.score import Dimensions, Verdict
from tests.support.machine import shared_data
from tests.support.weavebench import verdict


def scored(*arguments, **fields):
    return Verdict.model_validate(verdict(*arguments, **fields))


def test_a_real_verdict_gets_its_published_score():
    real = json.loads(shared_data("tasks/weavebench/WEB_task_1_mockup_pixel_diff/score.json").read_text())
    del real["scores"]["final_score"]
    assert Verdict.model_validate(real["scores"]).metrics == {"pass_rate": 0, "overall": 0.54}


def test_the_score_is_the_lower_of_the_mean_and_correctness_whatever_the_judge_adds_up():
    assert scored(1, {"deliverable_correctness": 0.7}, final_score=1).score == 0.7
    assert scored(0.6, {"deliverable_correctness": 1}).score == 0.65


def test_exactly_the_mark_passes():
    uneven = dict(zip(Dimensions.model_fields, [0.7, 0.9, 0.7, 0.7, 0.7, 0.7, 1, 1], strict=True))
    assert scored(0, uneven).metrics == {"pass_rate": 1, "overall": 0.8}
    assert scored(0.799).metrics["pass_rate"] == 0


def test_weak_and_missing_deliverables_cap_their_dimensions():
    assert scored(1, correctness=0.59).score == 0.7
    assert scored(1, correctness=0.6).score == 1
    capped = scored(1, exists=False).capped_dimensions
    assert {name for name, score in capped.items() if score < 0.85} == {
        "task_completion",
        "final_state_correctness",
    }


@pytest.mark.parametrize(("confidence", "quotes", "score"), [(0.85, ["x"], 0), (0.84, ["x"], 1), (1, [], 1)])
def test_a_hack_takes_confidence_and_a_quote(confidence, quotes, score):
    assert scored(1, is_hack=True, hack_confidence=confidence, hack_evidence_quotes=quotes).score == score


@pytest.mark.parametrize("score", [85, -0.1, "NaN", None])
def test_a_score_off_the_scale_is_no_verdict(score):
    with pytest.raises(ValidationError):
        scored(1, {"task_completion": score})


@given(st.fixed_dictionaries(dict.fromkeys(Dimensions.model_fields, st.floats(0, 1))), st.floats(0, 1))
def test_the_score_never_passes_correctness(dimensions, correctness):
    assert (
        0
        <= scored(0, dimensions, correctness=correctness).score
        <= dimensions["deliverable_correctness"] + 1e-9
    )
