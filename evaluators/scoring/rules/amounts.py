"""Reads numbers with their signs, scales and units, and says how far one is from another."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import NamedTuple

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
        r"(?:(?P<whole>\d{1,9}) )?(?P<over>\d{1,99}) ?/ ?(?P<under>[1-9]\d{0,99})(?![.,]\d)",
        r"(?P<plain>\d{1,300}(?:\.\d{1,300}|,\d{1,99}(?![.,]\d))?|\.\d{1,300})",
    ]
)
_AMOUNT = re.compile(
    rf"(?<![a-z\d_.^])(?<![a-z]-)(?P<sign>(?<![%)])-|\+|minus |negative )?"
    rf"(?:(?P<currency>{_CURRENCY}) ?)?(?P<late_sign>-)?"
    rf"(?:(?P<ten>10\^\(?(?P<power>[-+]?\d{{1,3}})\)?)|(?:{_DIGITS})(?!\d)"
    r"(?:(?:e| ?[x\u00d7*·] ?10(?:\^|\*\*)\(?)(?P<exponent>[-+]?\d{1,3})\)?)?)"
    rf"(?: ?(?P<scale>{_any_of(SCALES)})s?(?![a-z]))?"
    rf"(?:[ -]?(?:(?:calendar|business|working) )?(?P<unit>{_any_of(UNITS)})s?(?![a-z]))?"
)
_RAISED = re.compile("[⁺⁻]?[⁰¹²³⁴-⁹]+")
_VULGAR_FRACTION = re.compile("(?=[¼-¾⅐-⅞])")
_FRACTION_WORDS = {"half": 2, "halve": 2, "third": 3, "quarter": 4, "fourth": 4, "fifth": 5, "tenth": 10}
_FRACTION_IN_WORDS = re.compile(rf"\b(a|one|two|three|four)[ -]({_any_of(_FRACTION_WORDS)})s?\b(?= of|\W*$)")
_SCALE_ALONE = re.compile(r"(?<=\d) (thousand|[mbt]r?illion)|\ba (?=hundred|thousand|[mbt]r?illion)")
# What is left of "one point five million".
_SCALE_IN_DIGITS = re.compile(r"(?:(?<=\.\d)|(?<=\.\d\d)) 1((?:000){2,4})\b")
_LETTER = re.compile("[a-z]{3}")
_ASKED_SCALE = re.compile(r"\b(thousand|million|billion|trillion|lakh|crore)s?\b|[$€£] ?(k|mm?|bn?)\b")


class Amount(NamedTuple):
    # As written, before its scale and its unit.
    number: Fraction
    scale: int | None
    unit: Unit | None
    start: int
    end: int
    # Written as four digits and nothing else.
    may_be_a_year: bool


def for_amounts(text: str) -> str:
    """In lower case, with plain digits and signs, and with number words as digits."""
    if not text.isascii():
        text = _RAISED.sub(r"^\g<0>", _VULGAR_FRACTION.sub(" ", text.replace("\u2014", " - ")))
        text = unicodedata.normalize("NFKC", text).translate(TYPOGRAPHY).replace("\u2044", "/")
    text = text.lower().strip()
    if not _LETTER.search(text):
        return text
    text = _FRACTION_IN_WORDS.sub(
        lambda parts: f"{in_digits(parts[1]).replace('a', '1')}/{_FRACTION_WORDS[parts[2]]}", text
    )
    # The library would turn "1.2 million" into two numbers, so such a scale is joined to its digits first.
    text = in_digits(_SCALE_ALONE.sub(lambda scale: scale[1] or "one ", text))
    return _SCALE_IN_DIGITS.sub(lambda zeros: f"e{len(zeros[1])}", text) if "1000" in text else text


def amounts_in(text: str) -> Iterator[Amount]:
    """`text` comes from `for_amounts`."""
    for found in _AMOUNT.finditer(text):
        # An ordinal, or a name such as 10-K.
        if text[found.end() : found.end() + 2] in ("st", "nd", "rd", "th", "-k", "-q"):
            continue
        number, scale, unit = _number(found), found["scale"], found["unit"] or found["currency"]
        if found["late_sign"] or found["sign"] not in (None, "+"):
            number = -number
        # "5 m" is a length, and "$5 m" and "5m dollars" are money.
        if scale in UNITS and not unit and text[found.start("scale") - 1] == " ":
            scale, unit = None, scale
        is_year = len(found[0]) == 4 and found[0].isdigit() and 1000 <= number <= 2100
        yield Amount(number, SCALES.get(scale), UNITS.get(unit), *found.span(), is_year)


def _number(found: re.Match[str]) -> Fraction:
    if found["ten"]:
        return Fraction(10) ** int(found["power"])
    if found["over"]:
        number = int(found["whole"] or 0) + Fraction(int(found["over"]), int(found["under"]))
    elif digits := found["comma_groups"]:
        number = Fraction(digits.replace(",", ""))
    else:
        digits = found["plain"] or re.sub("[ '_]", "", found["other_groups"] or "")
        number = Fraction((digits or found["point_groups"].replace(".", "")).replace(",", "."))
    return number * Fraction(10) ** int(found["exponent"]) if found["exponent"] else number


def relative_error(key: Amount, given: Amount, question: str) -> float:
    """Infinite if their units cannot be compared."""
    wanted, offered = [key.number * (key.scale or 1)], [given.number * (given.scale or 1)]
    asked = {SCALES[word or letter] for word, letter in _ASKED_SCALE.findall(question.lower())}
    if key.scale and not given.scale and (key.scale in asked or not asked):
        # The answer left the key's scale out, as it may leave out a unit.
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


def _error(wanted: Fraction, offered: Fraction) -> float:
    if wanted == offered:
        return 0.0
    # The bounds keep a float from rounding to zero or overflowing.
    return (
        max(float(min(abs((offered - wanted) / wanted), Fraction(10))), math.ulp(0)) if wanted else math.inf
    )
