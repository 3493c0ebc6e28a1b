"""The limits of one episode. `None` is no limit."""

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from harness_core.settings import Settings


class Budget(Settings):
    """The limits of one episode. `None` is no limit."""

    incidental = frozenset({"name"})

    name: str = "custom"

    # Each role has these to itself.
    turns: PositiveInt | None = None
    searches: NonNegativeInt | None = None
    read_tokens: NonNegativeInt | None = None
    tokens_per_read: PositiveInt = 16_384
    tool_calls: PositiveInt | None = None
    announce_last_turn: bool = True

    # These cover all roles together.
    total_tokens: PositiveInt | None = None
    usd: PositiveFloat | None = None
    task_seconds: PositiveFloat | None = None
