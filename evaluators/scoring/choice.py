"""The grader for multiple choice."""

import re
import unicodedata
from collections.abc import Sequence

from evaluators.scoring.answers import RuleGrader
from evaluators.scoring.grader import Ungraded

LETTERS = "ABCDEFGHIJ"
CHOICE_FORMAT = 'Give the final answer as "The correct answer is (X)", with the letter of your choice for X.'

_LETTER = f"([{LETTERS}])"
# Excludes the pronoun "I", and a letter that merely begins a word.
_BARE_LETTER = rf"(?!I(?: [a-z]|')){_LETTER}\b"
# The two forms that LongBench's own script accepts, in its order of preference.
_STRICT = (
    re.compile(rf"The correct answer is \({_LETTER}\)"),
    re.compile(f"The correct answer is {_BARE_LETTER}"),
)
# A second letter, as in "B or C", is a hedge and chooses nothing, unless it begins a remark: "B, and A is
# wrong".
_OTHER = rf"(?i:option )?\(?[{LETTERS}]\b\)?+"
_HEDGE = rf",? or {_OTHER}|(?:,? and |, ?| ?/ ?){_OTHER}(?!'| (?!or |and )\w)"
# The words that announce a choice, such as "the answer is" or "I would pick".
_LEAD = (
    r"(?:answer|(?:correct|best|right|final|my) (?:option|choice|one|statement))"
    r"(?: to (?:the|this) question)?(?: (?:is|would be|should be|must be|seems to be)|(?= ?[:=]| - |\n))"
    r"|\b(?:I|we)(?:'ll|'d| will| would)? (?:choose|pick|select|go with|say)|答案[是为]?"
    r"|^(?:option|choice)(?=:)"
)
# "The answer is B", and "Option B is correct". In "the answer is A refund", the letter is an article.
_STATEMENTS = (
    re.compile(
        rf"(?i:(?:{_LEAD})[\s:=,-]*"
        rf"(?:(?:therefore|thus|clearly|likely|most likely),? )?(?:option |choice |letter )?)"
        rf"(?:(?i:[(\[\"']{_LETTER}[)\]\"']|{_LETTER}(?=[.)]?$))"
        rf"|(?!A (?!because|since|and |is )[a-z]){_BARE_LETTER})"
        rf"(?!{_HEDGE}|\)? is (?:not|wrong|incorrect))",
        re.MULTILINE,
    ),
    re.compile(
        rf"(?<!\w)(?<!and )(?<!or )(?<!if )(?<![{LETTERS}], )(?i:option |choice )?+"
        rf"(?<!and option )(?<!or option )"
        rf"\(?{_LETTER}\)?(?: \([^()]*\))? (?:is|seems) (?:the )?(?:correct|right|best|answer)\b"
    ),
)
_ALONE = re.compile(rf"(?:option |choice )?[(\[\"']?{_LETTER}[)\]\"']?[.!]?", re.IGNORECASE)
# As in "(B) Nitrogen".
_WITH_ITS_TEXT = re.compile(
    rf"(?i:option |choice )?\(?{_LETTER}(?:[).:]|,(?= \w{{4}})| [-\u2013\u2014]|(?= \()) .+"
)
# As in "Therefore, B." at the very end.
_CONCLUSION = re.compile(
    rf"(?i:\b(?:therefore|thus|hence|so|it's|it is|leaves|leaving)),? \(?{_LETTER}\)?[.!]?$"
)
_MARKED_LETTER = re.compile(
    rf"(?<!\w)(?:\(?{_LETTER}\)|(?i:option|choice) {_LETTER}\b|^{_LETTER}[.:] )", re.MULTILINE
)
_DENIAL = re.compile(
    r"\b(?:not|no|none|neither|wrong|incorrect|cannot|tempting|rul\w+ out|eliminat\w+|exclud\w+)\b|n't\b",
    re.IGNORECASE,
)
# How a question lists its options.
_OPTION_LINE = re.compile(rf"^\(?{_LETTER}[).] (.+)$", re.MULTILINE)


class ChoiceGrader(RuleGrader):
    """The reply must choose one option, by its letter or by its text. The key is the letter."""

    version = 4

    # Whether a reply's first statement of an answer counts even if it then corrects itself, as in LongBench.
    # Otherwise the last one counts.
    first_statement_counts: bool = False

    @property
    def label(self) -> str:
        return "choice"

    def score(self, truth: str, answer: str, question: str) -> dict[str, float]:
        # `harnessgrid score` can apply this grader to keys that were loaded for another one.
        if not (letter := letter_alone(truth)):
            raise Ungraded(f"the key {truth[:60]!r} is not the letter of an option")
        return {"accuracy": float(self.chosen(answer, question) == letter)}

    def chosen(self, reply: str, question: str = "") -> str | None:
        from evaluators.scoring.rules.statement import reply_text, with_boxes_announced, without_markup

        text = without_markup(with_boxes_announced(unicodedata.normalize("NFKC", reply_text(reply))))
        if self.first_statement_counts:
            for form in _STRICT:
                if statement := form.search(text):
                    return statement[1]
        # "The answer is B" takes precedence, since "B is correct" also occurs in a reply's reasoning.
        for form in _STATEMENTS:
            letters = ["".join(groups).upper() for groups in form.findall(text)]
            if letters and (form is _STATEMENTS[0] or len(set(letters)) == 1):
                return letters[0 if self.first_statement_counts else -1]
        return _named_option(reply, question) or _unannounced_letter(text)


def _named_option(reply: str, question: str) -> str | None:
    """Returns the letter of the option whose text the reply gives, if there is exactly one."""
    from evaluators.scoring.rules.statement import stated_answer
    from evaluators.scoring.rules.words import gives_words

    stated = stated_answer(reply)
    if letter_alone(stated):
        return None
    named = [
        letter for letter, option in _OPTION_LINE.findall(question) if gives_words(option, stated, question)
    ]
    return named[0] if len(named) == 1 else None


def _unannounced_letter(text: str) -> str | None:
    """Finds a letter that stands alone on the first or last line, or the only one marked as an option."""
    lines = text.splitlines() or [""]
    alone = {letter for line in lines if (letter := letter_alone(line))}
    if len(alone) == 1 and (letter_alone(lines[0]) or letter_alone(lines[-1])):
        return alone.pop()
    if conclusion := _CONCLUSION.search(text):
        return conclusion[1]
    marked = {"".join(groups) for groups in _MARKED_LETTER.findall(text)}
    if opening := _WITH_ITS_TEXT.fullmatch(lines[0]):
        others = {"".join(groups) for groups in _MARKED_LETTER.findall(lines[0])} - {opening[1]}
        is_a_list = any(map(_WITH_ITS_TEXT.fullmatch, lines[1:]))
        return None if others or is_a_list else opening[1]
    is_doubted = _DENIAL.search(text) or re.search(_HEDGE, text)
    return marked.pop() if len(marked) == 1 and not is_doubted else None


def letter_alone(text: str) -> str | None:
    """Returns the letter if the whole text is like `B`, `(b)` or `Option B.`."""
    letter = _ALONE.fullmatch(text.strip())
    return letter[1].upper() if letter else None


def with_options(question: str, options: Sequence[str]) -> str:
    lines = [f"({letter}) {option}" for letter, option in zip(LETTERS, options, strict=False)]
    return "\n".join([question, "", *lines]).strip()
