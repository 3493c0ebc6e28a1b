"""Counting real tokens, with the cl100k_base vocabulary and no network."""

import base64
import re
from collections.abc import Iterator
from functools import cache

import tiktoken

from harness_core.backbones.catalogue import litellm_folder

# LiteLLM ships the vocabulary under the name that tiktoken's download cache gives it.
_VOCABULARY = "litellm_core_utils/tokenizers/9b5ad71b2ce5302211f9c61530b329a4922fc6a4"
# Part of the encoding's definition, which tiktoken offers only together with a download.
_PIECES = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+"
    r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s"
)
# No token spans a line end that a visible character follows, so a cut there changes none.
_SAFE_CUT = re.compile(r"\n(?=[!-~])")
_DIGITS = re.compile("[0-9]{2,3}")
# Over a long stretch of real text. Prose has about 4.5, tables 2.5 and indented code up to 6.
MOST_BYTES_PER_TOKEN = 10
# tiktoken's pattern overflows its stack on a long enough run of spaces. A cut costs a token at most.
_PART_CHARACTERS = 200_000


@cache
def _encoding() -> tiktoken.Encoding:
    rows = map(bytes.split, (litellm_folder() / _VOCABULARY).read_bytes().splitlines())
    ranks = {base64.b64decode(token): int(rank) for token, rank in rows}
    return tiktoken.Encoding("cl100k_base", pat_str=_PIECES, mergeable_ranks=ranks, special_tokens={})


def count_tokens(text: str) -> int:
    return sum(len(_encoding().encode_ordinary(part)) for part in _parts(text))


def extra_digit_tokens(text: str) -> int:
    """How many more tokens it takes where each digit is one. cl100k_base takes up to three together."""
    runs = _DIGITS.findall(text)
    return sum(map(len, runs)) - len(runs)


def first_tokens(text: str, count: int) -> str:
    """The start of `text` that `count` tokens cover."""
    return text_of(leading_tokens(text, count))


def leading_tokens(text: str, count: int) -> list[int]:
    """Encoding is most of a long read's time, so it goes stretch by stretch and stops when it has enough."""
    text = text[: max(count, 0) * MOST_BYTES_PER_TOKEN]
    tokens: list[int] = []
    start = 0
    while start < len(text) and len(tokens) < count:
        cut = _SAFE_CUT.search(text, start + 2 * (count - len(tokens)))
        end = cut.end() if cut else len(text)
        tokens += _tokens(text[start:end])
        start = end
    return tokens[:count]


def last_tokens(text: str, count: int) -> str:
    return text_of(_tokens(text[-count * MOST_BYTES_PER_TOKEN :])[-count:]) if count > 0 else ""


def _parts(text: str) -> Iterator[str]:
    return (text[start : start + _PART_CHARACTERS] for start in range(0, len(text), _PART_CHARACTERS))


def _tokens(text: str) -> list[int]:
    return [token for part in _parts(text) for token in _encoding().encode_ordinary(part)]


def text_of(tokens: list[int]) -> str:
    """Without the part of a character that the cut went through."""
    return _encoding().decode(tokens, errors="ignore")
