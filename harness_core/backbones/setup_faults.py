"""Decides whether an overflow or a cut reply is the model's doing or the server's, and names the remedy."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from harness_core.backbones.failures import Failure
from harness_core.backbones.gate import Result
from harness_core.backbones.overflow import Stated
from harness_core.backbones.replies import Reading
from harness_core.backbones.reply_limit import has_reached
from harness_core.backbones.request import MOST_TOKENS_PER_IMAGE, Request
from harness_core.backbones.wire import MOST_BYTES_PER_TOKEN
from harness_core.messages import Message, ToolSchema

# Providers round their windows, and keep a part for the reply. This share of a window counts as all of it.
_FULL = 0.9
# A reply can run to the very end of the window, so this allows only for rounding, as of 131,072 to 128,000.
_FILLED_BY_A_REPLY = 0.97
# Every tokenizer makes at least about one token of a word. The bound on the difference between two counts is
# looser.
_FEWEST_TOKENS_PER_WORD, _FEWEST_ADDED_TOKENS_PER_WORD = 0.9, 0.5
# Thai, Japanese and Chinese have no spaces, so a few of their characters count as a word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]{{1,3}}|[^\W_{_UNSPACED}]+")
# No server's window is smaller, so a shorter prompt is never cut.
_SMALLEST_WINDOW = 2048
# Providers behind one router count the same prompt differently.
_COUNTING_SLACK = 0.9


@dataclass(frozen=True)
class _Counted:
    """An earlier request, with the tokens that the server counted in it."""

    messages: Sequence[Message]
    tools: Sequence[ToolSchema]
    size_in_bytes: int
    tokens: int
    # Whether the server's counts have differed between requests, which shows that it really counts.
    has_varied: bool

    def is_start_of(self, request: Request) -> bool:
        ids = [message.id for message in request.messages[: len(self.messages)]]
        return list(self.tools) == list(request.tools) and ids == [message.id for message in self.messages]

    def missing_from(self, request: Request, tokens: int) -> float:
        """The fewest tokens that `request` adds to this one, if the server's count lacks them. Else 0."""
        has_grown = (tokens - self.tokens) * 10 >= request.size_in_bytes - self.size_in_bytes
        if has_grown or self.tokens < _SMALLEST_WINDOW / 2 or not self.is_start_of(request):
            return 0
        added = _FEWEST_ADDED_TOKENS_PER_WORD * _words(request.messages[len(self.messages) :])
        return added if tokens < self.tokens + added else 0


@dataclass
class Examiner:
    """Looks for faults of the set-up, remembering the server's token counts through one attempt."""

    _counted: dict[tuple[str, str], _Counted] = field(default_factory=dict)

    def fault_in_overflow(self, request: Request, stated: Stated, reason: str) -> Failure | None:
        """An overflow is the model's only if the request came near the window that was declared."""
        declared = request.backbone.window
        if declared is None:
            has_replied = self._counted or any(message.speaker == "assistant" for message in request.messages)
            return None if has_replied else _first_request_too_long(request, reason)
        if (stated.window or stated.prompt or self._estimated_tokens(request)) >= _FULL * declared:
            return None
        return Failure(
            Result.MISCONFIGURED,
            f"the server refused a request far below the declared window of {declared:,} tokens. {reason}",
            remedy=f"Give the server a window of {declared:,} tokens, or set "
            f"{request.setting('context_window')} to {stated.window or 'the one that it has'}.",
        )

    def fault_in_reply(self, request: Request, reading: Reading) -> Failure | None:
        """Finds a truncated prompt or reply. `request` must have the user's own limit on the reply."""
        if (
            reading.usage.input_tokens
            and request.backbone.checks_prompt_length
            and self._was_cut(request, reading)
        ):
            return _cut_prompt(request, reading.usage.input_tokens)
        calls = reading.message.tool_calls
        if reading.cut_off and not (calls and all(call.parsed_arguments for call in calls)):
            return _cut_reply(request, reading)
        return None

    def _estimated_tokens(self, request: Request) -> int:
        """The server's count of the conversation so far, if it gave one, plus our count of the rest."""
        earlier = self._counted.get((request.backbone.endpoint, request.role))
        if earlier and earlier.is_start_of(request) and earlier.tokens * 10 > earlier.size_in_bytes:
            return earlier.tokens + _generous_count(request.messages[len(earlier.messages) :], ())
        return _generous_count(request.messages, request.tools)

    def _was_cut(self, request: Request, reading: Reading) -> bool:
        """Whether the server counted fewer tokens than the request must have had."""
        place, tokens = (request.backbone.endpoint, request.role), reading.usage.input_tokens
        # Counting words takes time, so the sizes are compared first.
        if tokens * MOST_BYTES_PER_TOKEN < request.size_in_bytes:
            words = _words(request.messages)
            if tokens < _FEWEST_TOKENS_PER_WORD * words and words > _SMALLEST_WINDOW:
                return True
        earlier = self._counted.get(place)
        is_counting = earlier is not None and (earlier.has_varied or tokens != earlier.tokens)
        if earlier and (added := earlier.missing_from(request, tokens)):
            # A chat template may drop earlier reasoning, which lowers the count with no truncation.
            left_out = sum(
                each.size_in_bytes for each in earlier.messages if each.reasoning or each.provider_fields
            )
            return is_counting and tokens < _COUNTING_SLACK * earlier.tokens + added - left_out
        self._counted[place] = _Counted(
            tuple(request.messages), request.tools, request.size_in_bytes, tokens, is_counting
        )
        return False


