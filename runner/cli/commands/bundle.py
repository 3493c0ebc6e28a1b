"""`harnessgrid bundle`"""

import argparse
from pathlib import Path

from runner.cli.commands.selection import add_store, add_where


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_store(parser)
    parser.add_argument(
        "folder", type=Path, metavar="FOLDER", help="Where to write the bundle. It must be new or empty."
    )
    add_where(parser)


def main(arguments: argparse.Namespace) -> int:
    from evaluators.analysis.cells import read_cells, select
    from evaluators.store import Store
    from runner.bundling.bundle import write_bundle
    from runner.console import printable

    store = Store(arguments.store)
    notes = write_bundle(store, select(read_cells(store), arguments.where), arguments.folder)
    print(printable("\n".join(notes)))
    return 0
