"""Reads numbers with their signs, scales and units, and says how far one is from another."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from evaluators.scoring.rules.labels import Label, label_of, labels_differ, rate_of
from evaluators.scoring.rules.units import SCALES, UNITS, Unit
from evaluators.scoring.rules.words import TYPOGRAPHY, in_digits


def _any_of(names: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(names, key=len, reverse=True)))


_CURRENCY = r"(?:us)?\$|[€£¥₹]|usd|eur|gbp|jpy|cny|rmb|inr|chf"
_DIGITS = "|".join(
    [
        r"(?P<comma_groups>[1-9]\d{0,2}(?:,\d\d){0,9}(?:,\d{3}){1,30}(?:\.\d{1,99})?)",
        r"(?P<other_groups>[1-9]\d{0,2}(?:[ '_]\d{3}){1,30}(?:[.,]\d{1,99})?)",
        r"(?P<point_groups>[1-9]\d{0,2}(?:(?:\.\d{3}){2,30}(?:,\d{1,99})?|\.\d{3},\d{1,99}))",
        r"(?:(?P<whole>\d{1,9}) (?:and )?)?(?P<over>\d{1,99}) ?/ ?(?P<under>[1-9]\d{0,99})(?![.,]\d)",
        r"(?P<plain>\d{1,300}(?:\.\d{1,300}|,\d{1,99}(?![.,]\d))?|\.\d{1,300})",
    ]
)
# Matches a sign, a currency, digits, an exponent, a scale and a unit. It skips digits in a name, as in Q3.
_AMOUNT = re.compile(
    rf"(?<![a-z\d_.^])(?<![a-z^]-)(?P<sign>(?<![%)])-|minus |negative |(?P<plus>^\+ |\+|plus |positive ))?"
    rf"(?:(?P<currency>{_CURRENCY}) ?(?P<late_sign>-)?)?"
    rf"(?:(?P<ten>10\^\(?(?P<power>[-+]?\d{{1,3}})\)?)|(?:{_DIGITS})(?!\d)"
    r"(?:(?:e| ?[x\u00d7*·] ?10(?:\^|\*\*)\(?)(?P<exponent>[-+]?\d{1,3})\)?)?)"
    rf"(?: ?(?P<scale>{_any_of(SCALES)})s?(?![a-z\d^]|/[sh]|\.[a-z]\b))?"
    rf"(?:[ -]?(?P<day_kind>(?:calendar|business|working|trading) )?(?P<unit>{_any_of(UNITS)})s?(?![a-z]))?"
)
_RAISED = re.compile("[⁺⁻]?[⁰¹²³⁴-⁹]+")
# A long dash before a number is its sign, unless it stands between words.
_DASH_AS_A_SIGN = re.compile(r"^[\u2013\u2014\u2212] ?(?=[$€£]?\.?\d)|(?<=[ (=$])\u2014(?=\.?\d)")
_VULGAR_FRACTION = re.compile(r"(?<=\d)(?=[¼-¾⅐-⅞])")
_FRACTION_WORDS = {"half": 2, "halve": 2, "third": 3, "quarter": 4, "fourth": 4, "fifth": 5, "tenth": 10}
_FRACTION_IN_WORDS = re.compile(
    rf"\b(a|one|two|three|four)[ -]({_any_of(_FRACTION_WORDS)})s?\b(?= of| [mb]illion|\W*$)"
)
_HALF_OR_DOZEN = re.compile(r"^half(?=\W*$)|(?<=and )a half\b|\b(?:a|one) dozen\b")
_SCALE_ALONE = re.compile(r"(?<=\d) (thousand|[mbt]r?illion)|\ba (?=hundred|thousand|[mbt]r?illion)")
# `alpha2digit` turns "one point five million" into "1.5 1000000". This matches the second part.
_SCALE_IN_DIGITS = re.compile(r"(?:(?<=\.\d)|(?<=\.\d\d)) 1((?:000){2,4})\b")
_AND_A_HALF = re.compile(r"\b(?:an?|one) (\w+) and a half\b")
_HALF_A = re.compile(r"\bhalf an? (?=\w)")
# Words that give the number beside them a direction. In "fell to 5", the 5 has none.
_DOWN = (
    r"fell|fall(?:en|s)?|drop(?:ped|s)?|declin\w+|decreas\w+|down|loss|lost|lower|reduc\w+|deficit|outflow"
    r"|shr[aui]nk|falling|dropping|dipped|slid|slipped|plunged|less\b|fewer|contract(?:ed|ion)|cut\b"
    r"|dip\b|sank|slumped|tumbled|plummeted|lowered|shortfall|smaller"
)
_UP = (
    r"rose|ris(?:e[ns]?|ing)|gr[eo]wn?|grow(?:th|s|ing)|increas\w+|up|gain(?:ed|s)?|higher|profit|surplus"
    r"|inflow|climbed|jump(?:ed)?|surged?|soared|more|expan(?:ded|sion)|hike|larger|greater"
)
DIRECTION = rf"\b(?:(?P<down>{_DOWN})|{_UP})\b"
_DIRECTION_BEFORE = re.compile(
    rf"(?P<subject>(?:^|[,;:] )(?:the|an?|its) (?:\w+ )?)?{DIRECTION}"
    r"(?(subject)(?: (?:in|of|for) [^,;:]{1,40}?(?= of| was| is))?)"
    # Other words may come before "by", as in "rose last year by 5", unless one is a nearer direction.
    rf"(?:(?: (?!(?:{_DOWN}|{_UP})\b)[^ ,;:]+)+ by)?"
    r"(?: (?:by|of|was|is|about|around|approximately|roughly|\w+ly))*:? ~?$"
)
# Before a number, "below" and "above" make it a bound instead.
_DIRECTION_AFTER = re.compile(
    rf" (?:net |yoy |year-over-year )?(?:(?P<down>{_DOWN}|below)|{_UP}|above)\b(?! from)"
)
# As in "5% (decrease)" and "5%, a decrease".
_DIRECTION_AS_A_REMARK = re.compile(
    rf"(?:(?<=[\d%])|(?<=illion))(?: \((?:an? )?|, an? )({DIRECTION})(?:\)|(?=\.?$))"
)
_ARROW = re.compile(" ?(?:(?P<down>[↓▼])|[↑▲]) ?")
DOWNWARD = re.compile(rf"\b(?:{_DOWN})")
_ASKED_UNIT = re.compile(rf"\b(?:how many|in) (?:({_any_of(UNITS)})s|(feet|inches|[kcm][mgl]))\b(?! per|/)")
# How many characters before and after a number are searched for the words that describe it.
_NEARBY = 80
_LETTER = re.compile("[a-z]{3}")
_ASKED_SCALE = re.compile(r"\b(thousand|million|billion|trillion|lakh|crore)s?\b|[$€£] ?(k|mm?|bn?)\b")


class Amount(NamedTuple):
    # The number as written, before its scale and unit are applied.
    number: Fraction
    scale: int | None
    unit: Unit | None
    start: int
    end: int
    # Whether it is written as four digits and nothing else.
    may_be_a_year: bool
    # What it counts: "apples", or the name of its unit.
    label: Label
    # Words that qualify it, such as "business" in "business days", or "hour" in "per hour".
    terms: Label
    # -1 for a fall or a loss; 1 for a rise, a gain or an explicit plus sign; otherwise 0.
    direction: int
    # The scale that its unit's letter could also mean, as in "1.2 M" and "300 K".
    scale_of_letter: int | None


def for_amounts(text: str) -> str:
    """Normalises text for `amounts_in`: lower case, ASCII digits and signs, and number words as digits."""
    if not text.isascii():
        text = _ARROW.sub(lambda arrow: " down " if arrow["down"] else " up ", _DASH_AS_A_SIGN.sub("-", text))
        text = _RAISED.sub(r"^\g<0>", _VULGAR_FRACTION.sub(" ", text.replace("\u2014", " - ")))
        text = unicodedata.normalize("NFKC", text).translate(TYPOGRAPHY).replace("\u2044", "/")
    text = text.lower().strip()
    if not _LETTER.search(text):
        return text
    text = _DIRECTION_AS_A_REMARK.sub(r" \1", text)
    text = _HALF_A.sub("0.5 ", _AND_A_HALF.sub(r"1.5 \1", text))
    text = _FRACTION_IN_WORDS.sub(
        lambda parts: f"{in_digits(parts[1]).replace('a', '1')}/{_FRACTION_WORDS[parts[2]]}",
        _HALF_OR_DOZEN.sub(lambda word: "12" if "dozen" in word[0] else "1/2", text),
    )
    # The library would turn "1.2 million" into two numbers, so such a scale is joined to its digits first.
    text = in_digits(_SCALE_ALONE.sub(lambda scale: scale[1] or "one ", text))
    return _SCALE_IN_DIGITS.sub(lambda zeros: f"e{len(zeros[1])}", text) if "1000" in text else text


def amounts_in(text: str) -> list[Amount]:
    """Finds the amounts in the output of `for_amounts`. "2 hours and 30 minutes" is one amount."""
    amounts: list[Amount] = []
    for amount in _single_amounts(text):
        if amounts and (rest := _rest_of(amounts[-1], amount, text)):
            amounts[-1] = amounts[-1]._replace(number=amounts[-1].number + rest, end=amount.end)
        else:
            amounts.append(amount)
    return amounts


def _rest_of(first: Amount, second: Amount, text: str) -> Fraction | None:
    """Converts `second` to the unit of `first` if it continues it, as "30 minutes" continues "2 hours"."""
    if not (first.unit and second.unit and text[first.end : second.start] in (" ", " and ")):
        return None
    rest = second.number * second.unit.size / first.unit.size
    is_smaller_unit = first.unit.kind == second.unit.kind and second.unit.size < first.unit.size
    return rest if is_smaller_unit and rest < 1 else None


def _single_amounts(text: str) -> Iterator[Amount]:
    for found in _AMOUNT.finditer(text):
        # Skip ordinals, and names such as 10-K.
        if text[found.end() : found.end() + 2] in ("st", "nd", "rd", "th", "-q") or found[0].endswith("-k"):
            continue
        number, scale, unit = _number(found), found["scale"], found["unit"] or found["currency"]
        if found["late_sign"] or (found["sign"] and not found["plus"]):
            number = -number
        # "5 m" is a length, and "$5 m" and "5m dollars" are money.
        letter = None
        if scale in UNITS and not unit and text[found.start("scale") - 1] == " ":
            scale, unit, letter = None, scale, scale
        is_year = len(found[0]) == 4 and found[0].isdigit() and 1000 <= number <= 2100
        before, after = text[max(found.start() - _NEARBY, 0) : found.start()], text[found.end() :][:_NEARBY]
        word = _DIRECTION_AFTER.match(after) or _DIRECTION_BEFORE.search(before)
        yield Amount(
            number,
            SCALES.get(scale or ""),
            UNITS.get(unit),
            *found.span(),
            is_year,
            label=label_of(unit if unit and not found["currency"] else "" if unit or word else after),
            terms=label_of(found["day_kind"] or "") + rate_of(after),
            direction=-1 if word and (word["down"] or number < 0) else 1 if word or found["plus"] else 0,
            scale_of_letter=SCALES.get(letter or ""),
        )


def _number(found: re.Match[str]) -> Fraction:
    if found["ten"]:
        return Fraction(10) ** int(found["power"])
    if found["over"]:
        number = int(found["whole"] or 0) + Fraction(int(found["over"]), int(found["under"]))
    elif digits := found["comma_groups"]:
        number = Fraction(Decimal(digits.replace(",", "")))
    else:
        digits = found["plain"] or re.sub("[ '_]", "", found["other_groups"] or "")
        number = Fraction(Decimal((digits or found["point_groups"].replace(".", "")).replace(",", ".")))
    return number * Fraction(10) ** int(found["exponent"]) if found["exponent"] else number


def relative_error(key: Amount, given: Amount, question: str) -> float:
    """Returns the relative error, or infinity if the amounts measure different things or move oppositely."""
    if key.direction * given.direction < 0 or labels_differ(key.terms, given.terms):
        return math.inf
    if not (key.unit and given.unit) and labels_differ(key.label, given.label):
        errors = []
    else:
        errors = [_error_of_values(key, given, question)]
    for one, other in ((_as_scaled(key, given), given), (key, _as_scaled(given, key))):
        if one and other and not labels_differ(one.label, other.label):
            errors.append(_error_of_values(one, other, question))
    return min(errors, default=math.inf)


def _as_scaled(amount: Amount, other: Amount) -> Amount | None:
    """Rereads "1.2 M" as 1.2 million, unless the other amount shows that the letter is a unit."""
    if not amount.scale_of_letter or (other.unit and amount.unit and other.unit.kind == amount.unit.kind):
        return None
    return amount._replace(scale=amount.scale_of_letter, unit=None, label=())


def _error_of_values(key: Amount, given: Amount, question: str) -> float:
    # A key without a unit is assumed to be in the unit that the question asks for.
    if not key.unit and given.unit and (asked_unit := _unit_named(question, given.unit.kind)):
        key = key._replace(unit=asked_unit)
    if key[:3] == given[:3]:
        return 0.0
    wanted, offered = [key.number * (key.scale or 1)], [given.number * (given.scale or 1)]
    asked = _scales_named(question)
    if key.scale and not given.scale and (key.scale in asked or not asked):
        # An answer may omit the key's scale, just as it may omit its unit.
        offered.append(given.number * key.scale)
    elif key.scale and not given.scale:
        offered += [given.number * scale for scale in asked]
    elif not key.scale:
        wanted += [key.number * scale for scale in asked]

    if key.unit and given.unit:
        if key.unit.kind != given.unit.kind:
            return math.inf
        offered = [each * given.unit.size / key.unit.size for each in offered]
    elif (unit := key.unit or given.unit) and unit.kind == "share":
        # 12.5% may be written as 12.5 or as 0.125.
        shares = wanted if key.unit else offered
        shares.append(shares[0] * unit.size)
    return min(_error(one, other) for one in wanted for other in offered)


@lru_cache(maxsize=256)
def _unit_named(question: str, kind: str) -> Unit | None:
    """Returns the unit that the question asks for. Percent is ignored, as its keys are often fractions."""
    units = {UNITS[plural or other] for plural, other in _ASKED_UNIT.findall(question.lower())}
    return units.pop() if len(units) == 1 and kind != "share" and next(iter(units)).kind == kind else None


@lru_cache(maxsize=256)
def _scales_named(question: str) -> frozenset[int]:
    return frozenset(SCALES[word or letter] for word, letter in _ASKED_SCALE.findall(question.lower()))


def _error(wanted: Fraction, offered: Fraction) -> float:
    if wanted == offered:
        return 0.0
    # The bounds keep a float from rounding to zero or overflowing.
    return (
        max(float(min(abs((offered - wanted) / wanted), Fraction(10))), math.ulp(0)) if wanted else math.inf
    )