def _generous_count(messages: Sequence[Message], tools: Sequence[ToolSchema]) -> int:
    """Counts as a tokenizer would that makes a token of each digit, as many do."""
    from harness_core.corpus.tokens import count_tokens, extra_digit_tokens  # It loads tiktoken.

    parts = [str(tool.function) for tool in tools]
    for message in messages:
        parts += [message.text, message.reasoning, *(call.arguments for call in message.tool_calls)]
    text, images = "\n".join(parts), sum(len(message.images) for message in messages)
    return count_tokens(text) + extra_digit_tokens(text) + MOST_TOKENS_PER_IMAGE * images


def _first_request_too_long(request: Request, reason: str) -> Failure:
    return Failure(
        Result.MISCONFIGURED,
        f"the server refused the episode's first request as too long. {reason}",
        remedy="Give the server a larger window. If it has the model's full window already, set "
        f"{request.setting('context_window')} to that, and such episodes will count as overflows.",
    )


def _words(messages: Sequence[Message]) -> int:
    return sum(len(_WORD.findall(message.text)) for message in messages if message.speaker != "assistant")


def _cut_prompt(request: Request, tokens: int) -> Failure:
    reason = f"the server cut the prompt: it counted {tokens:,} tokens in {request.size_in_bytes:,} bytes"
    declared = request.backbone.window
    # Ollama cuts a prompt that is too long to as little as half of its window.
    if declared and tokens >= _FULL * declared / (2 if request.likely_input_tokens >= declared else 1):
        return Failure(Result.OVERFLOW, reason)
    return Failure(
        Result.MISCONFIGURED,
        reason,
        remedy="Give the server a larger window (Ollama: OLLAMA_CONTEXT_LENGTH), or set "
        f"{request.setting('context_window')} to its own. If it only reports its usage wrongly, set "
        f"{request.setting('checks_prompt_length')}=false.",
    )


def _cut_reply(request: Request, reading: Reading) -> Failure | None:
    """`None` if the reply hit the user's limit or the model's own. Else an overflow or a set-up fault."""
    backbone, usage = request.backbone, reading.usage
    if given := backbone.given_reply_limit:
        if has_reached(usage, given):
            return None
        remedy = f"Raise the server's own limit on a reply, or its window, to allow {given:,} tokens."
    else:
        own = backbone.facts.get("max_output_tokens")
        if own and usage.output_tokens >= _FULL * own:
            return None
        remedy = (
            f"Set {request.setting('max_output_tokens')}, or raise the server's own limit on a reply, "
            "or its window."
        )
    length = f" after {usage.output_tokens:,} tokens" if usage.output_tokens else ""
    if backbone.window and usage.input_tokens + usage.output_tokens >= _FILLED_BY_A_REPLY * backbone.window:
        return Failure(Result.OVERFLOW, f"the reply was cut off{length}, at the end of the window")
    return Failure(
        Result.MISCONFIGURED, f"the reply was cut off{length}, by a limit that you did not set", remedy=remedy
    )
