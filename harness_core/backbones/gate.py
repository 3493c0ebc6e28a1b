"""What stands between an episode and a provider: permission for each request, and the report on it."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

# No reply is limited to fewer tokens than this, unless the user asks for it.
LEAST_REPLY_TOKENS = 256
# What a model is taken to write at most, until its endpoint's replies have been timed.
UNTIMED_TOKENS_PER_SECOND = 1000


class Result(StrEnum):
    """What became of one request."""

    REPLIED = "replied"
    # The model's own doing, and final.
    OVERFLOW = "overflow"
    FILTERED = "filtered"
    # The server could not parse the model's call. That is a reply, and costs the model a turn.
    MALFORMED = "malformed"
    # The server's window or its limit on a reply decided it, and the user can put that right.
    MISCONFIGURED = "misconfigured"
    # It is sent again at once, with another limit on the reply.
    ADJUSTED = "adjusted"
    # The endpoint will not take this request.
    REJECTED = "rejected"
    # The endpoint will not take any request: a bad key, an unknown model, no credit.
    HOPELESS = "hopeless"
    # Worth another try.
    RATE_LIMITED = "rate_limited"
    # The calls in flight have together filled the server's memory.
    OVERLOADED = "overloaded"
    UNREACHABLE = "unreachable"
    UNAVAILABLE = "unavailable"
    FAILED = "failed"
    # Sent, and perhaps paid for, but no reply came back.
    LOST = "lost"
    # Given up on our side, which says nothing about the endpoint.
    STOPPED = "stopped"


@dataclass(frozen=True, slots=True)
class Reserve:
    """The most that a request can use."""

    endpoint: str
    cost_usd: float
    tokens: int
    # Under a cap, the limit on the reply may be lowered within this range, which saves this much a token.
    usd_per_reply_token: float = 0.0
    least_reply_tokens: int = 0
    most_reply_tokens: int = 0

    def cost_with(self, reply_tokens: int) -> float:
        return self.cost_usd - (self.most_reply_tokens - reply_tokens) * self.usd_per_reply_token


@dataclass(frozen=True, slots=True)
class Permit:
    ticket: int
    # The endpoint seems to be down, and this request finds out whether it is back.
    is_probe: bool = False
    # How many requests the endpoint has answered in this run.
    replies: int = 0
    # The limit on the reply, if the cap can pay for no more.
    reply_tokens: int | None = None
    most_tokens_per_second: float = UNTIMED_TOKENS_PER_SECOND
    # The endpoint gets only one call at a time.
    is_alone: bool = True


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
        """Waits for the endpoint to have room. Raises `Ended` at the cost cap, or if it was given up."""

    def report(self, report: CallReport) -> None:
        """Called exactly once for each permit."""
