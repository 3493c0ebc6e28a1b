"""The store's money: spent, reserved for calls in flight, and the cap on both."""

import math
from dataclasses import dataclass


@dataclass
class Ledger:
    cap: float | None
    spent: float
    reserved: float = 0.0
    # The most that a call could have cost, if one was refused for lack of money.
    refused: float = 0.0
    # What episodes must leave, so that the judge can grade them.
    kept_for_verdicts: float = 0.0
    _reservations: int = 0

    @property
    def is_exhausted(self) -> bool:
        """Then no more paid work starts."""
        return self.refused > 0

    def left(self, for_a_verdict: bool) -> float:
        kept = 0.0 if for_a_verdict else self.kept_for_verdicts
        return math.inf if self.cap is None else self.cap - self.spent - kept

    def covers(self, cost: float, for_a_verdict: bool = False) -> bool:
        """Calls in flight share half of what is left, so that one crash cannot use up the cap."""
        needed = 2 * (self.reserved + cost) if self.reserved else cost
        return cost == 0 or needed <= self.left(for_a_verdict)

    @property
    def awaits_settlement(self) -> bool:
        """Whether money that is reserved may still come back."""
        return self._reservations > 0

    def reserve(self, cost: float) -> None:
        self.reserved += cost
        self._reservations += cost > 0

    def settle(self, reserved: float, cost: float) -> None:
        self._reservations -= reserved > 0
        self.reserved = self.reserved - reserved if self._reservations else 0.0
        self.spent += cost
