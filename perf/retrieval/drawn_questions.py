"""Writes questions on table rows drawn at random from the Treasury Bulletins, for `treasury.py`.

A question is made of the table's subject, one column's name and the row's label. A row that names no date
gets the year of its issue. It reads the files by itself, so that no fault of the index can hide in it.
"""

import argparse
import csv
import json
import random
import re
from pathlib import Path

TABLE = re.compile(
    r"^table \S+?[\s.\-—]+([a-z][^\n]{10,120})\n(?:[^|\n]*\n){1,5}((?:\|.*\n){6,})", re.I | re.M
)
MONTH = re.compile(r"(\d{4})\W+((?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*)\W*", re.I)
WORDS = re.compile(r"[A-Za-z]{2,}|\b(?:19|20)\d\d\b")


def draw(path: Path, chance: random.Random, monthly: bool) -> tuple[str, str] | None:
    """A question and its row."""
    if not (tables := TABLE.findall(path.read_text(encoding="utf-8"))):
        return None
    title, table = chance.choice(tables)
    header, _, *rows = table.splitlines()
    row = chance.choice(rows)
    label, *cells = row.strip("| ").split(" | ")
    columns = [
        name.rpartition(" > ")[2]
        for name, cell in zip(header.split(" | ")[1:], cells, strict=False)
        if re.fullmatch(r"[\d,.]{3,}", cell) and "Unnamed" not in name and WORDS.search(name)
    ]
    if not columns:
        return None
    if monthly and (date := MONTH.fullmatch(label)):
        subject = f"in {date[2]} {date[1]}"
    elif not monthly and len(words := WORDS.findall(label)) > 1 and not re.search(r"\d{4}", label):
        subject = f"for {' '.join(words)} in {re.findall(r'[0-9]{4}', path.name)[0]}"
    else:
        return None
    title, column = (" ".join(WORDS.findall(text)).lower() for text in (title, chance.choice(columns)))
    return f"Under {title}, what was {column} {subject}?", row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--monthly", action="store_true", help="rows of a month, not rows with a name")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=200)
    options = parser.parse_args()
    paths, chance, questions = sorted(options.corpus.glob("*.txt")), random.Random(options.seed), {}
    while len(questions) < options.count:
        questions.update(filter(None, [draw(chance.choice(paths), chance, options.monthly)]))
    with options.output.open("w", newline="", encoding="utf-8") as file:
        rows = [(question, json.dumps([{"quote": row}])) for question, row in questions.items()]
        csv.writer(file).writerows([("question", "evidence"), *rows])


if __name__ == "__main__":
    main()
