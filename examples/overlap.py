"""A retriever that ranks passages by how many of the query's words they hold."""

import re
from collections.abc import Iterable

from harnessgrid import Passage, Passages, Query, Retriever


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


class Overlap(Retriever):
    # A passage is a hit if it holds at least this many of the query's words.
    least: int = 1

    def prepare(self, passages: Passages) -> list[set[str]]:
        return [words(passage.text) for passage in passages]

    def search(self, query: Query, passages: Passages) -> Iterable[Passage]:
        wanted = words(query.text)
        counts = [len(wanted & own) for own in passages.prepared]
        best_first = sorted(range(len(passages)), key=lambda number: -counts[number])
        return (passages[number] for number in best_first if counts[number] >= self.least)
