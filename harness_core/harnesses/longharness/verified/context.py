"""`bound_context`: a long history is replaced by a recap, the states and the latest turns."""

import math
from collections.abc import Sequence

from harness_core.conversation import start_anew
from harness_core.harnesses.longharness.verified.controller import VerifiedController
from harness_core.harnesses.react import question_message
from harness_core.messages import Message, Reply, ToolSchema, request_bytes
from harness_core.outcomes import Ended, Outcome
from harness_core.prompts import Prompt

_RECAP = Prompt(__file__, "recap.md")

# The number of messages that always stay: the system prompt and the question.
_HEAD = 2
# Each rebuild costs the provider's cache, so it frees most of the room at once.
_SHARE_KEPT = 0.25
# Sizes are estimates, and the reply needs room too.
_SHARE_OF_WINDOW = 0.7
_FEWEST_TOKENS_PER_BYTE = 0.25
_DROPPED = "This result did not fit in your context. Ask for less in one turn."


class BoundedContext:
    def __init__(self, controller: VerifiedController) -> None:
        self._controller = controller
        self._episode = episode = controller.episode
        window = episode.backbone.window or math.inf
        # Some servers refuse a request whose input and largest allowed output pass the window together.
        for_output = min(episode.backbone.max_output_tokens or 0, window / 2)
        self._most_tokens = min(window * _SHARE_OF_WINDOW, window - for_output)
        self._tokens_per_byte = 0.5

    async def ask(self, history: list[Message], tools: Sequence[ToolSchema]) -> Reply:
        try:
            return await self._ask_within_bounds(history, tools)
        except Ended as ending:
            if ending.outcome != Outcome.CONTEXT_OVERFLOW:
                raise
        # The window is smaller than we thought, so this and all later requests are kept shorter.
        self._most_tokens = request_bytes(history, tools) * self._tokens_per_byte * _SHARE_OF_WINDOW
        return await self._ask_within_bounds(history, tools)

    async def _ask_within_bounds(self, history: list[Message], tools: Sequence[ToolSchema]) -> Reply:
        overhead = request_bytes(history[:_HEAD], tools)
        room = self._most_tokens / self._tokens_per_byte - overhead
        limit = min(room, self._controller.checks.history_tokens / self._tokens_per_byte)
        if _bytes(history[_HEAD:]) > limit:
            self._drop_old_turns(history, limit * _SHARE_KEPT)
            # The recap has changed the overhead. With no room, the model would never be shown a result.
            if (room := room + overhead - request_bytes(history[:_HEAD], tools)) > 0:
                _drop_results_beyond(history, room)
        reply = await self._episode.ask_model(history, tools)
        # The provider's own count, which a resumed episode gets from its journal.
        measured = reply.usage.input_tokens / request_bytes(history, tools)
        self._tokens_per_byte = min(max(measured, _FEWEST_TOKENS_PER_BYTE), 1)
        return reply

    def _drop_old_turns(self, history: list[Message], bytes_kept: float) -> None:
        """Drops whole turns, so that each call keeps its result. The latest turn always stays."""
        starts = [index for index, message in enumerate(history) if message.speaker == "assistant"]
        if len(starts) < 2:
            return
        first_kept = next((start for start in starts if _bytes(history[start:]) <= bytes_kept), starts[-1])
        # Each change of the state is displayed, so the last display in the turns that stay is current.
        state = self._controller.show_state()
        is_displayed = any(state in message.text for message in history[first_kept:] if message.notice_length)
        recap = _RECAP.render(
            state="" if is_displayed else state,
            question=question_message(self._episode).text,
            searches=self._controller.searches,
            sources=self._controller.bank.sources.values(),
        )
        history[1:first_kept] = [Message("user", recap)]
        start_anew(history)
        dropped = starts.index(first_kept)
        self._episode.note("rebuilt", turns_dropped=dropped, turns_kept=len(starts) - dropped)


def _drop_results_beyond(history: list[Message], room: float) -> None:
    """Replaces tool results by a notice, when a single turn brings back more than the window holds."""
    excess = _bytes(history[_HEAD:]) - room
    for index, message in reversed(list(enumerate(history))):
        if excess > 0 and message.speaker == "tool" and len(message.own_text) > 10 * len(_DROPPED):
            history[index] = message.with_own_text(_DROPPED)
            excess -= message.size_in_bytes - history[index].size_in_bytes


def _bytes(messages: Sequence[Message]) -> int:
    return sum(message.size_in_bytes for message in messages)
