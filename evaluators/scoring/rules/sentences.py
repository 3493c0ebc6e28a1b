"""Picks, from a reply in prose, the sentence that answers the question.

The choice never depends on the key, so a reply cannot pass by mentioning many values.
"""

import re
from collections.abc import Callable

_SENTENCE_END = re.compile(
    r"\n+|(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b(?:vs|Mr|Ms|Dr|St|No|Co)\.)(?<!\bInc\.)"
    r"(?<!^\d\.)(?<!^\d\d\.) +(?=[A-Z])|(?<=。)",
    re.MULTILINE,
)
LIST_MARKER = re.compile(r"^ *(?:[-*•]|\d{1,2}[.)]|#+|(?i:step) \d+[:.]?) +(?=\S)", re.MULTILINE)
_CONCLUDES = re.compile(r"(?i:\b(?:therefore|thus|hence|actually|in total|overall|so)\b|^round)")
_CONTENT_WORD = re.compile(r"[^\W\d]{4,}")
_BARE_WORDS = 4
# Longer sentences are skipped: they do not state a single answer, and parsing them would be slow.
_LONGEST_SENTENCE = 1000


def answering_sentence(text: str, question: str, has_value: Callable[[str], object]) -> str:
    """Picks one of the sentences that hold a value.

    A bare value at the start or end of the reply wins. Otherwise it is the sentence most similar to the
    question, among those from the last concluding word ("therefore", "so") onwards.
    """
    parts = _SENTENCE_END.split(text)
    if len(parts) == 1:
        return LIST_MARKER.sub("", text) if len(text) <= _LONGEST_SENTENCE else ""
    sentences = [
        part for part in parts if len(part) <= _LONGEST_SENTENCE and has_value(LIST_MARKER.sub("", part))
    ]
    bare = [each for each in sentences if len(each.split()) <= _BARE_WORDS and "=" not in each]
    # Several bare values are a list of guesses, and are read together.
    if len(bare) > 1 and len(bare) == len(sentences):
        return LIST_MARKER.sub("", "\n".join(bare))[:_LONGEST_SENTENCE]
    for end in (parts[-1], parts[0]):
        if end in bare and not LIST_MARKER.match(end) and ":" not in end:
            return end
    if conclusions := list(filter(_CONCLUDES.search, sentences)):
        sentences = sentences[sentences.index(conclusions[-1]) :]
    # After the last conclusion, a calculation may still go on.
    if workings := [each for each in sentences if "=" in each or "≈" in each]:
        sentences = sentences[sentences.index(workings[-1]) :]
    asked = _stems(question)
    likest = max(reversed(sentences), key=lambda sentence: len(asked & _stems(sentence)), default="")
    return LIST_MARKER.sub("", likest)


def _stems(text: str) -> set[str]:
    return {word[:5] for word in _CONTENT_WORD.findall(text.lower())}
