"""What stands between an episode and a provider: permission for each request, and the report on it."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol


class Result(StrEnum):
    """What became of one request."""

    REPLIED = "replied"
    # The model's own doing, and final.
    OVERFLOW = "overflow"
    FILTERED = "filtered"
    # The server could not parse the model's call. That is a reply, and costs the model a turn.
    MALFORMED = "malformed"
    # The endpoint will not take this request.
    REJECTED = "rejected"
    # The endpoint will not take any request: a bad key, an unknown model, no credit.
    HOPELESS = "hopeless"
    # Worth another try.
    RATE_LIMITED = "rate_limited"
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


@dataclass(frozen=True, slots=True)
class Permit:
    ticket: int
    # The endpoint seems to be down, and this request finds out whether it is back.
    is_probe: bool = False
    # How many requests the endpoint has answered in this run.
    replies: int = 0


@dataclass(frozen=True, slots=True)
class CallReport:
    ticket: int
    result: Result
    cost_usd: float = 0.0
    tokens: int = 0
    reason: str = ""
    retry_after: float | None = None


class Gate(Protocol):
    async def admit(self, reserve: Reserve) -> Permit:
        """Waits for the endpoint to have room. Raises `Ended` at the cost cap, or if it was given up."""

    def report(self, report: CallReport) -> None:
        """Called exactly once for each permit."""
