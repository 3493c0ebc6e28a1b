"""The limits on what one episode may use."""

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from harness_core.settings import Settings


class Budget(Settings):
    """The limits of one episode. `None` is no limit."""

    incidental = frozenset({"name"})

    # The budget's label in tables.
    name: str = "custom"

    # The most model calls that each role may make. `null` is no limit.
    turns: PositiveInt | None = None
    # The most searches that each role may make; further ones are refused, and the episode goes on. `null` is
    # no limit.
    searches: NonNegativeInt | None = None
    # The most tokens of documents that each role may read; further reads are refused, and the episode goes
    # on. `null` is no limit.
    read_tokens: NonNegativeInt | None = None
    # The most tokens that one `read` call returns.
    tokens_per_read: PositiveInt = 16_384
    # The most tool calls, not counting `submit`, that an outside agent in a sandbox may make. `null` is no
    # limit.
    tool_calls: PositiveInt | None = None
    # Whether the model is told when it is on its last turn.
    announce_last_turn: bool = True

    # The most input and output tokens in one episode, for all roles together; the turn that passes it is the
    # last. `null` is no limit.
    total_tokens: PositiveInt | None = None
    # The most that one episode may cost in USD, for all roles together; the turn that passes it is the last.
    # When it is set, prices are part of an episode's id.
    usd: PositiveFloat | None = None
    # The most working time for one episode in seconds, for all roles together. Waiting for rate limits and
    # retries does not count. `null` sets no limit beyond the task's own.
    task_seconds: PositiveFloat | None = None
