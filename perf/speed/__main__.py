"""Runs harnessgrid and Inspect AI in turn against a scripted endpoint, and prints the times and ratios.

    unshare -rn sh -c 'ip link set lo up && python -m perf.speed --peer-python PYTHON'

The network namespace keeps the peer and the agents from reaching any other host.
"""

import argparse
import os
import tempfile
from pathlib import Path

from perf.speed.bench import Bench
from perf.speed.corpus import write_corpus
from perf.speed.rows import ROWS


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--peer-python", type=Path, help="a Python with Inspect AI and bm25s installed")
    parser.add_argument("--release", type=Path, help="another release's command, for `reads` and `documents`")
    parser.add_argument("--documents", type=Path, help="a folder of PDFs, for the row `documents`")
    parser.add_argument("--only", nargs="+", choices=ROWS, default=list(ROWS), help="the rows to measure")
    parser.add_argument("--corpus", type=Path, help="a folder of text files, in place of the generated ones")
    parser.add_argument("--megabytes", type=int, default=100, help="the size of the generated corpus")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of episodes or repeats")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="overrides for harnessgrid")
    options = parser.parse_args()
    # An installed program starts from compiled modules.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        corpus = options.corpus.absolute() if options.corpus else scratch / "corpus"
        if not options.corpus:
            write_corpus(corpus, options.megabytes)
            os.environ["HARNESSGRID_CACHE"] = str(scratch / "cache")
        bench = Bench(
            scratch,
            corpus,
            options.peer_python,
            options.release,
            options.documents,
            options.scale,
            options.set,
        )
        cost, _ = bench.run(1, turns=2)
        print(f"A first episode, which builds the index if there is none: {cost}")
        for name in options.only:
            ROWS[name](bench)


if __name__ == "__main__":
    main()
