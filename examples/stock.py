"""A generated benchmark: find one item's count in a stock list."""

import random

from harnessgrid import Benchmark, CorpusSource, Dataset, Grader, Item, Key, NumericGrader, Task


class Stock(Benchmark):
    items: int = 20

    def load(self) -> Dataset:
        counts = {f"item-{n}": random.Random(n).randrange(1000) for n in range(self.items)}
        text = "".join(f"There are {count} of {name}.\n" for name, count in counts.items())
        corpus = CorpusSource.of_texts({"stock.txt": text})
        return Dataset(
            [
                Item(Task(name, f"How many of {name} are there?"), Key(str(count)), corpus)
                for name, count in counts.items()
            ]
        )

    def make_grader(self) -> Grader:
        return NumericGrader()
