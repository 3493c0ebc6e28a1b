"""The grader that asks a model whether an answer agrees with the official one."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import orjson
from pydantic import AfterValidator

from evaluators.scoring.answers import AnswerGrader
from evaluators.scoring.grader import Grade, Key, Submission, Ungraded
from harness_core.digests import digest
from harness_core.errors import BadInput, nearest
from harness_core.messages import Message
from harness_core.prompts import Prompt
from harness_core.settings import Settings

if TYPE_CHECKING:
    from harness_core.episode import Episode

_TRIES = 3
_REMINDER = '\n\nReply with nothing but {"verdict": "CORRECT"} or {"verdict": "INCORRECT"}.'
# Placeholders look like {name}, not like Jinja's, so that users can paste in a publisher's prompt unchanged.
_PLACEHOLDER = re.compile(r"\{([^\W\d](?:[\w -]{0,60}\w)?)\}")
_OUR_PLACEHOLDERS = frozenset({"question", "official_answer", "candidate_answer", "rubric", "boundary"})
_WITH_A_RUBRIC = Prompt(__file__, "judge_rubric.md").source
# A longer cell, such as a whole document, is stored with its key only if a prompt has its placeholder.
_LONGEST_KEPT_CELL = 5000
# Chat control tokens. In an answer, a server could read them as the end of the message and the start of the
# judge's reply, so a space is inserted to break them up.
_CONTROL_TOKEN = re.compile(r"<(?=[|\uff5c]|/?s>|(?:start|end)_of_turn>)|\[(?=/?INST\])")
_FENCE = re.compile(r"^```(?:json)?|```$", re.MULTILINE | re.IGNORECASE)
_VERDICT = re.compile(
    r"(?:#* ?(?:final )?(?:verdict|grade|judge?ment): ?|<verdict>)?(correct|incorrect)(?:\.|</verdict>)?",
    re.IGNORECASE,
)


def _text_or_file(value: str) -> str:
    """Reads `@FILE` immediately, so that the store records the prompt and not its path."""
    if not value.startswith("@") or "\n" in value:
        return value
    try:
        return Path(value[1:]).expanduser().read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise ValueError(f"{value[1:]} cannot be read: {error}") from None


def _with_both_answers(prompt: str) -> str:
    """Checks that the prompt has the candidate's answer, and the official answer, a rubric or a column."""
    used = _placeholders(prompt)
    for name, is_there in [
        ("official_answer", used - {"question", "candidate_answer", "boundary"}),
        ("candidate_answer", "candidate_answer" in used),
    ]:
        if not is_there:
            raise ValueError(f"the prompt has no {{{name}}}. To read a prompt from a file, write @FILE")
    return prompt


def _name(mark: re.Match[str]) -> str:
    """Normalises a placeholder's name like a column's name: case and word separators do not matter."""
    return re.sub(r"[ _-]+", "_", mark[1].lower())


def _placeholders(prompt: str) -> set[str]:
    return set(map(_name, _PLACEHOLDER.finditer(prompt)))


