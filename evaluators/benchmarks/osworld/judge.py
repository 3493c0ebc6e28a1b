"""Answers the model calls of OSWorld's evaluators and simulated user with the run's judge.

With their own client they would spend outside the cap, and score a task 0 if their model was unavailable.
"""

import asyncio
from dataclasses import replace
from pathlib import Path
from typing import Any

from evaluators.scoring.pictures import shown_picture
from harness_core.backbones.backbone import Backbone
from harness_core.budget import Budget
from harness_core.episode import Episode
from harness_core.harnesses.loop import prose_of
from harness_core.messages import Message
from harness_core.outcomes import Ended, Outcome
from harness_core.tools import Refused

NO_JUDGE = (
    "its evaluator or simulated user calls a model. Name a judge with vision, as in judge=qwen3_7_plus."
)


async def ask_judge(episode: Episode, judge: Backbone | None, chat: list[dict[str, Any]]) -> str | None:
    """Returns the judge's reply, or `None` if a picture is unreadable, which counts against the agent."""
    if judge is None:
        raise Ended(Outcome.SANDBOX_ERROR, f"the task cannot go on: {NO_JUDGE}")
    try:
        messages = await asyncio.to_thread(lambda: [_message(fields) for fields in chat])
    except Refused:
        return None
    # The judge's calls do not count against the agent's budget.
    attempt = replace(episode.attempt, total_tokens=None, usd=None)
    judging = episode.for_role("judge", backbone=judge, budget=Budget(), attempt=attempt)
    try:
        return prose_of(await judging.ask_model(messages))
    except Ended as ended:
        if not ended.outcome.is_final:
            raise
        raise Ended(Outcome.PROVIDER_ERROR, f"the judge gave no reply: {ended}") from None


def _message(fields: dict[str, Any]) -> Message:
    pictures = [shown_picture(Path(path).read_bytes()).images[0] for path in fields.get("images", ())]
    return Message(fields["role"], fields["content"], images=tuple(pictures))
