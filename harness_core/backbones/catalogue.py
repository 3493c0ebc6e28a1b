"""Reads a model's entry in LiteLLM's bundled table without importing LiteLLM, which takes seconds."""

import importlib.util
import re
from functools import cache
from pathlib import Path
from typing import Any

import orjson

from harness_core.backbones.prices import Price, Tier

RATE_KEYS = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cached_input": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
    "reasoning": "output_cost_per_reasoning_token",
}
# A part of a name that chooses the API and not the model, as in `bedrock/converse/...`.
_ROUTE = re.compile(r"^(converse|converse_like|invoke|responses|chat_completions)/")
# The table files some models under a branch of their provider, such as `bedrock_converse`.
_FAMILY = re.compile(r"-.*|_(converse|chat|beta)$")
_LONG_REQUEST_RATE = re.compile(r"input_cost_per_token(_above_(\d+)k_tokens)")


def litellm_folder() -> Path:
    spec = importlib.util.find_spec("litellm")
    assert spec and spec.origin
    return Path(spec.origin).parent


@cache
def _table() -> dict[str, dict[str, Any]]:
    table: dict[str, dict[str, Any]] = orjson.loads(
        (litellm_folder() / "model_prices_and_context_window_backup.json").read_bytes()
    )
    return table


def model_facts(model: str) -> dict[str, Any]:
    """The table's entry, or an empty one. Some providers' models are listed without their prefix."""
    provider, _, name = model.partition("/")
    name = _ROUTE.sub("", name)
    if entry := _table().get(model) or _table().get(f"{provider}/{name}"):
        return entry
    entry = _table().get(name, {})
    return entry if _FAMILY.sub("", entry.get("litellm_provider", "")) == _FAMILY.sub("", provider) else {}


def listed_price(model: str) -> Price:
    facts = model_facts(model)
    if bands := [band for band in facts.get("tiered_pricing", ()) if RATE_KEYS["output"] in band]:
        tiers = [Tier(above_tokens=int(band["range"][0]), **_rates(band)) for band in bands[1:]]
        return Price(tiers=tuple(tiers), **_rates(bands[0]))
    tiers = [
        Tier(above_tokens=int(match[2]) * 1000, **_rates(facts) | _rates(facts, suffix=match[1]))
        for key in facts
        if (match := _LONG_REQUEST_RATE.fullmatch(key))
    ]
    return Price(tiers=tuple(tiers), **_rates(facts))


def _rates(facts: dict[str, Any], suffix: str = "") -> dict[str, Any]:
    return {
        name: round(facts[key + suffix] * 1e6, 9) for name, key in RATE_KEYS.items() if key + suffix in facts
    }
