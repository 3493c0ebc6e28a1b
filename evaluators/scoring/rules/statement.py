"""Finds the part of a reply that states its answer, and takes the markup off it."""

import html
import json
import re

from evaluators.scoring.final_answer import final_answer

# Only the end of a longer reply is read, so that grading stays quick.
_LONGEST_REPLY = 20_000

_ANSWER_TAGS = re.compile(r"<(answer|result|solution)>((?:(?!<\1>).)*?)</\1>", re.IGNORECASE | re.DOTALL)
_FENCE = re.compile(r"```(?:[a-z]+\n)?")
# A box may hold braces two levels deep.
_BOX = re.compile(r"\\(?:boxed|fbox)\s*\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+)\}")
_BETWEEN_BOXES = re.compile(r"(?:[\s,;$]|\\[(),]|\\q?quad|\\text|[{}]|and|or)*")
_FRACTION_PART = r"\s*(?:\{([^{}]*)\}|(\w))"
# Applied in order, they leave the text that the formula prints.
_LATEX = [
    (re.compile(pattern), plain)
    for pattern, plain in [
        (r"\{([,.])\}", r"\1"),
        (r"\\[()\[\]!]|\\(?:left|right|displaystyle|boxed|fbox)\b", ""),
        (r"\\(?:text|math|operatorname)[a-z]*\s*\{([^{}]*)\}", r"\1"),
        (r"(?<=\d)(?=\\[dt]?frac)", " "),
        (rf"\\[dt]?frac{_FRACTION_PART}{_FRACTION_PART}", r"\1\2/\3\4"),
        (r"\^\s*\{?\\circ\}?", "°"),
        (r"\\(?:times|cdot)\b", "*"),
        (r"\\pm\b", "±"),
        (r"\\(?:approx|sim)\b", "≈"),
        (r"\\[,;: ]|\\q?quad\b", " "),
        (r"\\(?:text|math)[a-z]*|(?<!\\)[{}]", ""),
        (r"\\([$%&#_{}])", r"\1"),
    ]
]
# Dollar signs that open and close a formula. In "$5 or $6" the second has a space before it.
_FORMULA = re.compile(r"\$\$|(?<![\\\w])\$([^\s$](?:[^$\n]{0,200}[^\s$\\(])?)\$(?!\d)")
_EMPHASIS = re.compile(r"\*\*+|__+|`|(?<![\w*])[*_](?=\S)|(?<=\S)[*_](?![\w(*])|</?(?:b|i|em|strong|p)>")
_CITATION = re.compile(
    r"(?<=\S) ?(?:\[(?:[ES^]?\d{1,2}(?:, ?[ES]\d+)*|(?i:source|see)[^\[\]]*)\]|【[^【】]*】)"
)
_SPACES = re.compile(r"[^\S\n]+")
# Matches "the answer is" and the like. "Here is the answer:" is excluded, since it introduces a whole reply.
_ANNOUNCEMENT = re.compile(
    r"(?<!here is the )(?<!here's the )(?<!\ban )"
    r"\banswer(?: to (?:the|this|your) question)?"
    r"(?: (?:is|would be|should be|must be)\b[ ,:]*|\s*[:=]| [-\u2013\u2014] )"
    r"|^#*\s*(?:final )?answer\s*$|^####(?= [-$\d][\d.,]*$)|答案[是为]?[:\uff1a]?",
    re.IGNORECASE | re.MULTILINE,
)


def reply_text(reply: str) -> str:
    """Removes the reply's thinking, and unwraps its answer tags or JSON if it has any."""
    text = final_answer(reply.rpartition("</think>")[2])[-_LONGEST_REPLY:]
    if "</" in text and (tagged := _ANSWER_TAGS.findall(text)):
        text = tagged[-1][1]
    text = _FENCE.sub("", text).strip()
    if text.startswith('{"') or text.startswith("{\n"):
        try:
            fields = json.loads(text, parse_float=str, parse_int=str)
        except (ValueError, RecursionError):
            return text
        if answers := [value for name, value in fields.items() if "answer" in name.lower()]:
            return str(answers[-1])
    return text


def stated_answer(reply: str) -> str:
    """Returns the last LaTeX box, or the text after the last "the answer is", or else the whole reply."""
    text = reply_text(reply)
    if boxes := list(_BOX.finditer(text)):
        # Adjacent boxes are read together, as one list or as a hedge.
        first = len(boxes) - 1
        while first and _BETWEEN_BOXES.fullmatch(text, boxes[first - 1].end(), boxes[first].start()):
            first -= 1
        if not _ANNOUNCEMENT.search(text, boxes[-1].end()):
            return without_markup(text[boxes[first].start() : boxes[-1].end()].replace("$ ", " "))
    text = without_markup(text)
    *_, announcement = None, *_ANNOUNCEMENT.finditer(text)
    if announcement and (rest := text[announcement.end() :].strip()):
        return rest.partition("\n\n")[0]
    return text


def with_boxes_announced(text: str) -> str:
    """Rewrites each LaTeX box as "Answer: ...", and joins adjacent boxes with "or"."""
    text = _BOX.sub(lambda box: f" Answer: {without_markup(box[0])}\n", _FORMULA.sub(r"\1", text))
    return re.sub(r"\n ?(?:,|or|and) +Answer:", " or", text)


def without_markup(text: str) -> str:
    """Removes LaTeX, Markdown emphasis, HTML entities and citation marks."""
    if "$" in text:
        text = _FORMULA.sub(r"\1", text)
    if "\\" in text or "{" in text:
        for pattern, plain in _LATEX:
            text = pattern.sub(plain, text)
    text = _EMPHASIS.sub("", html.unescape(text) if ";" in text else text)
    return _CITATION.sub("", _SPACES.sub(" ", text)).strip()
