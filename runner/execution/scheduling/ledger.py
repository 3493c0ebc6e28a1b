"""Tracks the store's spending against `max_cost_usd`, including money reserved for calls in flight."""

import math
from dataclasses import dataclass


@dataclass
class Ledger:
    cap: float | None
    spent: float
    reserved: float = 0.0
    # The money that the last refused call needed. Zero if the cap has refused none.
    refused: float = 0.0
    # Money that episodes may not use, so that the judge can still grade those that have started.
    kept_for_verdicts: float = 0.0
    _reservations: int = 0

    @property
    def is_exhausted(self) -> bool:
        """Whether the cap has refused a call. After that, no new paid episode starts."""
        return self.refused > 0

    def left(self, for_a_verdict: bool) -> float:
        kept = 0.0 if for_a_verdict else self.kept_for_verdicts
        return math.inf if self.cap is None else self.cap - self.spent - kept

    def covers(self, cost: float, for_a_verdict: bool = False) -> bool:
        """Whether a call that may cost this much can be sent now.

        Calls in flight may together reserve only half of what is left, because a crash charges their reserves
        and must not use up the whole cap. A call on its own may reserve all of it.
        """
        needed = 2 * (self.reserved + cost) if self.reserved else cost
        return cost == 0 or needed <= self.left(for_a_verdict)

    @property
    def awaits_settlement(self) -> bool:
        """Whether calls are in flight whose unused reserves will be released."""
        return self._reservations > 0

    def reserve(self, cost: float) -> None:
        self.reserved += cost
        self._reservations += cost > 0

    def settle(self, reserved: float, cost: float) -> None:
        self._reservations -= reserved > 0
        self.reserved = self.reserved - reserved if self._reservations else 0.0
        self.spent += cost
