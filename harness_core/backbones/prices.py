"""What tokens cost, in USD per million."""

from pydantic import NonNegativeFloat, PositiveInt

from harness_core.messages import Usage
from harness_core.settings import Settings


class Rates(Settings):
    """What each kind of token costs."""

    # USD per million input tokens.
    input: NonNegativeFloat | None = None
    # USD per million output tokens.
    output: NonNegativeFloat | None = None
    # USD per million input tokens read from the provider's cache. If it is unknown, `input` applies.
    cached_input: NonNegativeFloat | None = None
    # USD per million input tokens written to the provider's cache. If it is unknown, `input` applies.
    cache_write: NonNegativeFloat | None = None
    # USD per million reasoning tokens. If it is unknown, `output` applies.
    reasoning: NonNegativeFloat | None = None


class Tier(Rates):
    """The rates for the whole of a request that is longer than `above_tokens`."""

    # This tier applies to a request with more input tokens than this.
    above_tokens: PositiveInt
    input: NonNegativeFloat
    output: NonNegativeFloat


class Price(Rates):
    # Other rates for long requests: a list of rates, each with the `above_tokens` of input beyond which it
    # applies to the whole request.
    tiers: tuple[Tier, ...] = ()

    @property
    def is_known(self) -> bool:
        return self.input is not None and self.output is not None

    def cost(self, usage: Usage) -> float | None:
        reached = [tier for tier in self.tiers if usage.input_tokens > tier.above_tokens]
        rates: Rates = max(reached, key=lambda tier: tier.above_tokens) if reached else self
        if rates.input is None or rates.output is None:
            return None
        fresh_tokens = usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens
        return (
            fresh_tokens * rates.input
            + usage.cached_tokens * (rates.input if rates.cached_input is None else rates.cached_input)
            + usage.cache_write_tokens * (rates.cache_write or rates.input)
            + usage.output_tokens * rates.output
            + usage.reasoning_tokens * max((rates.reasoning or 0) - rates.output, 0)
        ) / 1e6

    def highest_cost(self, input_tokens: int, output_tokens: int) -> float | None:
        """Allows for all input being written to the cache, and all output being reasoning."""
        plain = self.cost(Usage(input_tokens, 0, output_tokens, 0, output_tokens))
        written = self.cost(Usage(input_tokens, 0, output_tokens, input_tokens, output_tokens))
        return None if plain is None or written is None else max(plain, written)
