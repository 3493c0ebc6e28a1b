"""Measures recall and speed on one corpus, for the peer and for harnessgrid in turn.

The questions are a CSV file with the columns `question` and `evidence`, a JSON list of objects whose `quote`
is a row that the answer needs. The peer is a script that takes the corpus and that file, and prints JSON.
"""

import argparse
import csv
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean, median

DEPTHS = (10, 100)
TOPICS = (
    "customs receipts",
    "public debt outstanding",
    "savings bonds redemptions",
    "trust fund investments",
)
SHORT_QUERIES = [f"{topic} {year}" for topic in TOPICS for year in range(1940, 2020)]


def build(corpus: Path) -> dict[str, object]:
    """As the peer does, it leaves the imports out of the wall time."""
    import harness_core.corpus.retrievers.bm25.indexing  # noqa: F401
    from harness_core.corpus.retrievers.bm25.retriever import BM25
    from harness_core.corpus.source import CorpusSource

    started = time.perf_counter()
    folder = BM25(name="bm25").build(CorpusSource.of_folder(corpus)).folder
    return {
        "folder": str(folder),
        "build_seconds": time.perf_counter() - started,
        "cpu_seconds": time.process_time(),
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
    }


def numbers_in(line: str) -> str:
    """So that a row counts as shown whether it is printed as 22,951r or as 22951.0."""
    numbers = re.findall(r"[0-9]+(?:\.[0-9]+)?", line.replace(",", ""))
    return "".join(f" {number.removesuffix('.0')} " for number in numbers)


def search(folder: Path, questions: Path) -> dict[str, object]:
    started = time.process_time()
    from harness_core.corpus.corpus import Corpus
    from harness_core.corpus.retrievers.bm25.retriever import BM25
    from harness_core.corpus.retrievers.retriever import IndexedCorpus
    from harness_core.corpus.tokens import count_tokens

    imported = time.process_time()
    corpus = Corpus.open(IndexedCorpus(BM25(name="bm25"), folder))
    corpus.describe(corpus.search(SHORT_QUERIES[0]))
    figures: dict[str, object] = {
        "import_cpu_seconds": imported - started,
        "reopen_cpu_seconds": time.process_time() - imported,
    }

    def milliseconds(query: str) -> float:
        before = time.thread_time()
        corpus.describe(corpus.search(query))
        return (time.thread_time() - before) * 1000

    with questions.open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    figures["search_ms_median"] = median(milliseconds(row["question"]) for row in rows)
    figures["short_search_ms_median"] = median(map(milliseconds, SHORT_QUERIES))

    shares: dict[int, list[float]] = {depth: [] for depth in DEPTHS}
    lengths: list[int] = []
    tokens, shown = [], []
    for row in rows:
        quotes = [item["quote"] for item in json.loads(row["evidence"])]
        passages = [hit.text for hit in corpus.search(row["question"], top=max(DEPTHS))]
        result = corpus.describe(corpus.search(row["question"]))
        tokens.append(count_tokens(result))
        lines = list(map(numbers_in, result.splitlines()))
        cells = [numbers_in(quote.partition(" | ")[2]) for quote in quotes]
        shown.append(fmean(any(each in line for line in lines) for each in cells))
        lengths += map(len, passages)
        for depth in DEPTHS:
            text = "\n".join(passages[:depth])
            shares[depth].append(fmean(quote in text for quote in quotes))
    recall = {f"recall_at_{depth}": fmean(shares[depth]) for depth in DEPTHS}
    return (
        figures
        | recall
        | {"rows_shown": fmean(shown), "tokens_median": median(tokens), "characters_per_hit": fmean(lengths)}
    )


def in_new_process(*arguments: object, **variables: str) -> dict[str, float]:
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=True, env=os.environ | variables)
    figures: dict[str, float] = json.loads(done.stdout)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("questions", type=Path)
    parser.add_argument("--peer", type=Path, help="the peer's script")
    parser.add_argument("--step", choices=("build", "search"), help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step:
        is_build = options.step == "build"
        print(json.dumps(build(options.corpus) if is_build else search(options.corpus, options.questions)))
        return

    peer = in_new_process(options.peer, options.corpus, options.questions) if options.peer else {}
    with tempfile.TemporaryDirectory() as cache:
        ours = in_new_process(
            __file__, options.corpus, options.questions, "--step=build", HARNESSGRID_CACHE=cache
        )
        ours |= in_new_process(__file__, ours.pop("folder"), options.questions, "--step=search")
    print(f"{'':24}{'harnessgrid':>12}{'peer':>10}{'peer / ours':>13}")
    for name, figure in ours.items():
        beside = f"{peer[name]:10.4g}{peer[name] / figure:13.2f}" if name in peer and figure else ""
        print(f"{name:24}{figure:12.4g}{beside}")


if __name__ == "__main__":
    main()
