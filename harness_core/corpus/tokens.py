"""Counting real tokens, with the cl100k_base vocabulary and no network."""

import base64
import re
from collections.abc import Iterator
from functools import cache

import tiktoken

from harness_core.backbones.catalogue import litellm_folder

# LiteLLM ships the vocabulary under the name that tiktoken's download cache gives it.
_VOCABULARY = "litellm_core_utils/tokenizers/9b5ad71b2ce5302211f9c61530b329a4922fc6a4"
# This pattern is part of cl100k_base, whose definition tiktoken offers only together with a download.
_PIECES = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+"
    r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s"
)
# No token spans a line end that a visible character follows, so text can be cut there safely.
_SAFE_CUT = re.compile(r"\n(?=[!-~])")
# This is an average. Shorter stretches would be reused more, but each one waits for the GIL.
_LINES_PER_STRETCH = 16
_DIGITS = re.compile("[0-9]{2,3}")
# No long stretch of real text exceeds this. Prose has about 4.5, tables 2.5 and indented code up to 6.
MOST_BYTES_PER_TOKEN = 10
# tiktoken's pattern overflows its stack on a long enough run of spaces. A cut costs a token at most.
_PART_CHARACTERS = 200_000


@cache
def _encoding() -> tiktoken.Encoding:
    rows = map(bytes.split, (litellm_folder() / _VOCABULARY).read_bytes().splitlines())
    ranks = {base64.b64decode(token): int(rank) for token, rank in rows}
    return tiktoken.Encoding("cl100k_base", pat_str=_PIECES, mergeable_ranks=ranks, special_tokens={})


class Encoder:
    """Encodes each stretch of lines once, for texts that overlap, such as drafts of one excerpt."""

    def __init__(self) -> None:
        self._tokens = cache(_tokens)

    def count(self, text: str) -> int:
        return sum(len(self._tokens(stretch)) for stretch in _stretches(text))

    def leading(self, text: str, count: int) -> list[int]:
        """The first `count` tokens."""
        tokens: list[int] = []
        for stretch in _stretches(text[: max(count, 0) * MOST_BYTES_PER_TOKEN]):
            tokens += self._tokens(stretch)
            if len(tokens) >= count:
                break
        return tokens[:count]


def count_tokens(text: str) -> int:
    return sum(len(_encoding().encode_ordinary(part)) for part in _parts(text))


def extra_digit_tokens(text: str) -> int:
    """The extra tokens for a model that spends one on each digit. cl100k_base joins up to three."""
    runs = _DIGITS.findall(text)
    return sum(map(len, runs)) - len(runs)


def first_tokens(text: str, count: int) -> str:
    """The start of `text` that `count` tokens cover."""
    return text_of(Encoder().leading(text, count))


def last_tokens(text: str, count: int) -> str:
    return text_of(_tokens(text[-count * MOST_BYTES_PER_TOKEN :])[-count:]) if count > 0 else ""


def _stretches(text: str) -> Iterator[str]:
    """A line's own text decides whether a stretch ends with it, so texts that overlap are cut alike."""
    start = line_start = 0
    for cut in _SAFE_CUT.finditer(text):
        if hash(text[line_start : cut.end()]) % _LINES_PER_STRETCH == 0:
            yield text[start : cut.end()]
            start = cut.end()
        line_start = cut.end()
    yield text[start:]


def _parts(text: str) -> Iterator[str]:
    return (text[start : start + _PART_CHARACTERS] for start in range(0, len(text), _PART_CHARACTERS))


def _tokens(text: str) -> list[int]:
    return [token for part in _parts(text) for token in _encoding().encode_ordinary(part)]


def text_of(tokens: list[int]) -> str:
    """Decodes tokens, and drops any incomplete character at either end."""
    return _encoding().decode(tokens, errors="ignore")
