"""Compares short answers in words."""

import re
import unicodedata
from functools import lru_cache

from anyascii import anyascii
from text_to_num import alpha2digit

from evaluators.scoring.rules.dates import DAY_OR_MONTH_FIRST, gives_moment, read_moment
from evaluators.scoring.rules.sentences import LIST_MARKER, answering_sentence

TYPOGRAPHY = str.maketrans("\u2010\u2011\u2012\u2013\u2014\u2212\u2018\u2019\u201c\u201d", "------''\"\"")
# Only Latin letters lose their accents, because in other scripts a mark often makes a different letter.
_ACCENTED = re.compile("[\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u024f\u0300-\u036f\u1e00-\u1eff]+")
_LONG_DASH = re.compile(" ?\u2014 ?")
_THOUSANDS_COMMA = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
# Marks stay where they can carry meaning, as in -5, 3.5, 1:2, C++ and A-.
_IGNORED = re.compile(r"['`]|(?<=\b[a-z])\. (?=[a-z]\.)|\.(?!\d)")
_MARK = r"[,;:!?\"*_()\[\]¿¡«»\u3001\u3002]"
_WORD_BREAK = re.compile(rf",|&| - |(?<!\d){_MARK}|{_MARK}(?!\d)|(?<=[^\W\d])-(?=\w)")
# Matches a leading article or title. The letter in "A, B", "A-1" or "A or B" is not an article.
_ARTICLE = re.compile(r"^\W*(?:the|an|(?:mr|mrs|dr|prof)\.?|a(?! +(?:\w|and|or)\b)) +(?=\W*\w)")
_RATIO = re.compile(r"(?<=\d) (?::|to) (?=\d)")
_QUARTER = re.compile(r"\b([1-4])(?:(?:st|nd|rd|th)[ -]quarter|q)\b")
_YEAR_THEN_QUARTER = re.compile(r"\b(\d{4})[ -]?(q[1-4])\b")
FISCAL_YEAR = re.compile(r"\b(?:fy ?|fiscal (?:year )?)(?=\d{4})", re.IGNORECASE)
_SHORT_FORMS = {"saint": "st", "mount": "mt", "fort": "ft", "versus": "v", "vs": "v"}
_ASKS_FOR_A_PLACE = re.compile(r"\b(?:where|city|town|village|capital|place|birthplace)\b", re.IGNORECASE)
# As in "Paris, France". A third name would make it a list.
_ITS_REGION = re.compile(r"^([^,]*\w), (?:the )?[A-Z][\w.]*(?: [A-Z][\w.]*){0,2}$")
_ITS_YEAR = re.compile(r",? in \d{4}\W*$")
_FILLERS = frozenset({"and", "of"})
_ASIDE = re.compile(r" \((?!or\b)[^()]*\)")
_REASON = re.compile(r",? (?:because|since)\b|, (?:which|who|as|not|with|according)\b| - ")
# "No, it ends" counts as no. "No idea" and "Yes, no" do not.
_YES_OR_NO = re.compile(
    r"(yes|no|true|false)(?:[.,;:!\n]| - | (?=(?:it|they|he|she|there)\b))"
    r"(?!\W*(?:(?:and|or) )?(?:yes|no|true|false)\W*$)"
)
_SAME_VERDICT = {"true": "yes", "false": "no"}
_VERBS = r"is|was|are|were"
# The words around an answer in "The capital is Paris" and in "Paris is the capital".
_BEFORE_THE_ANSWER = re.compile(rf"(?:\b(?:{_VERBS}|be|by|in|on|at|called|named)|:|'s) ")
_AFTER_THE_ANSWER = re.compile(rf" (?:{_VERBS}|has|had|wrote|won|[a-z]{{3,}}ed) ")
_DOUBT = re.compile(
    r"\b(?:not|no|never|neither|nor|or|but|than|except|unlike|incorrect|wrong|whether)\b|n't\b"
)


def gives_words(key: str, answer: str, question: str) -> bool:
    """Whether the answer is the key, alone or as the subject or the end of a plain sentence."""
    wanted = words(key)
    if wanted == words(answer):
        return True
    if (moment := read_moment(key)) and not DAY_OR_MONTH_FIRST.fullmatch(key):
        return gives_moment(moment, in_digits(answer.translate(TYPOGRAPHY)), question)
    text = _plain(answer)
    if len(wanted) == 1 and (verdict := _SAME_VERDICT.get(wanted[0], wanted[0])) in ("yes", "no"):
        given = _YES_OR_NO.match(f"{text}.")
        return given is not None and _SAME_VERDICT.get(given[1], given[1]) == verdict
    sentence = answering_sentence(answer, question, str.strip)
    claim = _REASON.split(_ASIDE.sub("", _plain(sentence)))[0]
    claims = {claim, _ITS_YEAR.sub("", claim)}
    if _ASKS_FOR_A_PLACE.search(question) and (place := _ITS_REGION.match(sentence)):
        claims.add(_plain(place[1]))
    return any(_claims(wanted, each) for each in claims)


def _claims(wanted: tuple[str, ...], claim: str) -> bool:
    if wanted == words(claim):
        return True
    frames = [(claim[mark.end() :], claim[: mark.end()]) for mark in _BEFORE_THE_ANSWER.finditer(claim)]
    frames += [(claim[: mark.start()], claim[mark.start() :]) for mark in _AFTER_THE_ANSWER.finditer(claim)]
    return any(wanted == words(part) and _is_plain(rest) for part, rest in frames)


def _is_plain(frame: str) -> bool:
    """Whether the words around an answer make one claim, and neither deny nor hedge it."""
    return not _DOUBT.search(frame) and len(re.findall(rf"\b(?:{_VERBS})\b", frame)) < 2


@lru_cache(maxsize=4096)
def words(text: str) -> tuple[str, ...]:
    plain = _plain(LIST_MARKER.sub("", text) if "\n" in text else text)
    bare = _ARTICLE.sub("", _THOUSANDS_COMMA.sub("", _RATIO.sub(":", in_digits(plain))))
    bare = _YEAR_THEN_QUARTER.sub(r"\2 \1", _QUARTER.sub(r"q\1", FISCAL_YEAR.sub("", bare)))
    found = [
        _SHORT_FORMS.get(word, word)
        for word in _WORD_BREAK.sub(" ", _IGNORED.sub("", bare)).split()
        if word not in _FILLERS
    ]
    # An answer that is all punctuation must not equal every other such answer.
    return tuple(found or plain.split())


def in_digits(text: str) -> str:
    """English number words become digits."""
    return str(alpha2digit(text, "en", 0))


def _plain(text: str) -> str:
    plain = unicodedata.normalize("NFKC", _LONG_DASH.sub(" - ", text)).casefold().translate(TYPOGRAPHY)
    return _ACCENTED.sub(lambda letters: anyascii(letters[0]), plain)
