"""The grader that asks a model whether an answer agrees with the official one."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import orjson
from pydantic import AfterValidator

from evaluators.scoring.answers import AnswerGrader
from evaluators.scoring.grader import Grade, Submission, Ungraded
from harness_core.digests import digest
from harness_core.messages import Message
from harness_core.prompts import Prompt
from harness_core.settings import Settings

if TYPE_CHECKING:
    from harness_core.episode import Episode

_TRIES = 3
_REMINDER = '\n\nReply with nothing but {"verdict": "CORRECT"} or {"verdict": "INCORRECT"}.'
# Not Jinja: publishers print their prompts with these marks, so users can paste them as they are.
_PLACEHOLDER = re.compile(r"\{(question|official_answer|candidate_answer|boundary)\}")
# A server would read these in an answer as the end of the message, and the start of the judge's reply.
_CONTROL_TOKEN = re.compile(r"<(?=[|\uff5c]|/?s>|(?:start|end)_of_turn>)|\[(?=/?INST\])")
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
_VERDICT = re.compile(r"(?:verdict: ?)?(correct|incorrect)\.?", re.IGNORECASE)


def _text_or_file(value: str) -> str:
    """`@FILE` is read at once, so that the record holds the prompt and not its path."""
    if not value.startswith("@") or "\n" in value:
        return value
    try:
        return Path(value[1:]).expanduser().read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise ValueError(f"{value[1:]} cannot be read: {error}") from None


def _with_both_answers(prompt: str) -> str:
    for placeholder in ("{official_answer}", "{candidate_answer}"):
        if placeholder not in prompt:
            raise ValueError(f"the prompt has no {placeholder}. To read a prompt from a file, write @FILE")
    return prompt


class JudgePrompts(Settings):
    system: Annotated[str, AfterValidator(_text_or_file)] = Prompt(__file__, "judge_system.md").source
    user: Annotated[str, AfterValidator(_text_or_file), AfterValidator(_with_both_answers)] = Prompt(
        __file__, "judge_user.md"
    ).source

    def identity(self) -> dict[str, Any]:
        """The default prompts count too, so that rewording them in a release grades again."""
        return self.record()

    def messages(self, **texts: str) -> tuple[str, str]:
        """One pass fills in the texts, and none of them can hold the boundary, which is their hash."""
        values = {**texts, "boundary": digest(texts)}
        system, user = (
            _PLACEHOLDER.sub(lambda mark: values[mark[1]], prompt).strip()
            for prompt in (self.system, self.user)
        )
        return system, user


class JudgeGrader(AnswerGrader):
    """Asks the run's judge whether an answer agrees with the key."""

    prompts: JudgePrompts = JudgePrompts()

    @property
    def label(self) -> str:
        if self.prompts == JudgePrompts():
            return "model judge"
        return f"model judge, own prompts {digest(self.prompts.record())[:6]}"

    @property
    def needs_judge(self) -> bool:
        return True

    def identity(self) -> dict[str, Any]:
        return {"prompts": self.prompts.identity()}

    def grade_answer(self, answer: str, submission: Submission) -> None:
        return None

    async def judge(self, submission: Submission, episode: Episode) -> Grade:
        system, user = self.prompts.messages(
            question=submission.question,
            official_answer=submission.key.answer,
            candidate_answer=_CONTROL_TOKEN.sub(r"\g<0> ", submission.answer or ""),
        )
        opening = [Message("system", system)] if system else []
        for tries in range(_TRIES):
            reply = await episode.ask_model([*opening, Message("user", user + _REMINDER if tries else user)])
            if not reply.cut_off and (verdict := read_verdict(reply.message.text)) is not None:
                return Grade({"accuracy": float(verdict)}, reply.message.text.strip())
        last = "was cut off (raise judge.max_output_tokens)" if reply.cut_off else "began"
        raise Ungraded(f"{_TRIES} replies were unreadable. The last {last}: {reply.message.text[:200]!r}")


def read_verdict(reply: str) -> bool | None:
    """The reply must be the verdict and no more, since a verdict word in prose may be quoted or denied."""
    text = reply.strip()
    if text.startswith("<think>"):
        text = text.partition("</think>")[2].strip()
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1]
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        value = text
    if isinstance(value, dict):
        verdicts = [entry for name, entry in value.items() if name.lower() == "verdict"]
        value = verdicts[0] if len(verdicts) == 1 else None
    word = _VERDICT.fullmatch(value.replace("*", "").strip(" \n`")) if isinstance(value, str) else None
    return word[1].lower() == "correct" if word else None
