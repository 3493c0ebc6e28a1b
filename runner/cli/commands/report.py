"""`harnessgrid report`"""

import argparse
from pathlib import Path

from harness_core.errors import BadInput
from runner.cli.commands.selection import add_page_arguments, read_content


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_page_arguments(parser)
    parser.add_argument(
        "--output",
        "-o",
        type=Path,
        metavar="FILE",
        help="Where to write the report. The default is report.html in the store.",
    )
    parser.add_argument(
        "--plots", type=Path, metavar="FOLDER", help="Also save each plot as a file in this folder."
    )
    parser.add_argument(
        "--plot-format",
        choices=["pdf", "svg"],
        default="pdf",
        help="The file format for --plots. The default is pdf.",
    )
    parser.add_argument(
        "--include-gated",
        action="store_true",
        help="Include the questions, answers and traces of gated benchmarks. Do not share such a report.",
    )


def main(arguments: argparse.Namespace) -> int:
    from evaluators.reports.page.file import write_page, write_plots

    content = read_content(arguments, with_gated=arguments.include_gated)
    page = (arguments.output or content.stores[0].folder / "report.html").expanduser()
    if page.is_dir():
        page /= "report.html"
    try:
        page.parent.mkdir(parents=True, exist_ok=True)
        written = write_page(content, page)
        if arguments.plots:
            written.append(arguments.plots.expanduser())
            written[-1].mkdir(parents=True, exist_ok=True)
            write_plots(content, written[-1], arguments.plot_format)
    except OSError as error:
        raise BadInput(
            f"The report cannot be written: {error}. Choose another place with --output."
        ) from None
    print(*written, sep="\n")
    return 0
