"""`harnessgrid report`"""

import argparse
from pathlib import Path

from harness_core.errors import BadInput
from runner.cli.commands.selection import add_baseline, add_selection, read_selection


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_selection(parser)
    add_baseline(parser)
    parser.add_argument("--output", "-o", type=Path, metavar="FILE", help="default: report.html in the store")
    parser.add_argument("--plots", type=Path, metavar="FOLDER", help="also save each plot there")
    parser.add_argument("--plot-format", choices=["pdf", "svg"], default="pdf")
    parser.add_argument(
        "--include-gated",
        action="store_true",
        help="include the questions, answers and traces of gated benchmarks; do not share such a report",
    )


def main(arguments: argparse.Namespace) -> int:
    from evaluators.reports.board import make_board
    from evaluators.reports.published import read_published
    from evaluators.reports.report import REPORT_COLUMNS, Report

    stores, results = read_selection(arguments, REPORT_COLUMNS)
    board = make_board(results, baseline=arguments.baseline, published=read_published(stores))
    page = (arguments.output or stores[0].folder / "report.html").expanduser()
    if page.is_dir():
        page /= "report.html"
    plots = arguments.plots and arguments.plots.expanduser()
    try:
        for folder in filter(None, [page.parent, plots]):
            folder.mkdir(parents=True, exist_ok=True)
        written = Report(stores, board, arguments.include_gated).write(page, plots, arguments.plot_format)
    except OSError as error:
        raise BadInput(
            f"The report cannot be written: {error}. Choose another place with --output."
        ) from None
    print(*written, sep="\n")
    return 0
