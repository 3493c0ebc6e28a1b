"""What is reserved for a call is no less than it can cost."""

import pytest
from pydantic import ValidationError

from harness_core.backbones.backbone import Backbone
from harness_core.backbones.local.backbone import Local
from harness_core.backbones.prices import Price
from harness_core.messages import Usage


@pytest.mark.parametrize(
    ("model", "extra_body", "most"),
    [
        ("zai/glm-5.3-flash", {}, 100),
        ("zai/glm-5.3-flash", {"max_tokens": 5000}, 5000),
        ("zai/glm-5.3-flash", {"max_completion_tokens": 5000}, 5000),
        ("dashscope/qwen3.8-flash", {}, 131_072),
        ("dashscope/qwen3.8-flash", {"thinking_budget": 400}, 500),
        ("dashscope/qwen3.8-flash", {"enable_thinking": False}, 100),
    ],
)
def test_the_longest_output_follows_what_is_sent(model, extra_body, most):
    backbone = Backbone(name="b", model=model, max_output_tokens=100, extra_body=extra_body)
    assert backbone.most_output_tokens == most


@pytest.mark.parametrize(
    "settings",
    [
        {"extra_body": {"n": 4}},
        {"extra_body": {"stream": True}},
        {"extra_body": {"model": "dearer"}},
        {"extra_body": {"max_tokens": -1}},
        {"extra_body": {"extra_headers": {"X-Api-Key": "secret"}}},
        {"price": {"input": 1, "output": 1, "tiers": [{"above_tokens": 10, "input": 2}]}},
    ],
)
def test_what_would_pass_the_reserve_or_store_a_key_is_refused(settings):
    with pytest.raises(ValidationError):
        Backbone(name="b", model="openai/m", **settings)


def test_dearer_reasoning_is_charged_and_reserved():
    price = Price(input=0, output=1, reasoning=4)
    assert price.cost(Usage(10, output_tokens=1000, reasoning_tokens=500)) == pytest.approx(2500 / 1e6)
    assert price.highest_cost(10, 1000) == pytest.approx(4000 / 1e6)


def test_the_embedded_model_takes_a_limit_from_extra_body():
    assert Local(extra_body={"max_tokens": 1000}).given_reply_limit == 1000
