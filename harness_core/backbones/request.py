"""One request to a model, and what it can cost."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from harness_core.backbones.backbone import Backbone
from harness_core.messages import Message, ToolSchema, Usage, request_bytes
from harness_core.trace.events import Event, Kind

BYTES_PER_TOKEN = 3
_TYPICAL_REPLY_TOKENS = 1000
# Generous allowances for what a request holds beside its text.
_MOST_TEMPLATE_TOKENS = 1000
MOST_TOKENS_PER_IMAGE = 16_384


@dataclass(frozen=True)
class Request:
    backbone: Backbone
    role: str
    key: str
    messages: Sequence[Message]
    tools: Sequence[ToolSchema]
    # How the request is described in the trace.
    details: dict[str, Any]

    @cached_property
    def size_in_bytes(self) -> int:
        return request_bytes(self.messages, self.tools)

    @cached_property
    def most_input_tokens(self) -> int:
        """An upper bound, for reserving money: a token is at least a byte, and the window is never passed."""
        images = sum(len(message.images) for message in self.messages)
        tokens = _MOST_TEMPLATE_TOKENS + self.size_in_bytes + MOST_TOKENS_PER_IMAGE * images
        return min(tokens, self.backbone.facts.get("max_input_tokens") or tokens)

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
        """The most that the request can cost in USD, or 0 if the price is unknown."""
        output_tokens = int(min(self.backbone.most_output_tokens, most_output_tokens))
        return self.backbone.rates.highest_cost(self.most_input_tokens, output_tokens) or 0.0

    def unanswered(self, kind: Kind, highest_cost: float) -> Event:
        """An event for a request with no reply. Tables count its likely cost, and the cap its highest."""
        output_tokens = min(self.backbone.longest_reply or _TYPICAL_REPLY_TOKENS, _TYPICAL_REPLY_TOKENS)
        cost = self.backbone.rates.cost(Usage(self.likely_input_tokens, output_tokens=output_tokens))
        return Event(kind, self.role, data={"highest_cost_usd": highest_cost}, cost_usd=cost)

    def setting(self, name: str) -> str:
        """A setting of this request's backbone, as the user types it."""
        return f"{'judge' if self.role == 'judge' else 'backbone'}.{name}"
