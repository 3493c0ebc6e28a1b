"""Decides how long a reply the cost cap pays for in each call.

A reply that a lowered limit cuts off is requested again, which favours short replies. So limits are lowered
as little as the money allows, and calls would rather wait than risk a second cut at the same endpoint.
"""

from dataclasses import dataclass

from harness_core.backbones.gate import Reserve
from harness_core.backbones.request import BYTES_PER_TOKEN
from harness_core.backbones.wire import MOST_BYTES_PER_TOKEN
from runner.execution.scheduling.endpoint import RepliesSeen
from runner.execution.scheduling.ledger import Ledger

# The running jobs divide this share of the remaining money among their calls. It is a little under the half
# that the ledger lets calls in flight reserve, so that no call has to wait because of it.
_SHARE_FOR_RUNNING_JOBS = 0.4
# A call waits until it can have the usual limit. A lowered limit stops at the ample one, unless replies have
# been long, because servers refuse a limit above their own or count it against a quota.
_USUAL_TOKENS, _AMPLE_TOKENS = 8192, 32_768
# The last calls under a cap get less than the usual limit only if that would cost more than this share of the
# whole cap. Up to that share is left unspent.
_SHARE_LEFT_UNSPENT = 0.05


@dataclass(frozen=True, slots=True)
class ReplyRoom:
    """The limits on one request's reply, in tokens."""

    reserve: Reserve
    seen: RepliesSeen
    ledger: Ledger

    @property
    def least(self) -> int:
        """The lowest limit with which the request is sent, even when no other call will release money."""
        reserve, beyond_longest = self.reserve, 2 * self.seen.longest
        if self.seen.ignores_limits:
            return max(reserve.most_reply_tokens, reserve.unlimited_reply_tokens, beyond_longest)
        if self.ledger.cap is None or not reserve.usd_per_reply_token:
            return reserve.most_reply_tokens
        floor = min(int(self.ledger.cap * _SHARE_LEFT_UNSPENT / reserve.usd_per_reply_token), _USUAL_TOKENS)
        return min(max(reserve.least_reply_tokens, beyond_longest, floor), reserve.most_reply_tokens)

    @property
    def usual(self) -> int:
        """The limit that the request waits for while other calls are in flight."""
        return self._allowed(self.reserve.most_reply_tokens if self.seen.has_cut_a_reply else _USUAL_TOKENS)

    def granted(self, usd_left: float, running_jobs: int) -> int:
        """The highest limit that leaves the other running jobs as much room for their calls."""
        reserve, share = self.reserve, usd_left * _SHARE_FOR_RUNNING_JOBS / max(running_jobs, 1)
        if reserve.cost_usd <= share or not reserve.usd_per_reply_token:
            return self._allowed(reserve.most_reply_tokens)
        wanted = max(self.usual, min(self._paid_by(share), _AMPLE_TOKENS))
        return self._allowed(
            wanted if self.ledger.awaits_settlement else min(wanted, self._paid_by(usd_left))
        )

    def closing_point(self, granted: int, usd_left: float) -> int | None:
        """The length past which a stream is closed, in case its server ignores the limit.

        A stream has clearly passed a length only when it may hold twice as many tokens. Calls in flight
        together leave room for that, but a call on its own may have reserved all that is left.
        """
        if self.ledger.cap is None or not self.reserve.usd_per_reply_token:
            return None
        if granted >= self.reserve.unlimited_reply_tokens > 0:
            return granted
        return min(granted, max(self._paid_by(usd_left) * BYTES_PER_TOKEN // MOST_BYTES_PER_TOKEN, 1))

    def _allowed(self, wanted: int) -> int:
        return max(self.least, min(wanted, self.reserve.most_reply_tokens))

    def _paid_by(self, usd: float) -> int:
        # One token less, so that rounding cannot pass the cap.
        return int((usd - self.reserve.cost_with(0)) / self.reserve.usd_per_reply_token) - 1
