"""Builds the folder that WeaveBench's judge inspects, using only what is in the store."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from evaluators.scoring.grader import Submission, Ungraded
from evaluators.store import Store
from evaluators.traces import Step, read_trace
from harness_core.sandboxes.sandbox import Mount

CASE = "/case"
# Folders within an episode's artifacts: the agent's deliverables, and the task's ground truth.
RESULTS, REFERENCE = "results", "gt"


@dataclass(frozen=True)
class Case:
    mounts: list[Mount]
    # Each tool call in two forms: as its line in actions.jsonl, and with JSON escapes decoded.
    calls: list[str]

    def has_call(self, quoted: str) -> bool:
        wanted = _squeezed(quoted)
        return bool(wanted) and any(wanted in call for call in self.calls)


def build_case(submission: Submission, folder: Path) -> Case:
    store = Store(submission.store_folder)
    artifacts, trace = submission.artifacts, read_trace(store, submission.episode_id)
    steps = sorted(
        (step for each in trace.conversations for step in each.steps), key=lambda step: step.sequence
    )
    pictures = [store.images / name for step in steps for name in step.images]
    needed = [artifacts / RESULTS, artifacts / REFERENCE, *pictures]
    lost = next(
        (path for path in needed if not path.exists()), None if trace.events else "the episode's events"
    )
    if lost:
        raise Ungraded(f"the store lacks {lost}")

    for name in (RESULTS, REFERENCE, "screenshots"):
        (folder / name).mkdir(parents=True)
    for picture in set(pictures):
        shutil.copy(picture, folder / "screenshots")
    (folder / "task.md").write_text(submission.key.extra["task_file"], encoding="utf-8")
    calls = []
    with (folder / "actions.jsonl").open("wb") as file:
        for action in (action for step in steps for action in _actions(step)):
            file.write(line := orjson.dumps(action, option=orjson.OPT_APPEND_NEWLINE))
            if "arguments" in action:
                calls += [_squeezed(line.decode()), _squeezed(" ".join(_texts(action["arguments"])))]
    kept = [Mount(artifacts / name, f"{CASE}/{name}") for name in (RESULTS, REFERENCE)]
    return Case([Mount(folder, CASE), *kept], calls)


def _actions(step: Step) -> Iterator[dict[str, Any]]:
    """Yields a step's actions. Prompts and reasoning are left out, since they reveal the agent."""
    message, place = step.message, {"turn": step.turn, "role": step.event.role}
    if message.speaker == "tool":
        pictures = {"pictures": [f"screenshots/{name}" for name in step.images]} if step.images else {}
        yield place | {"result": message.text} | pictures
    elif message.speaker == "assistant":
        if message.text:
            yield place | {"says": message.text}
        for call in message.tool_calls:
            yield place | {"tool": call.name, "arguments": call.parsed_arguments or call.arguments}


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    else:
        yield str(value)


def _squeezed(text: str) -> str:
    return "".join(text.split())
