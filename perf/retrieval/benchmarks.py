"""Compares the two retrievers on revisions, AA-LCR and LongBench v2.

Only revisions labels its evidence. On the others two stand-ins are measured: how many of the answer's rare
words are in the hits for the question, and whether a few words from a random place find that place.
"""

import argparse
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean, stdev

from evaluators.benchmarks.aa_lcr.benchmark import AALCR
from evaluators.benchmarks.benchmark import Item
from evaluators.benchmarks.longbench.benchmark import LongBenchV2
from evaluators.benchmarks.revisions.benchmark import Revisions
from harness_core.corpus.corpus import Corpus
from harness_core.corpus.retrievers.bm25.retriever import BM25

CHINESE = "\u4e00-\u9fff"
WORD = re.compile(rf"[{CHINESE}]{{2}}|[A-Za-z_]\w{{3,}}|\d[\d,.]*\d", re.ASCII)
OPTION = re.compile(r"^\(([A-D])\) (.*)", re.MULTILINE)
MOST_USES_OF_A_RARE_WORD = 20
PLACES_PER_CORPUS = 40
KINDS = ("lookup", "revised_lookup", "difference", "sum")

# What is measured, a query, and the strings that its hits should hold.
Probe = tuple[str, str, list[str]]


def answer_probes(label: str, item: Item, uses: Counter[str]) -> Iterator[Probe]:
    question, answer = item.task.question, item.key.answer
    options = dict(OPTION.findall(question))
    parts = {"the answer": options.get(answer, answer), "all options": " ".join(options.values())}
    for part, text in parts.items():
        rare = sorted({word for word in WORD.findall(text) if 0 < uses[word] <= MOST_USES_OF_A_RARE_WORD})
        if rare:
            yield f"{label}: rare words of {part}", question, rare


def place_probes(label: str, text: str) -> Iterator[Probe]:
    chance = random.Random(len(text))
    for _ in range(PLACES_PER_CORPUS):
        start = chance.randrange(len(text))
        place = text[start : start + 300]
        words = WORD.findall(place)[1:-1]
        middle = max(place[120:180].split("\n"), key=len).strip()[:30]
        if len(words) >= 8 and len(middle) >= 15:
            kind = f"{label}, Chinese" if len(re.findall(f"[{CHINESE}]", place)) > 50 else label
            yield f"{kind}: six words of a place", " ".join(chance.sample(words, 6)), [middle]


def probes(options: argparse.Namespace) -> Iterator[tuple[Item, Probe]]:
    revisions = Revisions(
        name="r", documents=240, tables=20, columns=4, months=12, questions=200, kinds=KINDS
    )
    for item in revisions.load().items:
        yield item, ("revisions: evidence rows", item.task.question, [row for _, row in item.key.evidence])
    published = {
        "AA-LCR": AALCR(name="a", data_dir=options.aa_lcr),
        "LongBench": LongBenchV2(name="l", data_dir=options.longbench, length="all"),
    }
    for name, benchmark in published.items():
        uses: dict[str, Counter[str]] = {}
        for item in benchmark.load().items:
            if item.corpus is None:
                continue
            if item.corpus.digest not in uses:
                text = "\n".join(path.read_text() for _, path in item.corpus.files)
                uses[item.corpus.digest] = Counter(WORD.findall(text))
                label = f"{name}, code" if "Code" in item.categories.get("domain", "") else name
                yield from ((item, probe) for probe in place_probes(label, text))
            yield from ((item, probe) for probe in answer_probes(name, item, uses[item.corpus.digest]))


def lead(differences: list[float]) -> str:
    """Their mean, give or take two standard errors."""
    error = stdev(differences) / len(differences) ** 0.5 if len(differences) > 1 else float("inf")
    return f"{100 * fmean(differences):+.1f} ± {200 * error:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("aa_lcr", type=Path, help="a local copy of AA-LCR")
    parser.add_argument("longbench", type=Path, help="a folder with LongBench v2's data.json")
    shares = defaultdict(list)
    for item, (label, query, needed) in probes(parser.parse_args()):
        assert item.corpus
        row = []
        for plain in (False, True):
            corpus = Corpus.open(BM25(name="r", plain=plain).build(item.corpus))
            for top in (3, 10):
                text = "\n".join([hit.text for hit in corpus.search(query, top=top, quotes=False)])
                row.append(fmean(each in text for each in needed))
        shares[label].append(row)
    print("| Measure | Queries | bm25 at 3 | at 10 | bm25_plain at 3 | at 10 | Lead at 10, in points |")
    print("|---" * 7 + "|")
    for label, rows in sorted(shares.items()):
        means = " | ".join(f"{fmean(column):.0%}" for column in zip(*rows, strict=True))
        print(f"| {label} | {len(rows)} | {means} | {lead([row[1] - row[3] for row in rows])} |")


if __name__ == "__main__":
    main()
