"""Says how far an answer is from a key that is a number, a range, a list, a date or words."""

import math
import re
from functools import lru_cache

from evaluators.scoring.rules.amounts import (
    DIRECTION,
    DOWNWARD,
    Amount,
    amounts_in,
    for_amounts,
    relative_error,
)
from evaluators.scoring.rules.dates import MOMENT, read_moment
from evaluators.scoring.rules.labels import label_of
from evaluators.scoring.rules.sentences import LIST_MARKER, answering_sentence
from evaluators.scoring.rules.words import FISCAL_YEAR, gives_words

_ROUGHLY = r"(?:about|around|approx(?:imately|\.)?|roughly|nearly|[~≈])"
_BEFORE_A_KEY = re.compile(rf"(?:(?:an? )?{DIRECTION} (?:by |of )?)?(?:{_ROUGHLY} ?)?")
_AFTER_A_KEY = re.compile(r"(?: ?[x°]|[ /-](?!or )[^\d,;]*)?\.?")
_ACCOUNTING = re.compile(r"([$€£¥₹]?) ?\(([$€£¥₹]? ?[\d.,]+ ?(?:%|[a-z]+illion)?)\)")
_MONEY_IN_BRACKETS = re.compile(r"([$€£¥₹]) ?\(([\d.,]+)\)")
_SIGN_APART = re.compile(r"^- (?=[$€£¥₹]?[\d.]\S*(?: \w+)?$)|^([\d.,]+)-$")
_RANGE_JOINT = re.compile(r" ?- ?| (?:to|and|through) ")
_ASIDE = re.compile(r"(?<!\^)\([^()]*\)|\[[^\[\]]*\]")
# Numbers that are not the answer: "page 60", digits in a file name, the start in "from 30 to 42", "2 decimal
# places", and a margin of error.
_REFERENCE = re.compile(
    r"\b(?:pages?|pp?\.|lines?|section|table|note|item|figure|step|exhibit|clause|fy) ?\d+(?:[-.]\d+)*"
    r"|(?<!\S)\S+\.(?:pdf|txt|md|html?|csv|docx|xlsx|pptx|json)\b"
    r"|\bfrom (?!\d{4} )\S*\d\S*(?: [a-z]+)?(?: in \d+)? (?=to )"
    r"|\d+ (?:decimal|significant)\b"
    r"|(?<=[\d%]) ?(?:±|\+/-) ?[\d.]*\d"
)
# In a calculation, the result comes after these words and signs.
_TURN = re.compile(r"[=≈→]|\b(?:but|so|therefore|thus|hence|actually|gives|giving|equals|for a total of)\b")
# A number in a later clause, as in "42, up from 30", is a remark and not a second answer.
_CLAUSE_END = re.compile(
    r"[,;] (?=[a-z])|: | - (?=[a-z])"
    r"| (?=(?:compared|versus|vs|up from|down from|out of|because|which|while|per)\b)"
)
_OR = re.compile(r"\b(?:or|maybe|possibly|perhaps)\b")
# Before a number, these deny it, make it a bound, or make it part of a formula.
_NOT_A_VALUE = re.compile(
    r"(?:\bwhether|(?:not|n't|unable to) (?:be )?(?:determine|find|answer|tell|say|contain|provide|mention))"
    rf"[^,;:]*$|(?:\b(?:not|than|at least|at most|up to|over|under|above|below)"
    rf"|n't|[<>≤≥±*\u00d7÷]|\\sqrt|√) ?(?:{_ROUGHLY} ?)?$"
    rf"|(?:\bnot|n't) (?:an? )?{DIRECTION} (?:by |of )?$"
)
# After a number, these make it a bound or part of a formula.
_NOT_THE_WHOLE_VALUE = re.compile(r"\^|!\W*\d|\+(?! ?\d)| or (?:more|less|fewer)\b| ?(?:\\?pi\b|π|\\sqrt|√)")
_ASKS_FOR_A_SIGN = re.compile(r"\b(?:change|growth|increase|income(?! tax)|profit|earnings|return|margin)\b")
# As in "10 Downing Street".
_NAME_AFTER_A_NUMBER = re.compile(r"\d ([A-Z][a-z]+)")
_BARE_ORDINAL = re.compile(r"^(?:the )?(\d+)(?:st|nd|rd|th)\b(?: \w+)?\.?$")
# A fast path: most answers are a bare number, and need no search for the answering sentence.
_ONLY_DIGITS = re.compile(r"-?[0-9][0-9,]{0,30}(?:\.[0-9]{1,30})?%?")
_OUT_OF = re.compile(r"(?<=\d) out of (?=\d)|(?<=(?<![\d.,])\d) in (?=\d)(?!(?:19|20)\d\d)")
_NOTHING = re.compile(r"(?:none|nil|nothing)(?:$|[.,;]| - )")
_ASKS_FOR_A_YEAR = re.compile(r"\b(?:(?:what|which) (?:\w+ )?year|when)\b", re.IGNORECASE)
_BEFORE_A_YEAR = re.compile(
    r"(?:\b(?:in|for|of|fiscal|years?|the|during|since|from|between|end|q[1-4])"
    r"|\d{4}(?:,|,? and| to)) $|\d{4}-$"
)
_ASKS_FOR_A_PART = re.compile(r"\b(?:what|which) (page|line|section|table|note|item|figure|step|clause)\b")
_COUNTED = re.compile(r"\bhow many (.*)")
_BARE_LENGTH = 20
_DIGIT = re.compile(r"\d")
# The separators between a list's entries. A comma before three digits groups thousands instead.
_ENTRY_END = re.compile(r"[;,\n]\s+(?:and )?|[;\n]| and |,(?!\d{3}(?!\d))| \((?=[^()]*\)$)")
_ENCLOSED = re.compile(r"[\[({](.*)[\])}]\.?", re.DOTALL)
# Words before a list, as in "The totals are".
_LIST_LEAD = re.compile(r"[^\n\[]*?(?:\b(?:are|were|is|was):?\s+|:\s*\n|: (?=\[))")


