"""`harnessgrid drop`"""

import argparse

from harness_core.errors import BadInput
from runner.cli.commands.selection import add_episode, add_reason, add_where


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_episode(parser, required=False)
    add_where(parser)
    add_reason(parser)
    parser.add_argument("--undo", action="store_true", help="Restore episodes that were withdrawn.")


def main(arguments: argparse.Namespace) -> int:
    from evaluators.analysis.corrections import read_withdrawals
    from evaluators.reports.figures import counted
    from evaluators.reports.lookup import find_planned, planned_in_cells
    from evaluators.store import Store
    from runner.storage.decisions import record_decision

    store = Store(arguments.store)
    withdrawals, selectors = read_withdrawals([store]), [*arguments.selectors, *arguments.where]
    if arguments.episode is not None:
        ids = [find_planned(store, arguments.episode, selectors, withdrawn=arguments.undo)[0]]
    elif selectors or arguments.undo:
        ids = planned_in_cells(store, selectors)
    else:
        raise BadInput("Name an episode, or choose cells with --where KEY=VALUE.")
    ids = [each for each in ids if (each in withdrawals) == arguments.undo]
    if not ids:
        raise BadInput(f"Those episodes are {'not' if arguments.undo else 'already'} withdrawn.")
    record_decision(store, "withdrawals", ids, arguments.reason, undone=arguments.undo)
    if arguments.undo:
        print(f"Restored {counted(len(ids), 'episode')}. The next run finishes any that are unfinished.")
    else:
        print(
            f"Withdrew {counted(len(ids), 'episode')}. A run in progress stops them, and the next run that "
            "includes them does them again. Nothing was erased: --undo restores them."
        )
    return 0
