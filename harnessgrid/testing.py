"""Unit tests for a harness: one real episode, with a script in place of the model."""

import asyncio
import itertools
import json
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from harness_core.backbones.backbone import OpenAICompatible
from harness_core.backbones.client import ModelClient
from harness_core.backbones.request import Request
from harness_core.budget import Budget
from harness_core.corpus.corpus import Corpus
from harness_core.corpus.retrievers.bm25.retriever import BM25
from harness_core.corpus.source import CorpusSource
from harness_core.episode import Attempt, Episode
from harness_core.harnesses.harness import Harness
from harness_core.harnesses.harness import play as play_harness
from harness_core.messages import Message, ToolCall
from harness_core.outcomes import Ended, Outcome
from harness_core.task import Task
from harness_core.trace.events import Event, Kind
from harness_core.trace.journal import Journal, parse_journal
from harness_core.trace.recorder import Recorder
from runner.execution.interruption import outside_any_event_loop

__all__ = ["Asked", "Played", "call", "play"]

_BACKBONE = {"model": "scripted", "base_url": "http://127.0.0.1", "context_window": 128_000}
_BUDGET = Budget(turns=200, searches=60, read_tokens=1_000_000)


@dataclass(frozen=True)
class Asked:
    """One request that the harness made to the model."""

    # The role that made the request.
    role: str
    # The name of the backbone that was asked.
    backbone: str
    # The conversation that was sent.
    messages: tuple[Message, ...]
    # The names of the tools that were offered.
    tools: tuple[str, ...]

    @property
    def text(self) -> str:
        """The text of all its messages."""
        return "\n\n".join(message.text for message in self.messages)


@dataclass
class Played:
    """What `play` returns: how the episode ended, and what the harness did on the way."""

    # The harness's answer, or `None` if the outcome is not `answered`.
    answer: str | None = None
    # How the episode ended.
    outcome: Outcome = Outcome.ANSWERED
    # Why it ended without an answer.
    reason: str = ""
    # Each request that the harness made to the model, in order.
    requests: list[Asked] = field(default_factory=list)
    # What the harness gave to `episode.note`: each name and its data.
    notes: list[tuple[str, dict[str, Any]]] = field(default_factory=list)


ScriptedReply = str | ToolCall | Sequence[ToolCall] | Ended


def call(tool: str, /, **arguments: Any) -> ToolCall:
    """A scripted reply in which the model calls a tool, as in `call("submit", answer="52")`."""
    return ToolCall("", tool, json.dumps(arguments))


def play(
    harness: Harness,
    replies: Iterable[ScriptedReply] | Callable[[Asked], ScriptedReply],
    *,
    question: str = "What is the answer?",
    documents: Mapping[str, str] | None = None,
    budget: Budget = _BUDGET,
) -> Played:
    """Runs the harness on one question, with the real tools and budgets, and calls no model.

    `replies` holds the model's replies in order, or is a function that returns the reply to each `Asked`.
    A reply is text, a `call`, a list of calls that are made in one turn, or an `Ended` to raise.
    `documents` is the corpus, as a dict of texts by file name. The default `budget` allows 200 turns, 60
    searches and a million tokens read.

    An exception in the harness is raised here, and so is an `AssertionError` if the replies run out.
    """
    with tempfile.TemporaryDirectory() as name, Journal(Path(name, "journal")) as journal:
        folder, played = Path(name), Played()
        journal.start_attempt({})
        client = _ScriptedClient(replies, journal, played.requests)
        attempt = Attempt(
            client, Recorder(journal, folder / "images"), folder, budget.total_tokens, budget.usd
        )
        source = CorpusSource.of_texts(documents or {"empty.txt": "This corpus is empty."})
        corpus = Corpus.open(BM25(name="bm25").build(source))
        episode = Episode(
            Task("test", question), OpenAICompatible.model_validate(_BACKBONE), budget, attempt, corpus
        )
        try:
            played.answer = outside_any_event_loop(lambda: asyncio.run(play_harness(harness, episode))).text
        except Ended as ending:
            played.outcome, played.reason = ending.outcome, ending.reason
        events, _ = parse_journal((folder / "journal").read_bytes())
    played.notes = [(event.name, event.data) for event in events if event.kind == Kind.NOTE]
    return played


class _ScriptedClient(ModelClient):
    """Gives the script's replies in place of the model's, whichever backbone is asked."""

    def __init__(
        self,
        replies: Iterable[ScriptedReply] | Callable[[Asked], ScriptedReply],
        journal: Journal,
        requests: list[Asked],
    ) -> None:
        self._script = replies if callable(replies) else iter(replies)
        self._journal = journal
        self._requests = requests
        self._call_numbers = itertools.count(1)

    async def call(self, request: Request) -> Event:
        tools = tuple(tool.name for tool in request.tools)
        asked = Asked(request.role, request.backbone.name, tuple(request.messages), tools)
        self._requests.append(asked)
        reply = self._script(asked) if callable(self._script) else next(self._script, None)
        if reply is None:
            raise AssertionError(f"The script has no reply for request {len(self._requests)}:\n{asked.text}")
        await asyncio.sleep(0)  # Parallel branches take turns, as they do at a real endpoint.
        if isinstance(reply, Ended):
            raise reply
        if isinstance(reply, str):
            message = Message("assistant", reply)
        else:
            calls = [reply] if isinstance(reply, ToolCall) else reply
            numbered = (replace(each, id=f"call_{next(self._call_numbers)}") for each in calls)
            message = Message("assistant", tool_calls=tuple(numbered))
        data = message.details | request.details | {"message": message.id}
        event = Event(Kind.REPLY, request.role, request.backbone.name, request.key, message.text, data)
        event.input_tokens, event.output_tokens = request.likely_input_tokens, message.size_in_bytes // 3
        self._journal.append(event)
        return event
