"""Reads dates and times of day."""

import re
from datetime import datetime
from functools import lru_cache

from evaluators.scoring.rules.sentences import answering_sentence

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t(?:ember)?)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)(?![a-z])\.?"
)
_DAY = r"[0-3]?\d(?:st|nd|rd|th)?(?!\d)"
_YEAR = r"[12]\d{3}(?!\d)"
# The alternatives are: year first; all digits with the year last; day first; month name first; no day.
_DATE = "|".join(
    [
        rf"{_YEAR}(?:-\d\d?-|/\d\d?/|\.\d\d?\.|-{_MONTH}-)\d\d?|{_YEAR}年\d\d?月(?:\d\d?日)?",
        rf"(?:\d\d?/\d\d?/|\d\d?-\d\d?-|\d\d?\.\d\d?\.){_YEAR}|\d\d?/\d\d?/\d\d|{_DAY}-{_MONTH}-\d\d",
        rf"{_DAY}\.?(?: of |[ -]){_MONTH}(?:(?:,? |-){_YEAR})?",
        rf"{_MONTH} (?:the )?{_DAY}(?:,? ?{_YEAR})?|{_MONTH}(?: of |,? |-){_YEAR}",
        rf"{_YEAR}-(?:0[1-9]|1[0-2])|(?:0[1-9]|1[0-2])/{_YEAR}",
    ]
)
_TIME = r"\d\d?(?::[0-5]\d){1,2}(?: ?[ap]\.?m\b\.?)?|\d\d? ?[ap]\.?m\b\.?"
MOMENT = re.compile(
    rf"(?<![\w.:/])(?:(?:{_DATE})(?:(?:T|,? | at )(?:{_TIME})Z?)?|{_TIME})(?![\d/]|[.,]\d)", re.IGNORECASE
)
# A date such as 01/02/2024, which can be read in two ways.
DAY_OR_MONTH_FIRST = re.compile(r"^0?([1-9]|1[0-2])[/-](?!0?\1[/-])0?(?:[1-9]|1[0-2])[/-](?:\d\d){1,2}$")
_WITHOUT_DASHES = re.compile(r"^((?:19|20)\d\d)([01]\d)([0-3]\d)$")
_MIDNIGHT = re.compile(r"(?<=\d)[T ]00:00(?::00)?Z?$")
_DOUBT = re.compile(r"\b(?:or|not|before|after|between)\b|n't\b", re.IGNORECASE)
_PARTS = ("year", "month", "day", "hour", "minute")

# A date or time, with only the parts that were written, such as {"year": 2023, "month": 5}.
Moment = dict[str, int]


@lru_cache(maxsize=4096)
def read_moment(text: str) -> Moment | None:
    """Parses a text that is entirely a date or time. Both 05/01/2023 and 01.05.2023 mean May 1."""
    if not MOMENT.fullmatch(text):
        return None
    from dateutil import parser

    text = re.sub("[年月日]", "-", _MIDNIGHT.sub("", text)).rstrip("-").replace(" the ", " ")
    is_day_first = bool(re.match(r"\d\d?\.", text))
    try:
        # Parsing with two different defaults reveals which parts were written: only those agree.
        one, other = (
            parser.parse(text, default=default, dayfirst=is_day_first, ignoretz=True)
            for default in (datetime(2000, 1, 1, 0), datetime(2004, 3, 3, 3))
        )
    except (ValueError, OverflowError):
        return None
    written = {part: getattr(one, part) for part in _PARTS if getattr(one, part) == getattr(other, part)}
    return written if "hour" in written else {part: written[part] for part in written.keys() - {"minute"}}


def gives_moment(key: Moment, answer: str, question: str) -> bool:
    """Whether the answer gives the key's date, or a more exact one. Dates from the question are ignored."""
    sentence = answering_sentence(_WITHOUT_DASHES.sub(r"\1-\2-\3", answer), question, MOMENT.search)
    found = list(MOMENT.finditer(sentence))
    found = [each for each in found if each[0] not in question] or found
    found = [each for each in found if key.keys() & (read_moment(each[0]) or {}).keys()]
    if not found or _DOUBT.search(sentence, max(found[0].start() - 12, 0), found[-1].end()):
        return False
    # Dates with no words between them are a list or a range.
    if len(found) > 1 and len(sentence[found[0].end() : found[1].start()].split()) < 2:
        return False
    return key.items() <= (read_moment(found[0][0]) or {}).items()
