"""One request to a model, and what it can cost."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import orjson

from harness_core.backbones.backbone import Backbone
from harness_core.messages import Message, ToolSchema, Usage
from harness_core.trace.events import Event, Kind

BYTES_PER_TOKEN = 3
_TYPICAL_REPLY_TOKENS = 1000


@dataclass(frozen=True)
class Request:
    backbone: Backbone
    role: str
    key: str
    messages: Sequence[Message]
    tools: Sequence[ToolSchema]
    # A bound that the input cannot pass, for reserving money.
    most_input_tokens: int
    # How the request is described in the trace.
    details: dict[str, Any]

    @cached_property
    def size_in_bytes(self) -> int:
        """Images aside."""
        size = sum(message.size_in_bytes for message in self.messages)
        return size + len(orjson.dumps([tool.function for tool in self.tools]))

    @property
    def likely_input_tokens(self) -> int:
        return min(self.size_in_bytes // BYTES_PER_TOKEN, self.most_input_tokens)

    @cached_property
    def usd_for_input(self) -> float:
        return self.highest_cost(0)

    @cached_property
    def usd_per_output_token(self) -> float:
        return (self.highest_cost() - self.usd_for_input) / (self.backbone.most_output_tokens or 1)

    def highest_cost(self, most_output_tokens: float = math.inf) -> float:
        """Nothing where the price is unknown."""
        output_tokens = int(min(self.backbone.most_output_tokens, most_output_tokens))
        return self.backbone.rates.highest_cost(self.most_input_tokens, output_tokens) or 0.0

    def unanswered(self, kind: Kind, highest_cost: float) -> Event:
        """Tables take its likely cost, and the cap its highest."""
        output_tokens = min(self.backbone.longest_reply or _TYPICAL_REPLY_TOKENS, _TYPICAL_REPLY_TOKENS)
        cost = self.backbone.rates.cost(Usage(self.likely_input_tokens, output_tokens=output_tokens))
        return Event(kind, self.role, data={"highest_cost_usd": highest_cost}, cost_usd=cost)

    def setting(self, name: str) -> str:
        """A setting of this request's backbone, as the user types it."""
        return f"{'judge' if self.role == 'judge' else 'backbone'}.{name}"
