"""`harnessgrid score`"""

import argparse
from pathlib import Path

from runner.cli.commands.options import add_config_dir
from runner.config.source import ConfigSource


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("store", type=Path, help="the output_dir of earlier runs")
    parser.add_argument(
        "overrides",
        nargs="*",
        metavar="OVERRIDE",
        help="as in judge=qwen3_8_flash or benchmark.tolerance=0.01",
    )
    add_config_dir(parser)


def main(arguments: argparse.Namespace) -> int:
    from evaluators.reports.summary import summary_text
    from evaluators.store import Store
    from runner.execution.rescore import score_again

    store = Store(arguments.store)
    gradings = score_again(store, ConfigSource.from_arguments(arguments))
    text, is_complete = summary_text(store, gradings)
    print(text)
    return 0 if is_complete else 1
