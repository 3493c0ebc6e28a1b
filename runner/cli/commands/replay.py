"""`harnessgrid replay`"""

import argparse
import sys

from harness_core.errors import BadInput
from runner.cli.commands.options import add_config_dir
from runner.cli.commands.selection import add_episode
from runner.config.source import ConfigSource


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_episode(parser)
    add_config_dir(parser)
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="OVERRIDE",
        help="Replace a stored setting, as in budget.turns=50 or harness=mine. May be repeated.",
    )
    parser.add_argument("--pdb", action="store_true", help="Open the debugger where the harness crashes.")


def main(arguments: argparse.Namespace) -> int:
    import asyncio
    import bdb
    import pdb
    import traceback

    from evaluators.reports.lookup import find_episode
    from evaluators.reports.running import as_it_stands
    from evaluators.reports.tables import one_line
    from evaluators.store import Store
    from harness_core.secrets import redact
    from runner.execution.replay.rebuilding import rebuild

    store = Store(arguments.store)
    episode, trace = as_it_stands(store, find_episode(store, arguments.episode, arguments.selectors))
    if not trace.events:
        raise BadInput(f"Episode {episode.id} has no trace to replay.")
    if trace.events[0].data.get("format") == 1:
        raise BadInput("This trace is from harnessgrid 0.1, which did not keep all that a replay needs.")
    job = rebuild(episode, ConfigSource.of(arguments.set, arguments.config_dir))
    if job.cell.needs_sandbox:
        print(
            "Commands are not run again: their output comes from the trace. If the task has several phases, "
            "only the first is replayed.",
            file=sys.stderr,
        )
    replayed = asyncio.run(job.replay(trace))
    if isinstance(replayed.crash, bdb.BdbQuit):
        raise KeyboardInterrupt
    crash = "".join(traceback.format_exception(replayed.crash)).splitlines() if replayed.crash else []
    print(*(one_line(redact(line)) for line in [*replayed.lines, *crash]), sep="\n", flush=True)
    if replayed.crash and arguments.pdb:
        pdb.post_mortem(replayed.crash.__traceback__)
    return 0 if replayed.follows_the_trace else 1
