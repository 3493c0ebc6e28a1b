"""Tells whether the words beside two numbers name different things, as in "5 apples" and "5 oranges"."""

import re

Label = tuple[str, ...]

_WORDS = re.compile(r"°?(?:[ -]?(?:[^\W\d_]|\.(?=[a-z]\.))+){1,4}")
# These words end the name of what is counted, as "in" does in "5 apples in total". A final "a" is amperes.
_LABEL_END = re.compile(
    r"\b(?:a(?= )|an|the|and|or|but|so|of|in|on|at|to|by|for|from|with|as|per|each|every|if|than|that"
    r"|which|who|when|while|because|since|after|before|during|over|across|between|is|are|was|were|has|have"
    r"|had|will|would|can|do|does|did|left|remains?|total|overall|altogether|more|less|fewer|now|today"
    r"|then|here|there|this|last|ago|old|long|x|took|came|went|got|made|won|met"
    r"|(?!working)\w{3,}(?:ed|ly|ing))\b"
)
# These nouns are so general that they match any label.
_GENERAL = frozenset(
    {"people", "person", "individual", "adult", "participant", "subject", "respondent", "member"}
    | {"item", "unit", "piece", "time", "degree", "count"}
)
_SYNONYMS = {
    **{"lb": "pound", "working": "business", "ce": "ad", "annum": "year", "buck": "dollar", "ω": "ohm"},
    **{"kid": "child", "worker": "employee", "staff": "employee"},
}
# As in "rpm" and "pcs".
_ABBREVIATION = re.compile(r"\w[^aeiouy]{0,3}")
_STEM = 5
_RATE = re.compile(r"(?: (once|twice))?(?:(?: per |/| an? | each )(?=[a-z])| (\w+ly)\b)")
_PERIODS = {"hourly": "hour", "daily": "day", "weekly": "week", "monthly": "month"}
_PERIODS |= {"quarterly": "quarter", "yearly": "year", "annually": "year"}


def label_of(text: str) -> Label:
    """Given the text after a number, returns the words that say what the number counts."""
    words = _WORDS.match(text)
    named = _LABEL_END.split(words[0].replace(".", ""))[0] if words else ""
    singular = [re.sub(r"(?<=..)s$", "", word.replace("ies", "y")) for word in re.findall(r"\w+", named)]
    return tuple(_SYNONYMS.get(word, word) for word in singular if word not in _GENERAL)


def rate_of(text: str) -> Label:
    """Given the text after a number, returns its rate, such as "hour" for "per hour" or "hourly"."""
    if not (rate := _RATE.match(text)):
        return ()
    period = label_of(_PERIODS.get(rate[2], "") if rate[2] else text[rate.end() :])
    return (rate[1], *period) if rate[1] else period


def labels_differ(one: Label, other: Label) -> bool:
    """Labels differ only if each has a word that the other lacks, so "red apples" matches "apples"."""

    def adds_a_word(label: Label, rival: Label) -> bool:
        forms = (*rival, "".join(word[0] for word in rival)) if len(rival) > 1 else rival
        return not all(any(_is_same_word(word, form) for form in forms) for word in label)

    return bool(one and other) and adds_a_word(one, other) and adds_a_word(other, one)


def _is_same_word(one: str, other: str) -> bool:
    short, long = sorted((one, other), key=len)
    return long.startswith(short[0] if _ABBREVIATION.fullmatch(short) else short[:_STEM])
