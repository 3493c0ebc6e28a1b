"""`harnessgrid export`"""

import argparse
import sys
from pathlib import Path

from harness_core.errors import BadInput
from runner.cli.commands.selection import add_selection, read_selection


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_selection(parser)
    parser.add_argument(
        "--output",
        "-o",
        type=Path,
        metavar="FOLDER",
        help="Where to write the files. The default is atif/ in the store.",
    )
    parser.add_argument(
        "--include-gated",
        action="store_true",
        help="Also export episodes of gated benchmarks. Do not share those files.",
    )


def main(arguments: argparse.Namespace) -> int:
    from evaluators.reports.atif import EXPORT_COLUMNS, export, remove_exported

    stores, results = read_selection(arguments, EXPORT_COLUMNS)
    shareable = [each for each in results if arguments.include_gated or not each.cell.gated]
    left_out = [each for each in results if each not in shareable]
    if gated := sorted({each.cell.benchmark for each in left_out}):
        print(f"Left out as gated, unless you pass --include-gated: {', '.join(gated)}.", file=sys.stderr)
    folder = (arguments.output or stores[0].folder / "atif").expanduser()
    try:
        remove_exported(stores, left_out, folder)
        written = list(export(stores, shareable, folder))
    except OSError as error:
        raise BadInput(f"The trajectories cannot be written: {error}.") from None
    if not written:
        raise BadInput("There is no finished episode to export.")
    print(*written, sep="\n")
    return 0
