"""Reads the numbers in a server's refusal of a request that is too long."""

import re
from dataclasses import dataclass

# As worded by vLLM, SGLang, llama.cpp, TGI, OpenAI, OpenRouter, Anthropic, Gemini and Alibaba.
_WINDOW = re.compile(
    r"context (?:length|size|window)\W{1,3}(?:is only |is |of (?:only )?)?(\d+)|n_ctx\W+(\d+)"
    r"|\d(?: tokens)? > (\d+)|must be <= (\d+)|tokens allowed \(?(\d+)|should be \[1, (\d+)\]"
    r"|max_model_len\W+(\d+)|(?:model length|prompt length|limit) (?:is|of) (\d+)"
)
_PROMPT = re.compile(
    r"(\d+) (?:`inputs` tokens|input tokens|in the messages|in your prompt|tokens from the input"
    r"|of text input|tokens >)|(?:input|request) \((\d+) tokens\)|n_prompt_tokens\W+(\d+)"
    r"|resulted in (\d+) tokens|limit: (\d+) \+|token count \((\d+)\)"
)
_REPLY = re.compile(
    r"(\d+) (?:output tokens|in the completion|tokens for the completion|in the output|`max_new_tokens`)"
    r"|\d \+ (\d+) >|too large: (\d+)"
)
_THOUSANDS_COMMA = re.compile(r"(?<=\d),(?=\d{3}\b)")
_ABBREVIATED = re.compile(r"\b(\d{1,6}(?:\.\d+)?)([kKM])\b")


@dataclass(frozen=True)
class Stated:
    """The token counts in a refusal. Each is `None` if the server did not give it."""

    window: int | None
    prompt: int | None
    # The limit on the reply, which the server counted against the window.
    reply: int | None

    @property
    def is_prompt_exact(self) -> bool:
        """vLLM stops counting the prompt at the first token that does not fit."""
        return (self.prompt or 0) + (self.reply or 0) != (self.window or 0) + 1


def read_overflow(reason: str) -> Stated:
    text = _THOUSANDS_COMMA.sub("", reason)
    text = _ABBREVIATED.sub(lambda size: f"{float(size[1]) * (1e6 if size[2] == 'M' else 1e3):.0f}", text)
    matches = (pattern.search(text) for pattern in (_WINDOW, _PROMPT, _REPLY))
    return Stated(*(int(match[match.lastindex or 0]) if match else None for match in matches))
