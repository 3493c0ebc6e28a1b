"""`harnessgrid show`"""

import argparse
import sys
import time
from collections.abc import Iterable

from harness_core.errors import BadInput
from runner.cli.commands.selection import add_episode

_FOLLOW_SECONDS = 0.3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_episode(parser)
    parser.add_argument(
        "--full", action="store_true", help="Print long texts whole, and the harness's state at each turn."
    )
    parser.add_argument(
        "--follow",
        "-f",
        action="store_true",
        help="Wait for the episode to start, and print its turns until it ends.",
    )


def main(arguments: argparse.Namespace) -> int:
    from evaluators.analysis.joins import NOT_STARTED
    from evaluators.reports.lookup import find_episode
    from evaluators.reports.running import RUNNING, as_it_stands, journal_version, store_version
    from evaluators.reports.terminal_trace import TraceWriter
    from evaluators.store import Store

    store = Store(arguments.store)
    stored = find_episode(store, arguments.episode, arguments.selectors)
    episode, trace = as_it_stands(store, stored)
    if not (episode.row["started"] or arguments.follow):
        if (why := episode.row["missing"]) != NOT_STARTED:
            raise BadInput(f"Episode {episode.id} has no trace: it was {why} before it started.")
        raise BadInput(f"Episode {episode.id} is planned, but has not started. --follow waits for it.")
    writer = TraceWriter(store, arguments.full)
    _print(writer.heading(episode))
    _print(writer.turns(trace))
    if episode.row["missing"] == NOT_STARTED:
        print("Waiting for the episode to start. Ctrl-C stops.", file=sys.stderr)
    journal_seen, store_seen = None, None
    # An episode that is missing for any other reason, such as being withdrawn, will not continue.
    while arguments.follow and episode.row["missing"] in (NOT_STARTED, RUNNING):
        time.sleep(_FOLLOW_SECONDS)
        versions = journal_version(store, stored.id), store_version([store])
        if versions[1] != store_seen:
            stored = find_episode(store, stored.id, [f"cell={stored.cell.cell_id}"])
        if versions != (journal_seen, store_seen):
            journal_seen, store_seen = versions
            episode, trace = as_it_stands(store, stored)
            _print(writer.turns(trace))
    _print(writer.ending(episode, trace))
    return 0


def _print(lines: Iterable[str]) -> None:
    print("".join(f"{line}\n" for line in lines), end="", flush=True)
