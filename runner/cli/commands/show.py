"""`harnessgrid show`"""

import argparse

from harness_core.errors import BadInput
from runner.cli.commands.selection import add_episode


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_episode(parser)
    parser.add_argument("--full", action="store_true", help="cut nothing, and show each turn's state display")


def main(arguments: argparse.Namespace) -> int:
    from evaluators.reports.lookup import find_episode
    from evaluators.reports.terminal_trace import trace_as_text
    from evaluators.store import Store
    from evaluators.traces import read_trace

    store = Store(arguments.store)
    episode = find_episode(store, arguments.episode, arguments.selectors)
    if not episode.row["started"]:
        raise BadInput(f"Episode {episode.id} is planned, but nothing of it is stored yet.")
    print(trace_as_text(episode, read_trace(store, episode.id), store, full=arguments.full))
    return 0