def answer_error(key: str, answer: str, question: str) -> float:
    """Returns the largest relative error among the numbers, or infinity if anything else differs."""
    if key == answer:
        return 0.0
    if not read_moment(key):
        if wanted := key_amount(key):
            names = {name[1] for text in (key, answer) if (name := _NAME_AFTER_A_NUMBER.search(text))}
            is_another_name = len(names) > 1 and not (wanted.unit or wanted.scale)
            return math.inf if is_another_name else _amount_error(wanted, answer, question)
        if ends := _range(for_amounts(key), whole=True):
            given = _range(for_amounts(_sentence(answer, question)), whole=False)
            pairs = zip(ends, given, strict=False)
            return max((relative_error(*pair, question) for pair in pairs), default=math.inf)
        if len(entries := _entries(key)) > 1 and (key[0] == "[" or any(map(key_amount, entries))):
            return _list_error(entries, answer, question)
        if key[0] == "[" and len(entries) == 1 and entries[0] != key:
            return answer_error(entries[0], answer, question)
    return 0.0 if gives_words(key, answer, question) else math.inf


@lru_cache(maxsize=4096)
def key_amount(key: str) -> Amount | None:
    """Parses a key that is a single number, optionally with a unit. Returns `None` for any other key."""
    text = _with_signs(for_amounts(key))
    found = amounts_in(text)
    if len(found) != 1 or not _BEFORE_A_KEY.fullmatch(text, 0, found[0].start):
        return None
    # A number word that begins a name, as in "Seven Samurai", is not an amount.
    is_name = not any(map(str.isdigit, key)) and found[0].end < len(text) and not found[0].unit
    return found[0] if _AFTER_A_KEY.fullmatch(text, found[0].end) and not is_name else None


def _with_signs(text: str) -> str:
    """Rewrites accounting negatives, "(5)" and "5-", with a leading minus."""
    return _SIGN_APART.sub(r"-\1", _ACCOUNTING.sub(r"-\1\2", text))


def _sentence(answer: str, question: str, is_year: bool = False) -> str:
    def has_news(text: str) -> bool:
        return bool(_candidates(_without_references(text, is_year), question, is_year))

    return answering_sentence(answer, question, has_news) or answering_sentence(
        answer, question, _DIGIT.search
    )


def _without_references(sentence: str, is_year: bool) -> str:
    text = _MONEY_IN_BRACKETS.sub(
        r"-\1\2", _REFERENCE.sub(" ", _BARE_ORDINAL.sub(r"\1", for_amounts(sentence)))
    )
    return MOMENT.sub(lambda date: " ".join(re.findall(r"\d{4}", date[0])) if is_year else " ", text)


def _amount_error(key: Amount, answer: str, question: str) -> float:
    is_year = key.may_be_a_year and bool(_ASKS_FOR_A_YEAR.search(question))
    if not (_ONLY_DIGITS.fullmatch(answer) and len(claimed := amounts_in(answer)) == 1):
        text = _OUT_OF.sub("/", answer) if 0 < key.number < 1 else answer
        text = FISCAL_YEAR.sub("", text) if key.may_be_a_year and (is_year or " " not in text) else text
        # If the question asks for a page, "page 47" is the answer and not a reference.
        if part := _ASKS_FOR_A_PART.search(question.lower()):
            text = re.sub(rf"(?i)\b{part[1]} (?=\d)", "", text)
        claimed = _claimed(_sentence(text, question, is_year), question, is_year)
    if not claimed:
        return 0.0 if key.number == 0 and _NOTHING.match(for_amounts(answer)) else math.inf
    # "It fell by 3.5" means -3.5, unless the question already mentions a fall.
    asked = question.lower()
    if key.number < 0 or (_ASKS_FOR_A_SIGN.search(asked) and not DOWNWARD.search(asked)):
        key, *claimed = (
            each._replace(number=-abs(each.number)) if each.direction < 0 else each
            for each in (key, *claimed)
        )
    elif key.direction < 0:
        claimed = [each._replace(number=abs(each.number)) for each in claimed]
    errors = [relative_error(key, each, question) for each in claimed]
    is_one_claim = all(relative_error(claimed[0], each, "") == 0 for each in claimed[1:])
    return math.inf if (is_year and max(errors)) or not is_one_claim else max(errors)


