"""`harnessgrid score`"""

import argparse

from runner.cli.commands.options import add_config_dir
from runner.cli.commands.selection import add_store
from runner.config.source import ConfigSource


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_store(parser)
    parser.add_argument(
        "overrides",
        nargs="*",
        metavar="OVERRIDE",
        help="A setting of judge, benchmark, executor, max_cost_usd or concurrency, as in "
        "judge=qwen3_8_flash or benchmark.tolerance=0.01.",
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
