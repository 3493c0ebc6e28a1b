"""Counts what a retriever spends at a paid endpoint."""

import threading
from dataclasses import dataclass, field


@dataclass
class Meter:
    tokens: int = 0
    # `None` where the price is unknown.
    usd: float | None = 0.0
    _lock: threading.Lock = field(default_factory=threading.Lock, repr=False, compare=False)

    def approve(self, what: str, tokens: int, usd: float | None) -> None:
        """Is called before a large expense, so that a run can refuse one that its cap cannot cover."""

    def charge(self, tokens: int, usd: float | None) -> None:
        with self._lock:
            self.tokens += tokens
            self.usd = None if usd is None or self.usd is None else self.usd + usd