class JudgePrompts(Settings):
    # The judge's system prompt, as text or as `@FILE`. An empty prompt is left out.
    system: Annotated[str, AfterValidator(_text_or_file)] = Prompt(__file__, "judge_system.md").source
    # The judge's user prompt, as text or as `@FILE`. It needs `{candidate_answer}` and one of
    # `{official_answer}`, `{rubric}` or a `{COLUMN}` of the questions; it may also use `{question}` and
    # `{boundary}`.
    user: Annotated[str, AfterValidator(_text_or_file), AfterValidator(_with_both_answers)] = Prompt(
        __file__, "judge_user.md"
    ).source

    def identity(self) -> dict[str, Any]:
        """Includes default prompts too, so that episodes are graded again if a release rewords them."""
        return self.record()

    @cached_property
    def columns(self) -> set[str]:
        """The columns of the questions file that these prompts use."""
        return (_placeholders(self.system) | _placeholders(self.user)) - _OUR_PLACEHOLDERS

    def with_columns(self, key: Key, cells: Mapping[str, str]) -> Key:
        """Adds a row's cells to its key. Editing a cell that the prompts use causes a regrade."""
        kept = {
            name: text
            for name, text in cells.items()
            if len(text) <= _LONGEST_KEPT_CELL or name in self.columns
        }
        taken = (
            {"judged_cells": digest([cells.get(name) for name in sorted(self.columns)])}
            if self.columns
            else {}
        )
        return dataclasses.replace(key, columns=kept, extra=key.extra | taken)

    def check_placeholders(self, keys: Iterable[Key]) -> None:
        known = {name for key in keys for name in key.columns} if self.columns else set()
        if unknown := sorted(self.columns - known):
            raise BadInput(
                f"The judge's prompt has the placeholder {{{unknown[0]}}}, "
                f"and the questions have no such column. "
                f"{nearest(unknown[0], known | _OUR_PLACEHOLDERS)} "
                f"For plain braces, write {{ {unknown[0]} }}."
            )

    def messages(self, texts: Mapping[str, str]) -> tuple[str, str]:
        """Returns the system and user prompts, filled in.

        A single pass keeps placeholders inside the texts from being expanded. `{boundary}` is a hash of the
        texts, so an answer cannot contain it and close its own tag.
        """
        user = _WITH_A_RUBRIC if texts.get("rubric") and self.user == JudgePrompts().user else self.user
        values = {**texts, "boundary": digest(texts)}
        system, user = (
            _PLACEHOLDER.sub(lambda mark: values.get(_name(mark), ""), prompt).strip()
            for prompt in (self.system, user)
        )
        return system, user


class JudgeGrader(AnswerGrader):
    """Asks the run's judge whether an answer agrees with the key."""

    # The prompts that the judge gets.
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

    def check_keys(self, keys: Sequence[Key]) -> None:
        self.prompts.check_placeholders(keys)

    def grade_answer(self, answer: str, submission: Submission) -> None:
        return None

    async def judge(self, submission: Submission, episode: Episode) -> Grade:
        key = submission.key
        texts = {name: key.columns.get(name, "") for name in self.prompts.columns} | {
            "question": submission.question,
            "official_answer": _official_answer(key),
            "candidate_answer": _CONTROL_TOKEN.sub(r"\g<0> ", submission.answer or ""),
        }
        system, user = self.prompts.messages(texts | {"rubric": key.rubric} if key.rubric else texts)
        opening = [Message("system", system)] if system else []
        for tries in range(_TRIES):
            reply = await episode.ask_model([*opening, Message("user", user + _REMINDER if tries else user)])
            if not reply.cut_off and (verdict := read_verdict(reply.message.text)) is not None:
                return Grade({"accuracy": float(verdict)}, reply.message.text.strip())
        last = "was cut off (raise judge.max_output_tokens)" if reply.cut_off else "began"
        raise Ungraded(f"{_TRIES} replies were unreadable. The last {last}: {reply.message.text[:200]!r}")


def _official_answer(key: Key) -> str:
    if not key.other_answers:
        return key.answer
    return "\n- ".join(["Any one of these is right:", *key.accepted])


def read_verdict(reply: str) -> bool | None:
    """Reads the verdict from the reply's last line or final JSON object, which must hold nothing else.

    A verdict word within prose may be quoted or negated, so it does not count.
    """
    text = reply.partition("</think>")[2] if reply.lstrip().startswith("<think>") else reply
    text = "\n" + _FENCE.sub("", text.strip()).strip()
    value: object = text.rpartition("\n")[2]
    if text.endswith("}") and "\n{" in text:
        try:
            fields = orjson.loads(text[text.rfind("\n{") :])
        except orjson.JSONDecodeError:
            return None
        verdicts = [entry for name, entry in fields.items() if name.lower() == "verdict"]
        value = verdicts[0] if len(verdicts) == 1 else None
    word = _VERDICT.fullmatch(value.replace("*", "").strip(' `"')) if isinstance(value, str) else None
    return word[1].lower() == "correct" if word else None