def _claimed(sentence: str, question: str, is_year: bool) -> list[Amount]:
    """Returns the amounts that a sentence gives as its answer, without dates, references and comparisons."""
    text = _without_references(sentence, is_year)
    bare = _ASIDE.sub(lambda aside: f" {aside[0]}" if _OR.match(aside[0], 1) else " ", text)
    if not _candidates(bare, question, is_year):
        bare = _with_signs(text)
    # After "=", "so" or "but" comes the result.
    parts = [part for part in _TURN.split(bare) if _candidates(part, question, is_year)]
    if not (found := _candidates(bare := parts[-1] if parts else bare, question, is_year, at_least_one=True)):
        return []
    # In "240 patients at 12 sites", the question's "how many ..." decides which number is meant.
    if (counted := _COUNTED.search(question.lower())) and not _OR.search(bare):
        wanted = label_of(counted[1])[:2]
        found = [each for each in found if set(each.label) & set(wanted)] or found
    first, *others = found
    if _NOT_A_VALUE.search(bare[: first.start]) or _NOT_THE_WHOLE_VALUE.match(bare, first.end):
        return []

    def is_rival(other: Amount) -> bool:
        if _OR.search(bare, first.end, other.start):
            return other.unit == first.unit or not other.unit or not first.unit
        return not _CLAUSE_END.search(bare, first.end, other.start + 1)

    return [first, *filter(is_rival, others)]


def _candidates(text: str, question: str, is_year: bool, at_least_one: bool = False) -> list[Amount]:
    """Returns the possible answers. Years and the question's own numbers count only in very short texts."""
    found = amounts_in(text)
    if is_year:
        found = [each for each in found if each.may_be_a_year] or found
    if len(found) < 2 and len(text) <= _BARE_LENGTH:
        return found
    given = _numbers_of(question)
    fresh = [
        each
        for each in found
        if (each[:3] not in given and (is_year or not _dates_something(each, text)))
        or _OR.search(text, max(each.start - 4, 0), each.end + 4)
    ]
    return fresh or (found if at_least_one else [])


def _dates_something(amount: Amount, text: str) -> bool:
    if not (amount.may_be_a_year and amount.number >= 1800):
        return False
    return text.startswith(":", amount.end) or bool(
        _BEFORE_A_YEAR.search(text, max(amount.start - 20, 0), amount.start)
    )


@lru_cache(maxsize=256)
def _numbers_of(question: str) -> frozenset[object]:
    return frozenset(each[:3] for each in amounts_in(for_amounts(question)))


def _range(text: str, *, whole: bool) -> list[Amount]:
    """Returns both ends of a range such as "4-6 weeks", each with the scale and unit.

    With `whole`, the text must be that range and nothing else.
    """
    found = amounts_in(text := _ASIDE.sub(" ", text))
    if len(found) != 2 or not (joint := _RANGE_JOINT.fullmatch(text, found[0].end, found[1].start)):
        return []
    low, high = found
    if whole and (
        text[: low.start] != ("between " if joint[0] == " and " else "") or low.number >= high.number
    ):
        return []
    scale, unit = low.scale or high.scale, low.unit or high.unit
    return [low._replace(scale=scale, unit=unit), high._replace(unit=high.unit or unit)]


def _entries(text: str) -> list[str]:
    if enclosed := _ENCLOSED.fullmatch(text):
        text = enclosed[1]
    # The comma in "May 1, 2023" does not separate entries.
    text = MOMENT.sub(lambda date: date[0].replace(",", ""), LIST_MARKER.sub("", text))
    entries = [entry.strip(" '\"") for entry in _ENTRY_END.split(text)]
    return [entry if "(" in entry else entry.removesuffix(")") for entry in entries if entry]


def _list_error(entries: list[str], answer: str, question: str) -> float:
    """Compares lists in order, reading spaces and bare commas both as separators and as digit groups."""
    listed = answer[lead.end() :] if (lead := _LIST_LEAD.match(answer)) else answer
    spaced = ", ".join(listed.replace("|", " ").split()) if "," not in listed else listed.replace(",", ", ")
    for text in (answer, listed, spaced, answer.rpartition("\n")[2]):
        if len(given := _entries(text)) == len(entries):
            errors = [answer_error(*pair, question) for pair in zip(entries, given, strict=True)]
            if max(errors) < math.inf:
                return max(errors)
    return math.inf
