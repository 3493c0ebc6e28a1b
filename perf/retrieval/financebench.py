"""Measures how many of FinanceBench's evidence pages the top hits touch, with the question as the query.

The corpus is all the filings that the questions name, as far as the folder has them. Tune on the questions
with an even id, and keep the odd ones for the result.
"""

import argparse
import json
import random
import time
from pathlib import Path
from statistics import fmean, median
from typing import Any

from harness_core.corpus.corpus import Corpus
from harness_core.corpus.retrievers.retriever import Retriever
from harness_core.corpus.source import CorpusSource
from runner.config.source import ConfigSource
from runner.planning.grid import compose_grid

Question = dict[str, Any]


def load(folder: Path, most_filings: int | None = None) -> list[Question]:
    """The questions on the first filings of a fixed shuffled order."""
    lines = (folder / "data" / "financebench_open_source.jsonl").read_text(encoding="utf-8").splitlines()
    rows = [row for row in map(json.loads, lines) if (folder / "pdfs" / f"{row['doc_name']}.pdf").exists()]
    filings = sorted({row["doc_name"] for row in rows})
    random.Random(1).shuffle(filings)
    return [row for row in rows if row["doc_name"] in filings[:most_filings]]


def document_names(questions: list[Question], hidden: bool) -> dict[str, str]:
    filings = sorted({question["doc_name"] for question in questions})
    if not hidden:
        return {filing: f"{filing}.pdf" for filing in filings}
    random.Random(0).shuffle(filings)
    return {filing: f"document_{number:03}.pdf" for number, filing in enumerate(filings)}


def measure(
    retriever: Retriever, folder: Path, questions: list[Question], hidden: bool, halves: list[str]
) -> str:
    names = document_names(questions, hidden)
    source = CorpusSource.of_files(
        {name: folder / "pdfs" / f"{filing}.pdf" for filing, name in names.items()}
    )
    corpus = Corpus.open(retriever.build(source))
    shares: dict[str, list[float]] = {half: [] for half in halves}
    seconds, lengths = [], []
    for question in questions:
        half = "odd" if int(question["financebench_id"][-1]) % 2 else "even"
        if half not in halves:
            continue
        started = time.process_time()
        hits = corpus.search(question["question"], quotes=False)
        seconds.append(time.process_time() - started)
        lengths += [len(hit.text) for hit in hits]
        touched = {(hit.document, page) for hit in hits for page in hit.pages}
        needed = {(names[each["doc_name"]], each["evidence_page_num"] + 1) for each in question["evidence"]}
        shares[half].append(len(needed & touched) / len(needed))
    shares["all"] = [share for half in halves for share in shares[half]]
    recalls = ", ".join(f"{half} {fmean(own):.3f} ({len(own)})" for half, own in shares.items())
    return f"{recalls}; {fmean(lengths):.0f} characters a hit; {median(seconds) * 1000:.1f} ms a search"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a checkout of patronus-ai/financebench")
    parser.add_argument("overrides", nargs="*", help="as for harnessgrid run, such as retriever=bm25,hybrid")
    parser.add_argument("--even", action="store_true", help="leave out the questions with an odd id")
    parser.add_argument("--filings", type=int, metavar="N", help="only this many filings, drawn at random")
    options = parser.parse_args()
    cells = compose_grid(ConfigSource(("harness=react", *options.overrides))).cells
    questions, halves = load(options.folder, options.filings), ["even"] if options.even else ["even", "odd"]
    for cell in cells:
        for hidden in (False, True):
            result = measure(cell.retriever, options.folder, questions, hidden, halves)
            print(f"{cell.retriever.name}{', names hidden' if hidden else ''}: {result}", flush=True)


if __name__ == "__main__":
    main()
