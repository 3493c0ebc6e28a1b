"""What a harness is given, and what it gives back."""

from dataclasses import dataclass
from typing import Literal

# What a harness may use for a task: nothing but the question, documents, a shell, or a shell and a screen.
World = Literal["closed_book", "corpus", "shell", "desktop"]
SANDBOX_WORLDS: frozenset[World] = frozenset({"shell", "desktop"})


@dataclass(frozen=True)
class Task:
    """What a harness is asked. It never holds the answer key."""

    # The benchmark's own id for the task.
    id: str
    # The question or instruction.
    question: str
    # The benchmark's one instruction on the answer's format, which every harness passes on.
    answer_format: str = ""
    # The task's own time limit; `budget.task_seconds` replaces it.
    seconds: float | None = None
    # The benchmark's own prompt for a single call: a Jinja template over `documents` (each with `name`
    # and `text`) and `task`.
    direct_prompt: str | None = None
    # That prompt's length in cl100k_base tokens, if the benchmark's protocol forbids shortening it.
    whole_prompt_tokens: int | None = None
    # What the benchmark says about its documents, which every harness passes on.
    corpus_note: str = ""
    # How to mark the answer within a reply, for a harness that has no `submit` tool.
    reply_format: str = ""


@dataclass(frozen=True)
class Answer:
    """What a harness returns. `text` is what the grader reads."""

    # The bare answer.
    text: str
    # What the answer rests on, as JSON data: for LongHarness, the cited evidence and its sources.
    citations: tuple[dict[str, object], ...] = ()
