"""What indexing cost, such as embedding a corpus at a paid endpoint. It belongs to no one episode."""

import secrets
from datetime import UTC, datetime
from pathlib import Path

import orjson

from harness_core.corpus.retrievers.meter import Meter
from harness_core.errors import BadInput
from runner.console import figure, say

_FOLDER = "indexing"
# An endpoint's tokenizer may count this many times as many tokens as ours.
_MARGIN = 1.5


def indexing_spend(store: Path) -> float:
    """The total cost of indexing in USD. A line that a crash left incomplete is skipped."""
    lines = (
        line for path in (store / _FOLDER).glob("[!.]*.jsonl") for line in path.read_bytes().splitlines()
    )
    return sum((orjson.loads(line)["cost_usd"] or 0.0 for line in lines if line.endswith(b"}")), 0.0)


class IndexingMeter(Meter):
    """Announces an expense, refuses one that the cap cannot cover, and records each charge at once."""

    def __init__(self, store: Path | None = None, usd_left: float | None = None) -> None:
        super().__init__()
        self._usd_left = usd_left
        name = f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{secrets.token_hex(3)}.jsonl"
        self._file = store / _FOLDER / name if store else None

    def approve(self, what: str, tokens: int, usd: float | None) -> None:
        cost = "at an unknown price" if usd is None else f"for about ${figure(usd)}"
        expense = f"{what} takes about {tokens:,} tokens, {cost}."
        if self._usd_left is not None and usd and usd * _MARGIN > (left := self._usd_left - (self.usd or 0)):
            raise BadInput(
                f"{expense} It may cost ${figure(usd * _MARGIN)}, and max_cost_usd leaves "
                f"${figure(max(left, 0))}. Raise max_cost_usd."
            )
        say(f"{expense} The result is cached.")

    def charge(self, tokens: int, usd: float | None) -> None:
        super().charge(tokens, usd)
        if self._file:
            self._file.parent.mkdir(exist_ok=True)
            with self._file.open("ab") as file:
                file.write(orjson.dumps({"tokens": tokens, "cost_usd": usd}) + b"\n")
