"""What counts as the same word or number, in documents and in queries.

A term is a 64-bit key, so a vocabulary is a sorted array that can be memory-mapped. A number's key is the
bits of its value, a word's is a negative hash of its stem, and the small keys in between are characters of
scripts that have no spaces, and periods.
"""

import hashlib
import re
import struct
import threading
import unicodedata
from collections.abc import Iterator
from enum import IntEnum
from functools import lru_cache
from itertools import pairwise

import Stemmer

MONTHS = (
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
)  # fmt: skip
MONTH_NUMBERS = {"sept": 8} | {
    spelling: number for number, name in enumerate(MONTHS) for spelling in (name, name[:3])
}
# Thai, kana, Chinese and Korean.
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U000323af"
# These letters mark a figure as revised, preliminary or estimated.
MARKS = "rpe"
# A word that a table may mean as a figure. Longer runs of digits would lose some in a float.
FIGURE = rf"[{MARKS}]?((?:[0-9]{{1,15}}|[0-9]{{1,3}}(?:,[0-9]{{3}}){{1,4}})(?:\.[0-9]+)?)[{MARKS}]?[.,]*"
# Turns every ASCII byte that cannot be inside a word or a number into a space.
SEPARATORS = bytes(
    byte if byte > 127 or chr(byte).isalnum() or chr(byte) in ".,_" else 32 for byte in range(256)
)

# Footnote marks and fractions, which would otherwise become further digits of a figure.
_RAISED = re.compile("[¹²³¼-¾⁰-⁹]")
_ACCENTS = re.compile("[\u00ad\u0300-\u036f]")
# `\w` does not match the vowel signs of Indic scripts.
_LETTER = rf"(?:[^\W\d_{UNSPACED}]|[\u0900-\u0963\u0980-\u0dff])"
_NUMBER = r"(?:[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]+)(?:\.[0-9]+)?"
# One letter and digits, such as p53, B12 or Q2, are a name, not a number.
_CODE = r"(?<![A-Za-z])[A-Za-z][0-9]++(?![.,][0-9])"
_PIECE = re.compile(rf"(?P<unspaced>[{UNSPACED}]+)|(?P<number>{_NUMBER})|{_CODE}|{_LETTER}+|\d+")
_COMPOUND = re.compile(r"[A-Za-z_][A-Za-z0-9_]{2,}")
_CAMEL_HUMP = re.compile(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
# What pandas writes for an empty level of a header.
_FILLER = re.compile(r"[0-9]+_level_[0-9]+")
_FIGURE = re.compile(rf"(?!{_CODE}){FIGURE}")
_LONGEST_CACHED_WORD = 24

_stemmers = threading.local()  # A stemmer must not be shared between threads.


def split_words(text: str) -> list[str]:
    return text.encode(errors="replace").translate(SEPARATORS).decode().split()


def terms_of(word: str) -> tuple[int, ...]:
    """`22,691r` is 22691. `getUser` is itself, `get` and `user`. Chinese is characters and their pairs."""
    if len(word) <= _LONGEST_CACHED_WORD:
        return _cached_terms(word)
    # A label with its row of dots is long, but recurs with every length of that row.
    bare = word.rstrip(".")
    return _cached_terms(bare) if len(bare) <= _LONGEST_CACHED_WORD else _terms(word)


def _terms(word: str) -> tuple[int, ...]:
    # Most words are plain, and need none of the patterns below.
    if (bare := word.rstrip(".,")).isascii() and bare.isalpha() and (bare.isupper() or bare[1:].islower()):
        return _word_keys(bare.lower())
    if figure := _FIGURE.fullmatch(word):
        return (number_key(figure[1].replace(",", "")),)
    if _FILLER.fullmatch(word):
        return ()
    if not word.isascii():
        decomposed = unicodedata.normalize("NFKD", _RAISED.sub(" ", word))
        word = unicodedata.normalize("NFC", _ACCENTS.sub("", decomposed))
    keys = []
    parted = _CAMEL_HUMP.sub(" ", word)
    pieces = list(_PIECE.finditer(parted))
    # The parts of a name count only as stems, so `name` ranks itself above `file_name`.
    is_name = parted != word or "_" in word
    for piece in pieces:
        if piece.lastgroup == "number":
            keys.append(number_key(piece[0].replace(",", "")))
        elif piece.lastgroup == "unspaced":
            points = list(map(ord, piece[0]))
            keys += points + [first << 21 | second for first, second in pairwise(points)]
        else:
            keys += _word_keys(piece[0].casefold())[: 1 if is_name else 2]
    if is_name or len(pieces) > 1:
        for name in _COMPOUND.findall(word):
            if _CAMEL_HUMP.search(name) or not name.isalpha():
                keys += _word_keys(name.casefold())
            elif is_name:
                keys += _word_keys(name.casefold())[1:]
    return tuple(keys)


@lru_cache(maxsize=1 << 16)
def _word_keys(word: str) -> tuple[int, ...]:
    """A word has two terms: its stem finds other forms, and the exact word ranks this form above them."""
    stem = word_key(_stem(word))
    return (stem,) if word in MONTH_NUMBERS else (stem, word_key(f"={word}"))


_cached_terms = lru_cache(maxsize=1 << 18)(_terms)


def other_forms(word: str) -> Iterator[int]:
    """Terms that a table may print for the same figure: 3.1 for 3.10 and the reverse."""
    if figure := _FIGURE.fullmatch(word):
        number = figure[1].replace(",", "")
        if "." in number:
            yield from map(number_key, (f"{number}0", number.rstrip("0")))


@lru_cache(maxsize=4096)
def spellings(word: str) -> tuple[str, ...]:
    """Case-folded substrings by which to spot a word's terms in a text."""
    return tuple(_spellings(word))


def _spellings(word: str) -> Iterator[str]:
    for piece in _PIECE.finditer(word.casefold()):
        text = piece[0]
        if piece.lastgroup == "number":
            whole, _, decimals = text.replace(",", "").partition(".")
            fraction = f".{decimals}".rstrip("0").rstrip(".")
            yield whole + fraction
            if 3 < len(whole) <= 15:
                yield f"{int(whole):,}{fraction}"
        elif piece.lastgroup == "unspaced":
            yield from (text[start : start + 2] for start in range(max(len(text) - 1, 1)))
        elif len(text) > 1:
            # A stem differs from the start of its word by the last letter at most: "liabil", "treasuri".
            yield root if text.startswith(root := _stem(text)) else root[:-1] or text


def _stem(word: str) -> str:
    if word in MONTH_NUMBERS:
        return MONTHS[MONTH_NUMBERS[word]][:3]
    if not hasattr(_stemmers, "english"):
        _stemmers.english = Stemmer.Stemmer("english", 0)
    stemmed: str = _stemmers.english.stemWord(word)
    return stemmed


def word_key(word: str) -> int:
    return -1 - (int.from_bytes(hashlib.blake2b(word.encode(), digest_size=8).digest()) >> 1)


def number_key(number: str) -> int:
    """22951.0 is 22951, but 3.10 is not 3.1: it may be a version or a section."""
    whole, _, decimals = number.partition(".")
    if len(whole) > 15 or (decimals.endswith("0") and decimals.strip("0")):
        return word_key(number)
    key: int = struct.unpack("q", struct.pack("d", float(number)))[0]
    return key


class Dated(IntEnum):
    """How a passage is about a period. The values are the lowest keys."""

    MENTION = 1 << 43
    # A table row of that period.
    ROW = 2 << 43
    # Such a row that no earlier document prints: a first print, or a revision.
    NEWS = 3 << 43


LOWEST_NUMBER_KEY = 4 << 43
