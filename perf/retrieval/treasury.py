"""Measures how many of the table rows that a question needs are found, with the question as the query.

The questions are a CSV file with the columns `question` and `evidence`. The evidence is a JSON list of
objects whose `quote` is a row that the answer needs. `drawn_questions.py` writes such a file.
"""

import argparse
import csv
import json
import re
import time
from collections import defaultdict
from pathlib import Path
from statistics import fmean, median

from harness_core.corpus.corpus import Corpus
from harness_core.corpus.retrievers.bm25.retriever import BM25
from harness_core.corpus.source import CorpusSource
from harness_core.corpus.tokens import count_tokens

DEPTHS = (10, 100)


def numbers_in(line: str) -> str:
    """The line's numbers in one form, so that a row counts as shown whether it reads 22,951r or 22951.0."""
    numbers = re.findall(r"[0-9]+(?:\.[0-9]+)?", line.replace(",", ""))
    return "".join(f" {number.removesuffix('.0')} " for number in numbers)


def measure(corpus: Corpus, question: str, quotes: list[str]) -> dict[str, float]:
    started = time.thread_time()
    result = corpus.describe(corpus.search(question))
    milliseconds = (time.thread_time() - started) * 1000
    passages = [hit.text for hit in corpus.search(question, top=max(DEPTHS))]
    lines = list(map(numbers_in, result.splitlines()))
    cells = [numbers_in(quote.partition(" | ")[2]) for quote in quotes]
    return {
        **{
            f"recall at {depth}": fmean(quote in "\n".join(passages[:depth]) for quote in quotes)
            for depth in DEPTHS
        },
        "rows shown": fmean(any(each in line for line in lines) for each in cells),
        "tokens of a result": count_tokens(result),
        "milliseconds of CPU": milliseconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("questions", type=Path)
    parser.add_argument("--plain", action="store_true", help="measure bm25_plain in place of bm25")
    options = parser.parse_args()
    retriever = BM25(name="bm25", plain=options.plain)
    corpus = Corpus.open(retriever.build(CorpusSource.of_folder(options.corpus)))
    figures = defaultdict(list)
    with options.questions.open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            quotes = [item["quote"] for item in json.loads(row["evidence"])]
            for name, figure in measure(corpus, row["question"], quotes).items():
                figures[name].append(figure)
    for name, own in figures.items():
        print(f"{name:<20} mean {fmean(own):<8.3g} median {median(own):.3g}")


if __name__ == "__main__":
    main()
