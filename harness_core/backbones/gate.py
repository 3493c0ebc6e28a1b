"""The interface through which an episode gets permission for each request, and reports how it went."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

# No reply is limited to fewer tokens than this, unless the user asks for it.
LEAST_REPLY_TOKENS = 256
# The fastest that a model is assumed to write until its endpoint's replies have been timed. It is set above
# the few thousand tokens a second that the fastest hosted models reach.
UNTIMED_TOKENS_PER_SECOND = 5000


class Result(StrEnum):
    """What became of one request."""

    REPLIED = "replied"
    # These two are the model's own doing, and end the episode.
    OVERFLOW = "overflow"
    FILTERED = "filtered"
    # The server could not parse the model's call. That is a reply, and costs the model a turn.
    MALFORMED = "malformed"
    # The server's window or its limit on a reply spoiled the call, and the user must change that.
    MISCONFIGURED = "misconfigured"
    # The request is sent again at once, with another limit on the reply or without a refused option.
    ADJUSTED = "adjusted"
    # The endpoint will not take this request.
    REJECTED = "rejected"
    # The endpoint will not take any request: a bad key, an unknown model, no credit.
    HOPELESS = "hopeless"
    # This result and the next five are retried.
    RATE_LIMITED = "rate_limited"
    # The calls in flight have together filled the server's memory.
    OVERLOADED = "overloaded"
    UNREACHABLE = "unreachable"
    UNAVAILABLE = "unavailable"
    FAILED = "failed"
    # The request was sent, and may be billed, but no usable reply came back.
    LOST = "lost"
    # We cancelled the request, which says nothing about the endpoint's health.
    STOPPED = "stopped"


@dataclass(frozen=True, slots=True)
class Reserve:
    """The most money and tokens that a request can use, which the gate sets aside before it is sent."""

    endpoint: str
    cost_usd: float
    tokens: int
    # The cap may lower the limit on the reply from the most tokens to the least, which saves this much for
    # each token.
    usd_per_reply_token: float = 0.0
    least_reply_tokens: int = 0
    most_reply_tokens: int = 0
    # The longest reply that the model can write, which is what to reserve if its server ignores limits.
    unlimited_reply_tokens: int = 0

    def cost_with(self, reply_tokens: int) -> float:
        return self.cost_usd - (self.most_reply_tokens - reply_tokens) * self.usd_per_reply_token


@dataclass(frozen=True, slots=True)
class Permit:
    ticket: int
    # The endpoint seems to be down, and this request finds out whether it is back.
    is_probe: bool = False
    # How many requests the endpoint has answered in this run.
    replies: int = 0
    # A lower limit on the reply, if the cap cannot pay for the full one.
    reply_tokens: int | None = None
    most_tokens_per_second: float = UNTIMED_TOKENS_PER_SECOND
    # Whether the endpoint is being sent only one call at a time.
    is_alone: bool = True
    # Under a cap, a stream is closed once it has clearly passed this many tokens.
    closing_tokens: int | None = None


@dataclass(frozen=True, slots=True)
class CallReport:
    ticket: int
    result: Result
    cost_usd: float = 0.0
    tokens: int = 0
    reason: str = ""
    retry_after: float | None = None
    output_tokens: int = 0
    seconds: float = 0.0
    has_tool_calls: bool = False


class Gate(Protocol):
    async def admit(self, reserve: Reserve) -> Permit:
        """Waits until the request may go. Raises `Ended` at the cost cap, or if the endpoint is dead."""

    def report(self, report: CallReport) -> None:
        """Called exactly once for each permit."""
