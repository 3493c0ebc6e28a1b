"""Lowers the limit on one reply to what the cap can pay for and the server's window can hold."""

import re
from dataclasses import dataclass

from harness_core.backbones.backbone import Backbone
from harness_core.backbones.gate import LEAST_REPLY_TOKENS
from harness_core.backbones.overflow import Stated
from harness_core.backbones.wire import REPLY_LIMITS
from harness_core.messages import Usage

_NAMES_A_LIMIT = re.compile(r"max_(new_|output_|completion_)?tokens|maxTokens", re.IGNORECASE)
# A reply that was cut off after using this share of a limit is taken to have hit that limit.
_SHARE_OF_A_LIMIT = 0.9
# No server limits replies to fewer tokens, so a lower count only shows that the usage cannot be trusted.
_LEAST_CREDIBLE_CUT = 64
# The largest thinking budget that LiteLLM gives Claude for a reasoning effort.
_CLAUDE_THINKING_TOKENS = 16_384


@dataclass
class ReplyLimit:
    """One call's limit on the reply, across its tries. A method returns `True` to ask for another try."""

    backbone: Backbone
    # The highest limit that the server is known or guessed to accept.
    ceiling: int | None = None
    # The lowest limit that is still worth trying, after a lower one has cut the reply off.
    needed: int = 0
    # The window that the server named.
    server_window: int | None = None
    # The limit of the latest try, if it was lower than the backbone's own.
    lowered_to: int | None = None
    _field: str = "max_tokens"

    @property
    def most(self) -> int:
        return min(self.backbone.most_output_tokens, self.ceiling or self.backbone.most_output_tokens)

    @property
    def least(self) -> int:
        """The lowest limit that the cap may impose. It keeps the user's own, and any thinking budget."""
        backbone = self.backbone
        if backbone.reasons_beyond_limit:
            return backbone.most_output_tokens
        if backbone.given_reply_limit:
            return self.most
        thinking = backbone.extra_body.get("thinking")
        budget = thinking.get("budget_tokens", 0) if isinstance(thinking, dict) else 0
        if backbone.reasoning_effort and "claude" in backbone.model:
            budget = max(budget, _CLAUDE_THINKING_TOKENS)
        return min(max(self.needed, budget + LEAST_REPLY_TOKENS), self.most)

    def applied(self, affordable: int | None) -> Backbone:
        """The backbone with the limit for the next try."""
        backbone = self.backbone
        self.lowered_to = tokens = min(filter(None, (self.ceiling, affordable)), default=None)
        if tokens is None:
            return backbone
        body = {
            name: min(backbone.extra_body[name], tokens) for name in REPLY_LIMITS & backbone.extra_body.keys()
        }
        if not body and self._field != "max_tokens":
            body[self._field] = tokens
        own = tokens if backbone.max_output_tokens or not body else None
        return backbone.model_copy(
            update={"max_output_tokens": own, "extra_body": backbone.extra_body | body}
        )

    def fit_to_window(self, stated: Stated, fewest_input_tokens: int) -> bool:
        """Lowers the limit after an overflow, since some servers count it against the context window."""
        sent = self.lowered_to or self.backbone.given_reply_limit or stated.reply
        self.server_window = stated.window or self.server_window
        window = self.server_window or self.backbone.window
        room = window - (stated.prompt or fewest_input_tokens) if window else None
        if not sent or sent <= LEAST_REPLY_TOKENS or (room is not None and room < LEAST_REPLY_TOKENS):
            return False
        if room is not None and stated.prompt and stated.is_prompt_exact and room < sent:
            self.ceiling = room
        else:  # Only another try can tell whether the limit was the cause, and a refusal is free.
            self.ceiling = max(min(sent // 2, room or sent), LEAST_REPLY_TOKENS)
        return True

    def adapt_to_refusal(self, reason: str) -> bool:
        """Renames or halves a limit that we added ourselves, if the server has refused it."""
        if self.lowered_to is None or self.backbone.given_reply_limit or not _NAMES_A_LIMIT.search(reason):
            return False
        if self._field == "max_tokens" and re.search(r"\b[Uu]se \W?max_completion_tokens", reason):
            self._field = "max_completion_tokens"
            return True
        self.ceiling = self.lowered_to // 2
        return self.ceiling >= LEAST_REPLY_TOKENS

    def raise_after_cut(self, usage: Usage) -> bool:
        """Raises the limit if our lowering it cut the reply off, which would be unfair to the model."""
        if self.lowered_to is None or not has_reached(usage, self.lowered_to):
            return False
        if self.lowered_to != self.ceiling:
            self.needed = 2 * self.lowered_to
            return True
        # The ceiling was a guess, and the usage now tells how much room there is.
        room = (self.server_window or self.backbone.window or 0) - usage.input_tokens
        if self.needed > self.ceiling or not usage.input_tokens or room <= 1.05 * self.ceiling:
            return False
        self.ceiling = min(room, self.backbone.longest_reply or room)
        self.needed = self.ceiling + 1
        return self.ceiling > self.lowered_to


def has_reached(usage: Usage, limit: int) -> bool:
    """Whether a reply that was cut off can have been cut off by this limit."""
    return usage.output_tokens < _LEAST_CREDIBLE_CUT or usage.output_tokens >= _SHARE_OF_A_LIMIT * limit
