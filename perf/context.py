"""What `longharness` and `longharness_verified` send and cost on the same scripted episode.

    python -m perf.context FOLDER_OF_TREASURY_BULLETINS

The script goes round search, read, add_evidence and update_conclusions. The endpoint counts cl100k_base
tokens, and reports as cached the tools and the leading messages that the previous request had too.
"""

import argparse
import asyncio
import itertools
import json
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from harness_core.backbones.prices import Price
from harness_core.corpus.corpus import Corpus
from harness_core.corpus.retrievers.bm25.retriever import BM25
from harness_core.corpus.source import CorpusSource
from harness_core.corpus.tokens import count_tokens
from harness_core.harnesses.longharness.harness import LongHarness
from harness_core.harnesses.longharness.verified.harness import VerifiedLongHarness
from harness_core.trace.recorder import shared_prefix
from harness_core.trace.summary import spend
from tests.support.endpoint import Endpoint, call, tool_results
from tests.support.episodes import backbone_at, journal_events, open_episode

TOPICS = (
    "budget receipts",
    "public debt outstanding",
    "gold stock",
    "savings bond sales",
    "national defense",
)
# In USD per million tokens. Only the ratios matter.
PRICE = Price(input=1, cached_input=0.1, output=4)
PUBLISHED, VERIFIED = LongHarness(name="longharness"), VerifiedLongHarness(name="longharness_verified")

_tokens = cache(count_tokens)


@dataclass(frozen=True)
class Measured:
    input_tokens: int
    cached_tokens: int
    cost_usd: float
    longest_request: int


class Model:
    def __init__(self, corpus: Corpus, turns: int, lines_per_read: int, quotes: bool) -> None:
        self._corpus, self._lines_per_read, self._quotes = corpus, lines_per_read, quotes
        self._replies = itertools.chain(
            itertools.islice(self._work(), turns - 1), [call("submit", answer="none")]
        )
        self._last_request: list[str] = []
        self._last_result = ""
        self.longest_request = 0

    def __call__(self, body: dict[str, Any]) -> dict[str, Any]:
        self._last_result = ["", *tool_results(body)][-1]
        assert not self._last_result.startswith("Refused"), self._last_result
        request = [json.dumps(part, ensure_ascii=False) for part in (body["tools"], *body["messages"])]
        cached = sum(map(_tokens, request[: shared_prefix(request, self._last_request)]))
        self._last_request, sent = request, sum(map(_tokens, request))
        self.longest_request = max(self.longest_request, sent)
        reply: dict[str, Any] = next(self._replies)
        usage = {"prompt_tokens": sent, "completion_tokens": count_tokens(json.dumps(reply))}
        return reply | {"usage": usage | {"prompt_tokens_details": {"cached_tokens": cached}}}

    def _work(self) -> Iterator[dict[str, Any]]:
        for number, topic in enumerate(itertools.cycle(TOPICS), 1):
            query = f"{topic} {1950 + number}"
            yield call("search", query=query)
            hit = self._corpus.search(query)[0]
            end_line = hit.start_line + self._lines_per_read - 1
            yield call("read", document=hit.document, start_line=hit.start_line, end_line=end_line)
            row, figure = re.findall(r"^(.*? (\d{3,}) .*)$", self._last_result.partition("\n")[2], re.M)[0]
            checked = {"quote": row, "value": int(figure)} if self._quotes else {}
            yield call("add_evidence", source=f"S{number}", fact=f"{query} was {figure} million", **checked)
            judgment = {"claim": f"The figures up to {query} are known", "evidence": [f"E{number}"]}
            yield call("update_conclusions", judgments=[judgment], gaps=[f"The figure for {1951 + number}"])


async def measure(harness: LongHarness, corpus: Corpus, turns: int, lines_per_read: int) -> Measured:
    model = Model(corpus, turns, lines_per_read, quotes=harness is VERIFIED)
    with tempfile.TemporaryDirectory() as folder, Endpoint(model) as endpoint:
        with open_episode(Path(folder), backbone_at(endpoint, price=PRICE), corpus=corpus) as episode:
            await harness.run(episode)
        total = spend(journal_events(Path(folder)))
    return Measured(total["input_tokens"], total["cached_tokens"], total["cost_usd"], model.longest_request)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    corpus = Corpus.open(BM25(name="bm25").build(CorpusSource.of_folder(parser.parse_args().corpus)))
    print("| Turns | Lines a read | Harness | Input tokens | Repeated prefix | Longest request | Cost |")
    print("|--:|--:|---|--:|--:|--:|--:|")
    for (turns, lines), harness in itertools.product(
        [(30, 40), (100, 40), (100, 200)], (PUBLISHED, VERIFIED)
    ):
        each = await measure(harness, corpus, turns, lines)
        print(
            f"| {turns} | {lines} | `{harness.name}` | {each.input_tokens:,} "
            f"| {each.cached_tokens / each.input_tokens:.1%} | {each.longest_request:,} "
            f"| ${each.cost_usd:.3f} |"
        )


if __name__ == "__main__":
    asyncio.run(main())
