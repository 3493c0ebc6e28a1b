"""Recognises a line of prose that another document has too, such as a footnote in every issue."""

import re
from functools import lru_cache
from typing import NamedTuple

from harness_core.corpus.retrievers.bm25.matching import Wanted

_LONG_WORD = re.compile(r"[^\W\d_]{4,}")
# For ASCII text this finds the same words in half the time.
_LONG_ASCII_WORD = re.compile("[A-Za-z]{4,}")
_LONG_NUMBER = re.compile(r"[0-9][0-9,.]+[0-9]")
# A line with fewer words is never taken for a repeat.
_LEAST_WORDS = 8
# Two lines are the same if they have this share of their words in common. OCR may have garbled the rest.
_SHARED_WORDS = 0.8
_MOST_VERSIONS = 3


class _Wording(NamedTuple):
    document: int
    words: frozenset[str]
    # The parts of the query that its passages hold.
    covered: set[Wanted]
    # The lines that have had this wording, each with other figures or other parts of the query.
    versions: list[str]


class Repeats:
    """Remembers the lines that it was asked about, so each search needs a new one."""

    def __init__(self) -> None:
        self._seen: list[_Wording] = []
        self._all_words: set[str] = set()

    def is_repeat(self, line: str, document: int, covered: frozenset[Wanted] = frozenset()) -> bool:
        """The first few versions with other figures do not count as repeats, as they may be corrections."""
        words = _words_of(line)
        if len(words) < _LEAST_WORDS:
            return False
        enough = _SHARED_WORDS * len(words)
        for seen in self._seen if len(words & self._all_words) >= enough else ():
            if seen.document != document and len(words & seen.words) >= enough:
                if covered <= seen.covered and not _has_new_figures(line, seen.versions):
                    return True
                seen.covered.update(covered)
                seen.versions.append(line)
                return False
        self._seen.append(_Wording(document, words, set(covered), [line]))
        self._all_words |= words
        return False


# Ranking the passages and describing the hits both ask about the same lines.
@lru_cache(maxsize=256)
def _words_of(line: str) -> frozenset[str]:
    return frozenset((_LONG_ASCII_WORD if line.isascii() else _LONG_WORD).findall(line))


def _has_new_figures(line: str, versions: list[str]) -> bool:
    if len(versions) >= _MOST_VERSIONS:
        return False
    return bool(set(_LONG_NUMBER.findall(line)).difference(*map(_LONG_NUMBER.findall, versions)))
