"""Classifies a provider's error by its status and its wording."""

import email.utils
import re
import time
from dataclasses import dataclass

from harness_core.backbones.gate import Result
from harness_core.backbones.wire import storable_text
from harness_core.secrets import NO_KEY, REDACTED

_LONGEST_REASON = 600

_OVERFLOW = re.compile(
    r"context[ _](length|window|size|limit)"
    r"|(prompt|input|request|messages?|conversation) (is |are )?too long"
    r"|maximum (model |prompt |input |sequence )(length|size)|range of input length"
    r"|exceeds? max(imum)? length"
    r"|too many (input |prompt )?tokens|token (count|limit).{0,60}exceed|exceed.{0,60}token limit"
    r"|(input|prompt) (length|tokens?).{0,60}(exceed|longer than)|reduce the (length|size|number) of"
    r"|must have less than \d+ tokens|`inputs` tokens \+ `max_new_tokens` must be"
    r"|longer than the (model's )?(context|max)|too long for (the )?model|current length is \d+ while limit"
    r"|prompt: length: 1\.\.|content': string too long|input text length should not exceed",
    re.IGNORECASE,
)
# How llama.cpp, LM Studio and SGLang say that the calls in flight have together filled their shared KV cache.
_OVERLOADED = re.compile(
    r"context size has been exceeded|failed to find (free space in the KV cache|a memory slot)|out of memory",
    re.IGNORECASE,
)
_BUSY = re.compile(r"server busy|no slot available|slot unavailable|queue is full", re.IGNORECASE)
_OVERLOAD_REMEDY = "Give the server more memory or a larger window (llama.cpp: -c, and -np to divide it)."
_FILTERED = re.compile(
    r"content[ _](filter|policy|management|moderation)|data_?inspection_?failed|inappropriate content"
    r"|unsafe or sensitive|(input|prompt) was flagged|considered high risk|content exists risk"
    r"|ResponsibleAIPolicy|safety system|response was blocked|prohibited_content"
    r"|不安全或敏感|violat\w+ .{0,20}usage (polic|guideline)",
    re.IGNORECASE,
)
_HOPELESS = re.compile(
    r"insufficient[ _](quota|balance|credit)|credit balance is too low|arrearage"
    r"|exceeded_current_quota|billing_(hard_limit|not_active)|BillOverdue|BudgetLimitExceeded|NotPurchased"
    r"|credits are depleted|used all available credits|spending limit|budget_exceeded"
    r"|specified API usage limit"
    r"|api[ _]key.{0,20}(not valid|invalid)"
    r"|(unknown|invalid|no such) model|model_not_found|not a valid model"
    r"|model\b.{0,100}(not exist|not found)",
    re.IGNORECASE,
)
# Rate limits whose wording resembles an overflow or, from Alibaba, an empty account.
_THROTTLED = re.compile(
    r"(tokens|requests) per (second|min)|throttl|please wait before|rate limit (reached|exceeded)"
    r"|allocated quota|#token-limit",
    re.IGNORECASE,
)
# The model wrote a call that the server could not parse: Groq, Ollama, llama.cpp, vLLM, Gemini, Bedrock.
_MALFORMED = re.compile(
    r"tool_use_failed|output_parse_failed|tool call validation failed|malformed_(function_call|tool_use)"
    r"|(error parsing|failed to parse) (the )?tool[ _]call|tool call parsing failed"
    r"|failed to parse input at pos|failed_generation|failed to (call a function|generate (a )?tool[ _]call)"
    r"|model (generated|produced|returned) (an? )?(invalid|malformed) (tool|function|JSON)"
    r"|output that does not match the expected|invalid diff: |XML syntax error"
    r"|unexpected tokens remaining in message header|invalid sequence as part of ToolUse"
    r"|InternalError.Algo.{0,20}Expecting",
    re.IGNORECASE,
)
# The exception names that LiteLLM puts before a message. They mislead: a missing package is an
# APIConnectionError.
_CLUTTER = re.compile(r"^litellm\.\w+: (\w+Error: )*(\w+Exception ?[-:] )?")
# These statuses mean that a proxy gave up waiting. The provider behind it may finish the call and bill it.
_PROXY_TIMEOUTS = (504, 524)
_NO_VISION = re.compile(r"image input is not supported", re.IGNORECASE)


