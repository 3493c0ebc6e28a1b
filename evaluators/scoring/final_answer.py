"""How a final answer is asked for, and how it is found in a reply."""

import re

SHORT_ANSWER_FORMAT = (
    "Give the final answer alone, on one line, in the unit and rounding that the question asks for, "
    "with no explanation or citation."
)
TAGGED_REPLY = "In a longer reply, put it in <FINAL_ANSWER></FINAL_ANSWER> tags."

_TAG = re.compile(r"<(/?)FINAL_ANSWER>", re.IGNORECASE)


def final_answer(reply: str) -> str:
    """Returns the text in the last pair of tags, or else the whole reply."""
    start: int | None = None
    span = slice(None)
    for tag in _TAG.finditer(reply):
        if start is None and not tag[1]:
            start = tag.end()
        elif start is not None and tag[1]:
            start, span = None, slice(start, tag.start())
    return reply[span].strip()
