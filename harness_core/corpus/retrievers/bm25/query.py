"""What a search asks for."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress
from time import strptime

import bm25s
from bm25s.stopwords import STOPWORDS_EN, STOPWORDS_EN_PLUS

from harness_core.corpus.retrievers.bm25.index import Index
from harness_core.corpus.retrievers.bm25.layout import without_filler
from harness_core.corpus.retrievers.bm25.periods import PER_YEAR, periods_in
from harness_core.corpus.retrievers.bm25.terms import (
    LOWEST_NUMBER_KEY,
    MONTH_NUMBERS,
    MONTHS,
    UNSPACED,
    Dated,
    other_forms,
    split_words,
    terms_of,
    word_key,
)

_STOP_WORDS = frozenset(STOPWORDS_EN)
_COMMON_WORDS = frozenset(STOPWORDS_EN_PLUS)
# Matches a sentence after the question that only says how to answer.
_INSTRUCTION = re.compile(
    r"(?<=[.?]\s)(?:Answer|Round|Give|Use|Report|Return|Express|Provide|Format|Output|Write|Enter|Where|If)\b"
    r"[^.?\n]*+(?!\?)"
)
_NAME_WORD = re.compile(r"[a-z]{3,}(?=.*\.)|[a-z]{5,}")
_MOST_KINDS = 3
_FISCAL_YEAR = re.compile(r"\bFY ?'?([0-9]{4}|[0-9]{2})(?![0-9])", re.IGNORECASE)
_QUOTED = re.compile(r'["“]([^"“”]*)["”]')
_PHRASE_PART = re.compile(r"(?P<number>[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]+)|\s+|.")
# Documents print these in several forms, and a model types the first.
_LOOKALIKES = {mark: f"[{marks}]" for marks in ("'\u2018\u2019", "-\u2013\u2014\u2212") for mark in marks}
_SPACED_LETTER = rf"[^\W\d_{UNSPACED}]"


@dataclass(frozen=True)
class Phrase:
    keys: tuple[int, ...]
    # The pattern expects case-folded text.
    pattern: re.Pattern[str]


@dataclass(frozen=True)
class ParsedQuery:
    words: tuple[str, ...]
    keys: tuple[int, ...]
    phrases: tuple[Phrase, ...]
    # Terms that say less about the subject: common words, dates, and instructions on how to answer.
    minor_keys: tuple[int, ...] = ()
    periods: tuple[int, ...] = ()
    # The dates by which it names documents, as in "the March 1986 issue".
    issues: tuple[int, ...] = ()
    # Those of its words that are parts of these dates.
    date_words: tuple[str, ...] = ()

    def has_phrases_in(self, text: str) -> bool:
        text = without_filler(text).casefold()
        return all(phrase.pattern.search(text) for phrase in self.phrases)


class QueryParser:
    def __init__(self, index: Index) -> None:
        self._is_plain = index.is_plain
        # Finds what the documents are called, such as "bulletin" for treasury_bulletin_1986_03.txt.
        kinds = Counter(
            word
            for name in compress(index.names, index.arrays.document_dates.tolist())
            for word in [word for word in _NAME_WORD.findall(name.lower()) if word not in MONTH_NUMBERS][-1:]
        )
        kind = "|".join(["issue", "edition", *(word for word, _ in kinds.most_common(_MOST_KINDS))])
        date = rf"(?:(?:{'|'.join(MONTH_NUMBERS)})\.?,? )?[0-9]{{4}}"
        self._issue = re.compile(rf"\b{date} (?:\w+ )?(?:{kind})\b|\b(?:{kind}) (?:of|dated) {date}\b", re.I)
        # Ranking and listing the hits both parse the same query.
        self.parse = lru_cache(maxsize=64)(self._parse)

    def _parse(self, text: str, quotes: bool) -> ParsedQuery:
        """Without `quotes`, quotation marks are only punctuation, as they are in a question."""
        text = text.encode(errors="replace").decode()
        phrases = tuple(
            Phrase(_stock_keys(phrase) if self._is_plain else _required_keys(phrase), _pattern(phrase))
            for phrase in (_QUOTED.findall(text) if quotes else ())
            if phrase.strip()
        )
        stock_keys = _stock_keys(text) if self._is_plain else ()
        text = _FISCAL_YEAR.sub(_as_year, text)
        words = _words_but(_COMMON_WORDS, _INSTRUCTION.sub("", text))
        if self._is_plain:
            return ParsedQuery(words, stock_keys, phrases)

        issues = [period for named in self._issue.findall(text) for period in periods_in(named)]
        periods = periods_in(self._issue.sub(" ", text) if issues else text)
        dates = {key for period in periods + issues for key in _date_keys(period)}
        required = tuple(key for phrase in phrases for key in phrase.keys)
        keys = dict.fromkeys(key for key in _keys(words) + required if key not in dates)
        minor_keys = dict.fromkeys(key for key in _keys(_words_but(_STOP_WORDS, text)) if key not in keys)
        minor_keys |= dict.fromkeys(key for word in words for key in other_forms(word) if key not in keys)
        date_words = tuple(word for word in words if dates.intersection(terms_of(word)))
        mentions = [period + Dated.MENTION for period in periods]
        # A word has two terms, so a number counts twice to weigh as much.
        weighed = (*keys, *(key for key in keys if key >= LOWEST_NUMBER_KEY))
        return ParsedQuery(
            words, weighed, phrases, (*minor_keys, *mentions), tuple(periods), tuple(issues), date_words
        )


def _as_year(fiscal_year: re.Match[str]) -> str:
    """FY2021 and FY21 both mean 2021, which is how tables print it."""
    digits = fiscal_year[1]
    return f"{digits if len(digits) == 4 else strptime(digits, '%y').tm_year} "


def _date_keys(period: int) -> tuple[int, ...]:
    year, month = divmod(period, PER_YEAR)
    return _keys([str(year), *MONTHS[month : month + 1]])


def _words_but(left_out: frozenset[str], text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(word for word in split_words(text) if not _is_among(left_out, word)))


def _is_among(words: frozenset[str], word: str) -> bool:
    """A word in capitals, as in "IT", "WHO" or "Series D", is a name and so is never a stop word."""
    word = word.rstrip(".,")
    return word.lower() in words and (word in "AI" or not word.isupper())


def _keys(words: tuple[str, ...] | list[str]) -> tuple[int, ...]:
    return tuple(key for word in words for key in terms_of(word))


def _required_keys(phrase: str) -> tuple[int, ...]:
    """The terms that every spelling of the phrase has. "McDonald" has `donald`, but "mcdonald" does not."""
    least = set(_keys([f"_{word}" for word in split_words(phrase.lower())]))
    return tuple(key for key in _keys(split_words(phrase)) if key in least)


def _stock_keys(text: str) -> tuple[int, ...]:
    [words] = bm25s.tokenize(text, stopwords="en", return_ids=False, show_progress=False)
    return tuple(map(word_key, words))


def _pattern(phrase: str) -> re.Pattern[str]:
    """Matches the phrase as whole words, ignoring case, line breaks and the commas in a number."""
    phrase = phrase.strip().casefold()
    parts = []
    for part in _PHRASE_PART.finditer(phrase):
        if part["number"]:
            parts.append(",?".join(part[0].replace(",", "")))
        else:
            parts.append(r"\s+" if part[0].isspace() else _LOOKALIKES.get(part[0], re.escape(part[0])))
    # The look back comes after the first character, so that `re` can skip ahead to that.
    source = "".join(parts)
    if phrase[0] in "0123456789":
        source = rf"{source[0]}(?<![0-9].)(?<![0-9]\..){source[1:]}"
    elif re.match(_SPACED_LETTER, phrase):
        source = f"{source[0]}(?<!{_SPACED_LETTER}.){source[1:]}"
    if phrase[-1] in "0123456789":
        source += r"(?![0-9]|,[0-9]{3}(?![0-9])|\.0*[1-9])"
    elif re.match(_SPACED_LETTER, phrase[-1]):
        source += f"(?!{_SPACED_LETTER})"
    return re.compile(source)
