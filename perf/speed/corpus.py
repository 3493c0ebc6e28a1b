"""A corpus of statistical reports, generated from a fixed seed, and queries that find passages in it."""

import itertools
import random
from pathlib import Path

SUBJECTS = (
    "internal revenue collections", "interest on the public debt", "federal agency securities",
    "currency in circulation", "corporation income taxes", "capital movements abroad",
    "unemployment trust fund", "ownership of marketable bonds", "budget outlays by function",
    "excise tax receipts", "silver monetary stock", "exchange stabilization fund",
)  # fmt: skip
YEARS = range(1940, 2025)
QUERY = "excise tax receipts 1953"
_DOCUMENT_BYTES = 500_000
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprtv" for vowel in "aeiou"]


def query(chance: random.Random) -> str:
    return f"{chance.choice(SUBJECTS)} {chance.choice(YEARS)}"


def write_corpus(folder: Path, megabytes: int) -> None:
    """Each section has a heading, a paragraph and a table. Words follow Zipf's law, as in real text."""
    chance = random.Random(0)
    words = ["".join(chance.choices(_SYLLABLES, k=3)) for _ in range(20_000)]
    words[20:20] = " ".join(SUBJECTS).split()
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    figures = [f"{int(10 ** chance.uniform(1, 6)):,}" for _ in range(200_000)]

    def phrase(length: int) -> str:
        return " ".join(chance.choices(words, cum_weights=weights, k=length)).capitalize()

    def section(year: int) -> str:
        rows = [["Item", *map(str, range(year - 7, year + 1))], ["---"] * 9]
        rows += [[phrase(3), *chance.choices(figures, k=8)] for _ in range(chance.randint(10, 40))]
        table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        paragraph = " ".join(f"{phrase(15)}." for _ in range(4))
        return f"## {chance.choice(SUBJECTS).capitalize()}: {phrase(2)}\n\n{paragraph}\n\n{table}\n\n"

    folder.mkdir(parents=True)
    for number in range(megabytes * 1_000_000 // _DOCUMENT_BYTES):
        issue, place = divmod(number, len(YEARS))
        with (folder / f"report_{YEARS[place]}_{issue + 1:02}.txt").open("w") as file:
            written = 0
            while written < _DOCUMENT_BYTES:
                written += file.write(section(YEARS[place]))
