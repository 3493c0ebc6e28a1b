"""Lets the model client watch a streamed reply while the transport reads it, for the sake of the cost cap."""

import math
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(slots=True)
class Reception:
    # The transport closes a stream that has clearly passed this many tokens.
    most_tokens: float = math.inf
    # The size of the output so far, which the transport keeps up to date.
    received_bytes: int = 0


# Users override `Backbone.complete`, so this reaches the transport without being one of its arguments.
current_reception: ContextVar[Reception] = ContextVar("current_reception")
