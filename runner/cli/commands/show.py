"""`harnessgrid show`"""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("store", type=Path, metavar="STORE")
    parser.add_argument(
        "episode", metavar="EPISODE", help="a task's id, or an episode's id or the start of one"
    )
    parser.add_argument(
        "selectors",
        nargs="*",
        metavar="KEY=VALUE",
        help="a task's cell and repeat, as in harness=react repeat=0",
    )
    parser.add_argument("--full", action="store_true", help="cut nothing, and show each turn's state display")


def main(arguments: argparse.Namespace) -> int:
    from evaluators.reports.lookup import find_episode
    from evaluators.reports.terminal_trace import trace_as_text
    from evaluators.store import Store
    from evaluators.traces import read_trace

    store = Store(arguments.store)
    episode = find_episode(store, arguments.episode, arguments.selectors)
    print(trace_as_text(episode, read_trace(store, episode.id), store, full=arguments.full))
    return 0