@dataclass
class ProviderError(Exception):
    """Raised by `Backbone.complete` when a request brings no reply. Its fields decide about a retry."""

    # What the server or the connection reported.
    text: str
    # The HTTP status, if the server gave one.
    status: int | None = None
    # The value of the Retry-After header.
    retry_after: str | None = None
    # How to treat the error. With `None`, that is worked out from the status and the text.
    result: Result | None = None
    # Whether the error came part way through a reply, so that the provider may bill the call.
    has_begun: bool = False
    # Whether we gave up while the provider may still be generating, up to the limit on the reply.
    may_go_on: bool = False

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Failure:
    result: Result
    reason: str
    retry_after: float | None = None
    may_go_on: bool = False
    # What the user should change, if the server's set-up is at fault.
    remedy: str | None = None


def classify(error: ProviderError, key: str | None, has_answered: bool) -> Failure:
    """Says what an error means. The API `key` is removed from its text, however short the key is."""
    status, text = error.status, error.text
    if key and key != NO_KEY:
        text = re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", REDACTED, text)
    reason = " ".join(storable_text(_CLUTTER.sub("", text)).split())[:_LONGEST_REASON]
    if status == 404:
        reason = f"{reason.rstrip('.')}. Check the model's name, and base_url, which usually ends in /v1."
    # A proxy says 404 while the server behind it is away.
    result = error.result or (
        Result.FAILED if status == 404 and has_answered else _meaning(status or 500, text)
    )
    if status is None and result == Result.FAILED:
        result = _meaning(400, text) if _FILTERED.search(text) or _HOPELESS.search(text) else result
    if error.has_begun and result in (Result.FAILED, Result.UNAVAILABLE, Result.RATE_LIMITED):
        result = Result.LOST
    reason = f"HTTP {status}: {reason}" if status else reason
    may_go_on = error.may_go_on or status in _PROXY_TIMEOUTS
    remedy = _OVERLOAD_REMEDY if result == Result.OVERLOADED else None
    return Failure(result, reason, _seconds(error.retry_after), may_go_on, remedy)


def _meaning(status: int, text: str) -> Result:
    # This comes first, because such an error quotes the model's words, which could match any other pattern.
    if status in (400, 422, 424, 500, 502) and _MALFORMED.search(text):
        return Result.MALFORMED
    if status in _PROXY_TIMEOUTS:
        return Result.LOST
    if status == 429 and "request too large" in text.lower():
        return Result.REJECTED  # The request exceeds a whole minute's quota, so waiting cannot help.
    if status in (400, 500, 503) and _OVERLOADED.search(text):
        return Result.OVERLOADED
    if (status in (400, 403, 429, 500) and _THROTTLED.search(text)) or (status == 503 and _BUSY.search(text)):
        return Result.RATE_LIMITED
    if status in (502, 503, 521, 522, 523, 529):
        return Result.UNAVAILABLE
    if status == 429:
        return Result.HOPELESS if _HOPELESS.search(text) else Result.RATE_LIMITED
    if status in (400, 403, 451) and _FILTERED.search(text):
        return Result.FILTERED
    if status in (400, 413, 422, 500) and _OVERFLOW.search(text):
        return Result.OVERFLOW
    if status in (301, 302, 303, 307, 308, 401, 402, 403, 404, 405) or (
        status == 400 and _HOPELESS.search(text)
    ):
        return Result.HOPELESS
    if (status in range(400, 500) and status not in (408, 409, 425)) or _NO_VISION.search(text):
        return Result.REJECTED
    return Result.FAILED


def _seconds(retry_after: str | None) -> float | None:
    if retry_after and re.fullmatch(r"\d+(\.\d*)?", retry_after):
        return float(retry_after)
    if retry_after and (date := email.utils.parsedate_tz(retry_after)):
        return max(email.utils.mktime_tz(date) - time.time(), 0)
    return None
