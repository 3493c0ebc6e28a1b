"""The baseline with no agent: one call that holds as much of the corpus as fits."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pydantic import NonNegativeFloat, PositiveInt

from harness_core.backbones.backbone import Backbone
from harness_core.budget import Budget
from harness_core.corpus.retrievers.meter import Meter
from harness_core.corpus.tokens import (
    MOST_BYTES_PER_TOKEN,
    count_tokens,
    extra_digit_tokens,
    first_tokens,
    last_tokens,
)
from harness_core.episode import Episode
from harness_core.errors import BadInput
from harness_core.harnesses.corpus_tools import about_corpus
from harness_core.harnesses.harness import Harness, Use, Uses
from harness_core.harnesses.loop import prose_of
from harness_core.messages import Message
from harness_core.outcomes import Ended, Outcome
from harness_core.prompts import Prompt, template
from harness_core.task import Answer, Task, World

if TYPE_CHECKING:
    from harness_core.corpus.corpus import Corpus, Hit
    from harness_core.corpus.passages import Passage

_PROMPT = Prompt(__file__, "direct.md")
_GAP = "\n\n[...]\n\n"
_CHAT_TEMPLATE_TOKENS = 100
_LEAST_ROOM_TOKENS = 200
# If the user sets no limit on the reply, an eighth of the window is kept for it, up to this many tokens.
_MOST_KEPT_FOR_THE_REPLY = 32_768
# Only this many are kept if the benchmark forbids shortening the prompt.
_LEAST_KEPT_FOR_THE_REPLY = 4096
_SHORT_PASSAGE_TOKENS = 50
# If the server refuses the prompt as too long, it is cut to this share of its length, up to so many times.
_SHARE_AFTER_A_REFUSAL, _SHORTER_TRIES = 0.85, 6


class Document(NamedTuple):
    name: str
    text: str


Render = Callable[[list[Document]], str]


@dataclass(frozen=True)
class Room:
    most_tokens: int
    # The window less the reply, in the backbone's own tokens, which can only be estimated.
    window: int
    margin: float

    def share(self, text: str) -> float:
        """The share of the room that the text takes. It fits if that is at most 1.

        Some tokenizers make a token of each digit, which on tables exceeds the margin. So the text is also
        counted in that way, with a third of the margin, and the larger count is used.
        """
        tokens = count_tokens(text)
        estimate = max(tokens * (1 + self.margin), tokens * (1 + self.margin / 3) + extra_digit_tokens(text))
        return max(tokens / self.most_tokens, estimate / self.window)

    @property
    def tokens(self) -> int:
        return min(self.most_tokens, self.window)


class Direct(Harness):
    """A harness that makes one model call, with the documents or their best passages in the prompt."""

    worlds = frozenset({"closed_book", "corpus"})

    # The longest prompt, in `cl100k_base` tokens. The prompt must also fit the backbone's context window,
    # less room for the reply.
    most_tokens: PositiveInt = 256_000
    # What is sent when the documents do not fit: `retrieve` sends the best passages for the question, and
    # `truncate_middle` keeps both ends of the prompt.
    too_long: Literal["retrieve", "truncate_middle"] = "retrieve"
    # The share by which the backbone's tokenizer may count more tokens than `cl100k_base`. That much of the
    # context window is kept free.
    margin: NonNegativeFloat = 0.15

    def most_turns(self, budget: Budget, world: World) -> int:
        return 1

    def uses(self, world: World) -> Uses:
        if world == "closed_book":
            return Uses({"task_seconds"})
        retriever: list[Use] = ["retriever"] if self.too_long == "retrieve" else []
        return Uses({"context_window", "task_seconds", *retriever})

    def check(self, backbone: Backbone, world: World) -> None:
        if world == "corpus":
            self._room(backbone)

    def departures(self, backbone: Backbone, tasks: Sequence[Task]) -> list[str]:
        count = sum(not self._goes_whole(task, backbone) for task in tasks if task.whole_prompt_tokens)
        cut = f"{count:,} of the benchmark's {len(tasks):,} prompts may not fit, and are then shortened"
        return [f"{cut}, where its protocol sends all documents whole"] if count else []

    async def run(self, episode: Episode) -> Answer:
        if not episode.corpus:
            task = episode.task
            return await _ask(episode, f"{task.question}\n\n{task.answer_format} {task.reply_format}".strip())
        room = self._room(episode.backbone)
        retries = 0 if self._goes_whole(episode.task, episode.backbone) else _SHORTER_TRIES
        while True:
            prompt, context = await self._prompt(episode, room)
            episode.note("context", **context)
            tokens_before = episode.attempt.tokens_used
            try:
                return await _ask(episode, prompt)
            except Ended as ending:
                # We chose this prompt's length, so a refusal is our mistake. If the call was paid for, the
                # model's own reply filled the window, and another try would be a second chance.
                is_unpaid = episode.attempt.tokens_used == tokens_before
                if not (retries and is_unpaid and ending.outcome == Outcome.CONTEXT_OVERFLOW):
                    raise
                shorter = int(_SHARE_AFTER_A_REFUSAL * await asyncio.to_thread(count_tokens, prompt))
                if shorter < _LEAST_ROOM_TOKENS:
                    raise
                room, retries = replace(room, most_tokens=shorter), retries - 1

    def _goes_whole(self, task: Task, backbone: Backbone) -> bool:
        """Whether the benchmark forbids shortening this prompt, and it fits without our safety margin."""
        room = (backbone.window or 0) - (backbone.max_output_tokens or _LEAST_KEPT_FOR_THE_REPLY)
        return task.whole_prompt_tokens is not None and task.whole_prompt_tokens <= min(
            room, self.most_tokens
        )

    def _room(self, backbone: Backbone) -> Room:
        if backbone.window is None:
            raise BadInput(
                f"Harness {self.name} fills the context window, and that of backbone {backbone.name} is "
                "not known. Set backbone.context_window."
            )
        usual = min(backbone.longest_reply or backbone.window, backbone.window // 8, _MOST_KEPT_FOR_THE_REPLY)
        reply = backbone.max_output_tokens or usual
        window = backbone.window - reply - _CHAT_TEMPLATE_TOKENS
        if window < _LEAST_ROOM_TOKENS:
            raise BadInput(
                f"Harness {self.name} has no room for documents: backbone {backbone.name} has a window of "
                f"{backbone.window:,} tokens, and {reply:,} are for the reply. "
                "Raise backbone.context_window, or lower backbone.max_output_tokens."
            )
        return Room(self.most_tokens, window, self.margin)

    async def _prompt(self, episode: Episode, room: Room) -> tuple[str, dict[str, Any]]:
        """Returns the prompt, and a description of what it holds for the trace."""
        corpus, task = episode.corpus, episode.task
        assert corpus is not None

        def render(documents: list[Document]) -> str:
            if task.direct_prompt is None:
                return _PROMPT.render(documents=documents, task=task, about_corpus=about_corpus(episode))
            return template(task.direct_prompt).render(documents=documents, task=task)

        goes_whole = self._goes_whole(task, episode.backbone)
        if unsearched := await asyncio.to_thread(self._without_search, corpus, render, room, goes_whole):
            return unsearched

        async def retrieve() -> tuple[str, dict[str, Any]]:
            meter = Meter()
            try:
                hits = await asyncio.to_thread(_best_passages, corpus, task.question, render, room, meter)
            finally:
                episode.charge("retriever", meter.tokens, meter.usd)
            return f"{len(hits):,} passages", {"passages": [hit.number for hit in hits]}

        # A retriever may cost money or answer differently, so a resumed episode takes the recorded choice.
        _, chosen = await episode.effect("retrieve", {"query": task.question}, retrieve)
        passages = list(map(corpus.passage, chosen["passages"]))
        prompt = await asyncio.to_thread(lambda: render(_by_document(corpus, passages)))
        places = [[passage.document, passage.start_line, passage.end_line] for passage in passages]
        return prompt, {"holds": "passages", "hits": places}

    def _without_search(
        self, corpus: Corpus, render: Render, room: Room, goes_whole: bool
    ) -> tuple[str, dict[str, Any]] | None:
        most_bytes = room.tokens * MOST_BYTES_PER_TOKEN
        if goes_whole or sum(map(corpus.size, corpus.names)) <= most_bytes:
            prompt = render([Document(name, corpus.text(name)) for name in corpus.names])
            if goes_whole or room.share(prompt) <= 1:
                return prompt, {"holds": "whole documents"}
        if self.too_long == "truncate_middle":
            ends = {
                *_first(corpus, corpus.names, most_bytes),
                *_first(corpus, corpus.names[::-1], most_bytes),
            }
            prompt = render([Document(name, corpus.text(name)) for name in corpus.names if name in ends])
            return _without_middle(prompt, room), {"holds": "both ends"}
        return None


async def _ask(episode: Episode, prompt: str) -> Answer:
    return Answer(prose_of(await episode.ask_model([Message("user", prompt)])))


def _first(corpus: Corpus, names: Iterable[str], size: int) -> Iterable[str]:
    """The first of these documents that together hold `size` bytes."""
    for name in names:
        yield name
        if (size := size - corpus.size(name)) <= 0:
            return


def _without_middle(prompt: str, room: Room) -> str:
    """As LongBench does it: equal numbers of tokens from both ends, joined with no marker."""
    tokens = room.tokens
    while True:
        head = first_tokens(prompt, tokens // 2)
        kept = head + last_tokens(prompt[len(head) :], tokens - tokens // 2)
        if (share := room.share(kept)) <= 1:
            return kept
        tokens = int(min(tokens, count_tokens(kept)) / share)


def _best_passages(corpus: Corpus, question: str, render: Render, room: Room, meter: Meter) -> list[Hit]:
    """As many passages as fit the room, best first."""
    hits: list[Hit] = []
    left = 1 - room.share(render([]))
    for hit in corpus.search(
        question, top=room.tokens // _SHORT_PASSAGE_TOKENS + 1, quotes=False, meter=meter
    ):
        if (share := room.share(hit.text + _GAP)) <= left:
            hits.append(hit)
            left -= share
        elif hits:
            break

    # What the prompt puts around each document was not counted above.
    while hits and (excess := room.share(render(_by_document(corpus, hits))) - 1) > 0:
        while excess > 0 and hits:
            excess -= room.share(hits.pop().text + _GAP)
    return hits


def _by_document(corpus: Corpus, passages: Sequence[Passage]) -> list[Document]:
    """Groups passages by document, in the order of the corpus."""
    places = {name: place for place, name in enumerate(corpus.names)}
    in_order = sorted(passages, key=lambda each: (places[each.document], each.start_line, each.offset))
    return [
        Document(name, _GAP.join(passage.text for passage in own))
        for name, own in groupby(in_order, lambda each: each.document)
    ]
